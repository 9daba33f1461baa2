//! The Process Tree.

use caliper_analysis::Profile;
use caliper_analysis::process_tree::{Member, TreeRow, process_tree};
use caliper_model::{Handling, Process};

use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, counted, time};
use super::page::{Page, Tone};

const MAX_ROWS: usize = 500;
/// Deeper rows are indented no further, and say their depth.
const MAX_INDENT: usize = 16;

pub fn print(page: &mut Page, profile: &Profile, sampled_only: bool) {
    let rows = process_tree(profile, sampled_only);
    if rows.iter().map(|row| row.members.len()).sum::<usize>() < 2 {
        return;
    }
    page.heading("Process Tree");
    let cpu_ns = |row: &TreeRow| {
        row.members
            .iter()
            .filter_map(|member| member.cpu_ns)
            .reduce(u64::saturating_add)
    };
    let longest = rows.iter().filter_map(cpu_ns).max().unwrap_or(0);
    let mut grid = Grid::new([
        ("PID", Kind::Number),
        ("PPID", Kind::Number),
        ("Origin", Kind::Text),
        ("Handling", Kind::Text),
        ("Exit", Kind::Number),
        ("CPU time", Kind::Number),
        ("Samples", Kind::Number),
        ("Process (argv[0])", Kind::Text),
    ]);
    for row in rows.iter().take(MAX_ROWS) {
        let image = |member: &Member| &profile.catalog.processes[member.process].image;
        // What all the members have in common, if they do.
        let shared = |of: &dyn Fn(&Member) -> String| {
            let first = of(&row.members[0]);
            if row.members[1..].iter().all(|member| of(member) == first) {
                first
            } else {
                "*".to_owned()
            }
        };
        let first = image(&row.members[0]);
        let mut name = match row.members.len() {
            many if row.remainder => format!("{} of other kinds", counted(many, "process")),
            1 => name_of(first, first.argv0.as_deref()),
            many => {
                let argv0 = first.argv0.as_deref().filter(|_| {
                    row.members
                        .iter()
                        .all(|member| image(member).argv0 == first.argv0)
                });
                format!("{} x {}", count(many as u64), name_of(first, argv0))
            }
        };
        if row.depth > MAX_INDENT {
            name = format!("[depth {}] {name}", row.depth);
        }
        let measured = row
            .members
            .iter()
            .any(|member| profile.handling(member.process) == Handling::Measure);
        grid.row([
            shared(&|member| image(member).pid.to_string()).into(),
            shared(&|member| image(member).ppid.to_string()).into(),
            shared(&|member| {
                member
                    .fork
                    .map_or(image(member).origin.name(), |_| "fork+exec")
                    .to_owned()
            })
            .into(),
            shared(&|member| profile.handling(member.process).name().to_owned()).into(),
            shared(&|member| {
                image(member)
                    .exit_status
                    .map_or("-".to_owned(), |status| status.to_string())
            })
            .into(),
            cpu_ns(row)
                .map_or("-".to_owned(), |ns| time(ns, longest))
                .into(),
            match profile.catalog.events.is_empty() {
                true => Cell::default(),
                false => count(row.members.iter().map(|member| member.samples).sum()).into(),
            },
            Cell::toned(name, if measured { Tone::Plain } else { Tone::Faint })
                .indented(2 * row.depth.min(MAX_INDENT)),
        ]);
    }
    grid.print(page);
    if rows.len() > MAX_ROWS {
        let text = format!(
            "and {}; `caliper export --table processes` lists all",
            counted(rows.len() - MAX_ROWS, "more row")
        );
        page.paragraph(&text, Tone::Faint);
    }
}

fn name_of(image: &Process, argv0: Option<&str>) -> String {
    match argv0.filter(|argv0| *argv0 != image.name && !argv0.is_empty()) {
        Some(argv0) => format!("{} ({argv0})", image.name),
        None => image.name.clone(),
    }
}
