//! Where the samples fell: by cgroup, process, thread, load module and function.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::grid::{Cell, Grid, Kind};
use super::numbers::{self, count, counted, percent};
use super::page::{Page, Tone};
use super::style::{SortBy, Style};
use crate::analysis::View;
use crate::analysis::graph::FunctionTotal;
use crate::analysis::group::{Group, GroupBy};
use crate::database::records::{Tally, Unit};

/// PIDs or TIDs, each after its run.
type Ids = HashSet<(u32, u32)>;

/// The titles of [`tally_cells`].
pub fn tally_columns(view: &View, share: &'static str) -> [(&'static str, Kind); 3] {
    let weight = if view.event.unit == Unit::Ns {
        "Time"
    } else {
        "Events"
    };
    [share, weight, "Samples"].map(|title| (title, Kind::Number))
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
            return ["", "", "[no cgroup]"].map(Into::into);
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

pub fn functions(
    page: &mut Page,
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
    with_stacks: bool,
) {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let mut rows = functions.to_vec();
    if style.sort_by == SortBy::Total {
        rows.sort_by_key(|row| Reverse(row.total.weight));
    }
    let weights = rows.iter().map(|row| {
        (if style.sort_by == SortBy::Total {
            row.total
        } else {
            row.own
        })
        .weight
    });
    // Totals overlap, so it is always the functions' own weights that add up to the cumulative limit.
    let shown = style
        .cutoff
        .rows_adding(weights.zip(rows.iter().map(|row| row.own.weight)), whole);
    let rest = rows.split_off(shown);
    if style.sort_by == SortBy::Name {
        rows.sort_by_key(|row| &catalog.functions[row.function].name);
    }
    page.heading("Function Summary");
    let more = [
        ("Cumul", Kind::Number),
        ("Total", Kind::Number),
        ("Module", Kind::Text),
        ("Function", Kind::Function),
    ];
    let mut grid = Grid::new(tally_columns(view, "Self").into_iter().chain(more));
    let mut sum = 0;
    for row in &rows {
        sum += row.own.weight;
        // With stacks, the total says more than the running sum, and the page is only so wide.
        let (cumulative, total) = match with_stacks {
            true => (Cell::default(), percent(row.total.weight, whole).into()),
            false => (
                Cell::toned(percent(sum, whole), Tone::Faint),
                Cell::default(),
            ),
        };
        let module = Cell::toned(&catalog.module_of(row.function).name, Tone::Faint);
        grid.row(tally_cells(view, row.own).into_iter().chain([
            cumulative,
            total,
            module,
            (&catalog.functions[row.function].name).into(),
        ]));
    }
    remainder(
        &mut grid,
        view,
        3,
        rest.iter().map(|row| row.own).filter(|own| own.samples > 0),
    );
    grid.print(page);
}

/// Prints rows that come heaviest first. The last of their cells is their name.
fn flat<K, const N: usize>(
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
fn remainder(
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
        let label = Cell::toned(format!("({})", counted(rows, "other")), Tone::Faint);
        grid.row(
            tally_cells(view, sum)
                .into_iter()
                .chain(blanks)
                .chain([label]),
        );
    }
}

/// The PID or TID of a row, or how many it has.
fn one_or_many(ids: &Ids, noun: &str) -> String {
    match ids.iter().next() {
        Some((_, id)) if ids.len() == 1 => id.to_string(),
        _ => counted(ids.len(), noun),
    }
}
