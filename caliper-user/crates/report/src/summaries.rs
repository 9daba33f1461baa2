//! Where the samples fell: by cgroup, process, thread and load module.

use std::collections::HashMap;

use anyhow::Result;
use caliper_model::{EventKind, Tally, Unit};
use caliper_profile::View;
use caliper_profile::group::{GroupBy, NO_CGROUP};
use caliper_profile::queries::{Key, Rows, Summarized, Summary};
use caliper_profile::view::{ranked, sum};
use itertools::{Itertools, chain, repeat_n};

use super::folding::Folding;
use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::{self, count, counted, others};
use super::page::Page;
use super::style::SortBy;

/// The titles of [`tally_cells`].
pub fn tally_columns(view: &View, share: &'static str) -> [(&'static str, Kind); 3] {
    let weight = match view.event.unit {
        Unit::Ns => "Time",
        Unit::Events => "Events",
        Unit::Bytes => "Bytes",
    };
    titled(Kind::Number, [share, weight, rows_title(view)])
}

pub fn rows_title(view: &View) -> &'static str {
    let of_waits = view.event.kind == EventKind::Waits;
    if of_waits { "Waits" } else { "Samples" }
}

pub fn tally_cells(view: &View, tally: Tally) -> [Cell; 3] {
    [
        Cell::share(tally.weight, view.total.weight),
        numbers::weight(view.event.unit, tally.weight, view.total.weight).into(),
        count(tally.samples).into(),
    ]
}

pub fn cgroups(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    let rows = view.summary(Summary::Cgroups)?;
    let pairs = (view.contexts()).map(|(of, tally)| ((of.cgroup, view.program_of(of)), tally));
    let pairs = ranked(pairs).into_iter();
    let programs = pairs.map(|((cgroup, name), tally)| (cgroup, (name, tally)));
    let programs = programs.into_group_map();
    let [program, pod, container] = titled(Kind::Text, ["Program", "Pod", "Container"]);
    let columns = [program, pod, container, ("Cgroup", Kind::Path)];
    flat(page, folding, view, "Cgroup", columns, rows, |key| {
        let program = main_programs(&programs[&key.context.cgroup]);
        let Some(cgroup) = key.context.cgroup.map(|id| &view.catalog.cgroups[id]) else {
            return [&program, "", "", NO_CGROUP].map(Into::into);
        };
        let pod = chain(&cgroup.namespace, &cgroup.pod).join("/");
        let container = cgroup.container.iter().flat_map(|id| id.chars().take(12));
        [program, pod, container.collect(), cgroup.path.clone()]
    });
    Ok(())
}

/// Processes of one name share a row, unless the report is by process.
pub fn processes(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    let rows = view.summary(match folding.group_by {
        Some(GroupBy::Process) => Summary::Processes,
        _ => Summary::Programs,
    })?;
    let columns = [("PID", Kind::Number), ("Process", Kind::Text)];
    flat(page, folding, view, "Process", columns, rows, |key| {
        let image = &view.catalog.process_of(key.context.thread).image;
        let pids = one_or_many(key.members, image.pid, "PID");
        [pids, image.name.clone()]
    });
    Ok(())
}

pub const THREAD_COLUMNS: [(&str, Kind); 3] = [
    ("TID", Kind::Number),
    ("Process", Kind::Text),
    ("Thread", Kind::Text),
];

pub fn thread_cells(view: &View, key: Key) -> [String; 3] {
    let thread = &view.catalog.threads[key.context.thread];
    let program = view.catalog.processes[thread.process].image.name.clone();
    let tids = one_or_many(key.members, thread.tid, "TID");
    [tids, program, thread.name.clone()]
}

/// Only for processes that ran several threads. Threads of one name share a row.
pub fn threads(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    let mut first_tid = HashMap::new();
    let mut threads = (view.contexts()).map(|(context, _)| &view.catalog.threads[context.thread]);
    if threads.any(|thread| *first_tid.entry(thread.process).or_insert(thread.tid) != thread.tid) {
        let rows = view.summary(Summary::ThreadNames)?;
        let cells = |key| thread_cells(view, key);
        // With one name in each program, it would repeat how the programs divide.
        if !folding.is_brief() || rows.len() > view.rank_programs().len() {
            flat(page, folding, view, "Thread", THREAD_COLUMNS, rows, cells);
        }
    }
    Ok(())
}

pub fn modules(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    let rows = view.summary(Summary::Modules)?;
    if folding.is_brief() && rows.len() < 2 {
        return Ok(());
    }
    let module = |key: Key| &view.catalog.modules[view.frame_of(key).module];
    let namesakes = rows.iter().counts_by(|row| &module(row.0).name);
    let columns = [("Module", Kind::Text)];
    flat(page, folding, view, "Load Module", columns, rows, |key| {
        let (module, name) = (module(key), &module(key).name);
        [match (namesakes[name], &module.build_id, &module.path) {
            (2.., Some(build_id), _) => format!("{name} (build {build_id:.12})"),
            (2.., None, Some(path)) => format!("{name} ({path})"),
            _ => name.clone(),
        }]
    });
    Ok(())
}

/// Prints the rows of a summary. The last of their cells is their name.
pub fn flat<const N: usize>(
    page: &mut Page,
    folding: &Folding,
    view: &View,
    subject: &str,
    columns: [(&str, Kind); N],
    mut rows: Rows,
    cells: impl Fn(Key) -> [String; N],
) {
    let rest = folding.split_off(&mut rows, |row| row.1);
    let mut rows = Vec::from_iter(rows.into_iter().map(|(key, tally)| (cells(key), tally)));
    if folding.sort_by == SortBy::Name {
        rows.sort_by(|a, b| a.0.last().cmp(&b.0.last()));
    }
    page.heading(&format!("{subject} Summary"));
    let mut grid = Grid::new(chain(tally_columns(view, "Share"), columns));
    for (cells, tally) in rows {
        grid.row(chain(tally_cells(view, tally), cells.map(Cell::from)));
    }
    remainder(&mut grid, view, N - 1, rest.iter().map(|row| row.1));
    grid.print(page);
}

/// One row for all that the cutoff hid, so that the columns still add up.
pub fn remainder(grid: &mut Grid, view: &View, blanks: usize, hidden: impl Iterator<Item = Tally>) {
    let hidden = hidden.collect_vec();
    if !hidden.is_empty() {
        let label = Cell::faint(others(hidden.len()));
        let sum = tally_cells(view, hidden.into_iter().sum());
        grid.row(chain!(sum, repeat_n(Cell::default(), blanks), [label]));
    }
}

/// The program that has most of a row, and how many more there are if they have a tenth of it.
pub fn main_programs(rows: &[(&str, Tally)]) -> String {
    match rows {
        [] => String::new(),
        [(name, _), rest @ ..] if sum(rest).weight > sum(rows).weight / 10 => {
            format!("{name} +{}", rest.len())
        }
        [(name, _), ..] => (*name).to_owned(),
    }
}

/// The PID or TID of a row, or how many it has.
pub fn one_or_many(members: usize, id: u32, noun: &str) -> String {
    match members {
        1 => id.to_string(),
        _ => counted(members, noun),
    }
}
