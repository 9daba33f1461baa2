//! The Process Tree.

use caliper_model::{Handling, Process};
use caliper_profile::Profile;
use caliper_profile::process_tree::{Member, TreeRow, process_tree};
use itertools::{Itertools, chain};

use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::{count, counted, time};
use super::page::{Page, Tone};

const MAX_ROWS: usize = 500;
/// Deeper rows are indented no further, and say their depth.
const MAX_INDENT: usize = 16;

/// On a whole host, it has only the processes that have samples.
pub fn print(page: &mut Page, profile: &Profile) {
    let rows = process_tree(profile, profile.catalog.is_system_wide());
    if rows.iter().map(|row| row.members.len()).sum::<usize>() < 2 {
        return;
    }
    page.heading("Process Tree");
    let cpu_ns = |row: &TreeRow| {
        let times = row.members.iter().filter_map(|member| member.cpu_ns);
        times.reduce(u64::saturating_add)
    };
    let longest = rows.iter().filter_map(cpu_ns).max().unwrap_or(0);
    let mut grid = Grid::new(chain!(
        titled(Kind::Number, ["PID", "PPID"]),
        titled(Kind::Text, ["Origin", "Handling"]),
        titled(Kind::Number, ["Exit", "CPU time", "Samples"]),
        [("Process (argv[0])", Kind::Text)],
    ));
    for row in rows.iter().take(MAX_ROWS) {
        let image = |member: &Member| &profile.catalog.processes[member.process].image;
        let members = || row.members.iter();
        // What all the members have in common, if they do.
        let shared = |of: &dyn Fn(&Member) -> String| {
            Cell::from(members().map(of).all_equal_value().unwrap_or("*".into()))
        };
        let first = image(&row.members[0]);
        let mut name = match row.members.len() {
            many if row.remainder => format!("{} of other kinds", counted(many, "process")),
            1 => name_of(first, first.argv0.as_deref()),
            many => {
                let alike = members().all(|member| image(member).argv0 == first.argv0);
                let argv0 = first.argv0.as_deref().filter(|_| alike);
                format!("{} x {}", count(many as u64), name_of(first, argv0))
            }
        };
        if row.depth > MAX_INDENT {
            name = format!("[depth {}] {name}", row.depth);
        }
        let measured =
            members().any(|member| profile.handling(member.process) == Handling::Measure);
        let samples = count(members().map(|member| member.samples).sum());
        let is_sampled = !profile.catalog.events.is_empty();
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        grid.row([
            shared(&|member| image(member).pid.to_string()),
            shared(&|member| image(member).ppid.to_string()),
            shared(&|member| match member.fork {
                Some(_) => "fork+exec".into(),
                None => image(member).origin.name().into(),
            }),
            shared(&|member| profile.handling(member.process).name().to_owned()),
            shared(&|member| or_dash(image(member).exit_status.map(|code| code.to_string()))),
            or_dash(cpu_ns(row).map(|ns| time(ns, longest))).into(),
            Cell::from(if is_sampled { &samples } else { "" }),
            Cell::toned(name, Tone::Faint.when(!measured)).indented(2 * row.depth.min(MAX_INDENT)),
        ]);
    }
    grid.print(page);
    if rows.len() > MAX_ROWS {
        let more = counted(rows.len() - MAX_ROWS, "more row");
        let text = format!("and {more}; `caliper export --table processes` lists all");
        page.paragraph(&text, Tone::Faint);
    }
}

fn name_of(image: &Process, argv0: Option<&str>) -> String {
    match argv0.filter(|argv0| *argv0 != image.name && !argv0.is_empty()) {
        Some(argv0) => format!("{} ({argv0})", image.name),
        None => image.name.clone(),
    }
}
