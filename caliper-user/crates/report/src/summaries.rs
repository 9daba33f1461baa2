//! Where the samples fell: by cgroup, process, thread and load module.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use caliper_analysis::View;
use caliper_analysis::group::{Group, GroupBy, NO_CGROUP};
use caliper_model::{EventKind, Tally, Unit};

use super::grid::{Cell, Grid, Kind};
use super::numbers::{self, count, counted, others};
use super::page::{Page, Tone};
use super::style::{SortBy, Style};

/// PIDs or TIDs, each after its run.
pub type Ids = HashSet<(u32, u32)>;

/// The titles of [`tally_cells`].
pub fn tally_columns(view: &View, share: &'static str) -> [(&'static str, Kind); 3] {
    let weight = if view.event.unit == Unit::Ns {
        "Time"
    } else {
        "Events"
    };
    [share, weight, rows_title(view)].map(|title| (title, Kind::Number))
}

pub fn rows_title(view: &View) -> &'static str {
    if view.event.kind == EventKind::Waits {
        "Waits"
    } else {
        "Samples"
    }
}

pub fn tally_cells(view: &View, tally: Tally) -> [Cell; 3] {
    [
        Cell::share(tally.weight, view.total.weight),
        numbers::weight(view.event.unit, tally.weight, view.total.weight).into(),
        count(tally.samples).into(),
    ]
}

pub fn cgroups(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let rows = view.by_context(|context| context.cgroup)?;
    let columns = [
        ("Pod", Kind::Text),
        ("Container", Kind::Text),
        ("Cgroup", Kind::Path),
    ];
    flat(page, style, view, "Cgroup", columns, rows, |id| {
        let Some(cgroup) = id.map(|id| &view.catalog.cgroups[id]) else {
            return ["", "", NO_CGROUP].map(Into::into);
        };
        let pod: Vec<&str> = [&cgroup.namespace, &cgroup.pod]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect();
        let container = cgroup.container.iter().flat_map(|id| id.chars().take(12));
        [pod.join("/"), container.collect(), cgroup.path.clone()]
    });
    Ok(())
}

/// Processes of one name share a row, unless the report is by process.
pub fn processes(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let catalog = view.catalog;
    let group_by = style
        .group_by
        .filter(|&key| key == GroupBy::Process)
        .unwrap_or(GroupBy::Executable);
    let mut members: HashMap<Group, (&str, Ids)> = HashMap::new();
    let rows = view.by_context(|context| {
        let (group, process) = (
            group_by.group_of(catalog, context),
            catalog.process_of(context.thread),
        );
        let (name, pids) = members.entry(group).or_default();
        *name = &process.image.name;
        pids.insert((process.run, process.image.pid));
        group
    })?;
    flat(
        page,
        style,
        view,
        "Process",
        [("PID", Kind::Number), ("Process", Kind::Text)],
        rows,
        |group| {
            let (name, pids) = &members[group];
            [one_or_many(pids, "PID"), (*name).to_owned()]
        },
    );
    Ok(())
}

/// Only for processes that ran several threads. Threads of one name share a row.
pub fn threads(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let catalog = view.catalog;
    let mut first_tid = HashMap::new();
    let mut threads = view
        .contexts
        .iter()
        .map(|(context, _)| &catalog.threads[context.thread]);
    if threads.all(|thread| *first_tid.entry(thread.process).or_insert(thread.tid) == thread.tid) {
        return Ok(());
    }
    let mut tids: HashMap<_, Ids> = HashMap::new();
    let rows = view.by_context(|context| {
        let (thread, process) = (
            &catalog.threads[context.thread],
            catalog.process_of(context.thread),
        );
        let names = (process.image.name.as_str(), thread.name.as_str());
        tids.entry(names)
            .or_default()
            .insert((process.run, thread.tid));
        names
    })?;
    let columns = [
        ("TID", Kind::Number),
        ("Process", Kind::Text),
        ("Thread", Kind::Text),
    ];
    flat(page, style, view, "Thread", columns, rows, |names| {
        [
            one_or_many(&tids[names], "TID"),
            names.0.to_owned(),
            names.1.to_owned(),
        ]
    });
    Ok(())
}

pub fn modules(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let modules = &view.catalog.modules;
    let rows = view.by_stack(|stack| view.catalog.leaf(stack).module)?;
    let mut namesakes: HashMap<&str, usize> = HashMap::new();
    rows.iter()
        .for_each(|row| *namesakes.entry(&modules[row.0].name).or_default() += 1);
    flat(
        page,
        style,
        view,
        "Load Module",
        [("Module", Kind::Text)],
        rows,
        |&id| {
            let module = &modules[id];
            [
                match (
                    namesakes[module.name.as_str()],
                    &module.build_id,
                    &module.path,
                ) {
                    (2.., Some(build_id), _) => format!("{} (build {build_id:.12})", module.name),
                    (2.., None, Some(path)) => format!("{} ({path})", module.name),
                    _ => module.name.clone(),
                },
            ]
        },
    );
    Ok(())
}

/// Prints rows that come heaviest first. The last of their cells is their name.
pub fn flat<K, const N: usize>(
    page: &mut Page,
    style: &Style,
    view: &View,
    subject: &str,
    columns: [(&str, Kind); N],
    mut rows: Vec<(K, Tally)>,
    cells: impl Fn(&K) -> [String; N],
) {
    let whole = view.total.weight;
    let rest = rows.split_off(
        style
            .cutoff
            .rows(rows.iter().map(|row| row.1.weight), whole),
    );
    let mut rows: Vec<_> = rows
        .iter()
        .map(|(key, tally)| (cells(key), *tally))
        .collect();
    if style.sort_by == SortBy::Name {
        rows.sort_by(|a, b| a.0.last().cmp(&b.0.last()));
    }
    page.heading(&format!("{subject} Summary"));
    let mut grid = Grid::new(tally_columns(view, "Share").into_iter().chain(columns));
    for (cells, tally) in rows {
        grid.row(
            tally_cells(view, tally)
                .into_iter()
                .chain(cells.map(Into::into)),
        );
    }
    remainder(&mut grid, view, N - 1, rest.iter().map(|row| row.1));
    grid.print(page);
}

/// One row for all that the cutoff hid, so that the columns still add up.
pub fn remainder(
    grid: &mut Grid,
    view: &View,
    blank_cells: usize,
    hidden: impl Iterator<Item = Tally>,
) {
    let (mut sum, mut rows) = (Tally::default(), 0);
    for tally in hidden {
        sum += tally;
        rows += 1;
    }
    if rows > 0 {
        let blanks = std::iter::repeat_n(Cell::default(), blank_cells);
        let label = Cell::toned(others(rows), Tone::Faint);
        grid.row(
            tally_cells(view, sum)
                .into_iter()
                .chain(blanks)
                .chain([label]),
        );
    }
}

/// The PID or TID of a row, or how many it has.
pub fn one_or_many(ids: &Ids, noun: &str) -> String {
    match ids.iter().next() {
        Some((_, id)) if ids.len() == 1 => id.to_string(),
        _ => counted(ids.len(), noun),
    }
}
