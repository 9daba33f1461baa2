//! The Process Tree.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use caliper_model::{Handling, Process};
use caliper_profile::Profile;
use caliper_profile::process_tree::{Member, TreeRow, process_tree};
use itertools::{Itertools, chain};

use super::folding::{FEW_SAMPLES, scaled};
use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::{count, counted, time};
use super::page::{Page, Tone};
use super::style::Style;

const MAX_ROWS: usize = 500;
/// Deeper rows are indented no further, and say their depth.
const MAX_INDENT: usize = 16;
/// The most rows of a brief report.
const BRIEF_ROWS: usize = 15;

/// On a whole host, it has only the processes that have samples.
pub struct Tree<'a> {
    profile: &'a Profile,
    rows: Vec<TreeRow>,
    /// The rows that there is no room for.
    left_out: usize,
    /// The summaries of a host come first, and have said how its time divides.
    has_figures: bool,
}

impl<'a> Tree<'a> {
    pub fn new(style: &Style, profile: &'a Profile) -> Self {
        let is_of_host = profile.catalog.is_system_wide();
        let mut rows = process_tree(profile, is_of_host);
        let all = rows.len();
        if style.cutoff.is_auto {
            // A parent has its children's load and comes before them, so it never goes first.
            let mut order = Vec::from_iter(loads(&rows).into_iter().enumerate());
            order.retain(|(_, load)| !is_of_host || load.0 >= FEW_SAMPLES);
            order.sort_by_key(|&(_, load)| Reverse(load));
            order.truncate(scaled(style, BRIEF_ROWS));
            let (kept, mut numbers) = (BTreeSet::from_iter(order.iter().map(|row| row.0)), 0..);
            rows.retain(|_| numbers.next().is_some_and(|number| kept.contains(&number)));
        }
        rows.truncate(MAX_ROWS);
        let left_out = all - rows.len();
        if rows.iter().map(|row| row.members.len()).sum::<usize>() < 2 {
            rows.clear();
        }
        Self {
            profile,
            rows,
            left_out,
            has_figures: !(is_of_host && style.cutoff.is_auto),
        }
    }

    /// Whether it shows how the samples divide among programs.
    pub fn has_a_row_for_each_program(&self) -> bool {
        let sampled = self.rows.iter().filter(|row| samples(row) > 0);
        let name = |row: &TreeRow| {
            &self.profile.catalog.processes[row.members[0].process]
                .image
                .name
        };
        !self.rows.is_empty() && self.left_out == 0 && sampled.map(name).all_unique()
    }

    pub fn print(&self, page: &mut Page) {
        if self.rows.is_empty() {
            return;
        }
        page.heading("Process Tree");
        grid(self.profile, &self.rows, self.has_figures).print(page);
        if self.left_out > 0 {
            let more = counted(self.left_out, "more row");
            let text = format!("and {more}; `caliper export --table processes` lists all");
            page.paragraph(&text, Tone::Faint);
        }
    }
}

fn samples(row: &TreeRow) -> u64 {
    row.members.iter().map(|member| member.samples).sum()
}

fn cpu_ns(row: &TreeRow) -> Option<u64> {
    let times = row.members.iter().filter_map(|member| member.cpu_ns);
    times.reduce(u64::saturating_add)
}

/// The samples and the CPU time of each row with those below it.
fn loads(rows: &[TreeRow]) -> Vec<(u64, u64)> {
    let add = |a: (u64, u64), b: (u64, u64)| (a.0 + b.0, a.1.saturating_add(b.1));
    let mut loads = vec![(0, 0); rows.len()];
    // By depth: the sum of the rows whose parent has not been reached.
    let mut waiting: Vec<(u64, u64)> = Vec::new();
    for (index, row) in rows.iter().enumerate().rev() {
        waiting.resize(row.depth + 2, (0, 0));
        let children = std::mem::take(&mut waiting[row.depth + 1]);
        loads[index] = add((samples(row), cpu_ns(row).unwrap_or(0)), children);
        waiting[row.depth] = add(waiting[row.depth], loads[index]);
    }
    loads
}

fn grid(profile: &Profile, rows: &[TreeRow], has_figures: bool) -> Grid {
    let longest = rows.iter().filter_map(cpu_ns).max().unwrap_or(0);
    let mut grid = Grid::new(chain!(
        titled(Kind::Number, ["PID", "PPID"]),
        titled(Kind::Text, ["Origin", "Handling"]),
        titled(Kind::Number, ["Exit", "CPU time", "Samples"]),
        [("Process (argv[0])", Kind::Text)],
    ));
    for row in rows {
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
        let samples = count(samples(row));
        let is_sampled = has_figures && !profile.catalog.events.is_empty();
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        let cpu_time = has_figures.then(|| or_dash(cpu_ns(row).map(|ns| time(ns, longest))));
        grid.row([
            shared(&|member| image(member).pid.to_string()),
            shared(&|member| image(member).ppid.to_string()),
            shared(&|member| match member.fork {
                Some(_) => "fork+exec".into(),
                None => image(member).origin.name().into(),
            }),
            shared(&|member| profile.handling(member.process).name().to_owned()),
            shared(&|member| or_dash(image(member).exit_status.map(|code| code.to_string()))),
            cpu_time.unwrap_or_default().into(),
            Cell::from(if is_sampled { &samples } else { "" }),
            Cell::toned(name, Tone::Faint.when(!measured)).indented(2 * row.depth.min(MAX_INDENT)),
        ]);
    }
    grid
}

fn name_of(image: &Process, argv0: Option<&str>) -> String {
    match argv0.filter(|argv0| *argv0 != image.name && !argv0.is_empty()) {
        Some(argv0) => format!("{} ({argv0})", image.name),
        None => image.name.clone(),
    }
}
