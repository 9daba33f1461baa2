//! Call Counts and Call Arcs.

use std::cmp::Reverse;

use caliper_analysis::View;
use caliper_analysis::probes::Counts;
use caliper_model::{Caveat, Tally};
use rustc_hash::FxHashMap;

use crate::grid::{Cell, Grid, Kind};
use crate::numbers::{count, counted, others, percent};
use crate::page::{Page, Tone};
use crate::style::{SortBy, Style};

/// The rare calls are what sampling misses, so this many rows always pass the cutoff.
const LEAST_ROWS: usize = 30;

fn shown(style: &Style, calls: impl Iterator<Item = u64> + Clone) -> (usize, u64) {
    let whole = calls.clone().fold(0, u64::saturating_add);
    let rows = style.cutoff.rows(calls.clone(), whole);
    let is_default = style.cutoff == Default::default();
    (
        rows.max(if is_default {
            calls.count().min(LEAST_ROWS)
        } else {
            0
        }),
        whole,
    )
}

fn remainder(
    grid: &mut Grid,
    rest: impl ExactSizeIterator<Item = u64>,
    whole: u64,
    columns: usize,
) {
    let (rows, calls) = (rest.len(), rest.fold(0, u64::saturating_add));
    if rows > 0 {
        let blanks = std::iter::repeat_n(Cell::default(), columns - 3);
        let label = Cell::toned(others(rows), Tone::Faint);
        grid.row(
            [count(calls).into(), percent(calls, whole).into()]
                .into_iter()
                .chain(blanks)
                .chain([label]),
        );
    }
}

/// A share of the sampled time, if any was sampled.
fn time(view: Option<&View>, tally: Option<Tally>) -> Cell {
    view.map_or_else(Cell::default, |view| {
        Cell::share(tally.unwrap_or_default().weight, view.total.weight)
    })
}

pub fn functions(page: &mut Page, style: &Style, counts: &Counts, view: Option<&View>) {
    let catalog = counts.catalog;
    let sampled = view.into_iter().flat_map(View::functions);
    let sampled: FxHashMap<_, _> = sampled.map(|row| (row.function, row)).collect();
    let mut rows = counts.calls_by_name();
    let uncalled = rows.extract_if(.., |row| row.1 == 0).count();
    let (shown, whole) = shown(style, rows.iter().map(|row| row.1));
    let rest = rows.split_off(shown);
    match style.sort_by {
        SortBy::Name => rows.sort_by_key(|row| &catalog.functions[row.0].name),
        SortBy::Total => {
            rows.sort_by_key(|row| Reverse(sampled.get(&row.0).map(|it| it.total.weight)))
        }
        SortBy::Own | SortBy::Calls => {}
    }
    page.heading("Call Counts");
    let numbers = ["Calls", "Share", "Self time", "Total time"].map(|title| (title, Kind::Number));
    let texts = [
        ("Not exact", Kind::Text),
        ("Module", Kind::Text),
        ("Function", Kind::Function),
    ];
    let mut grid = Grid::new(numbers.into_iter().chain(texts));
    for (function, calls, caveat) in rows {
        let sampled = sampled.get(&function);
        grid.row([
            count(calls).into(),
            Cell::share(calls, whole),
            time(view, sampled.map(|it| it.own)),
            time(view, sampled.map(|it| it.total)),
            Cell::toned(caveat.map_or("", Caveat::name), Tone::Warm),
            Cell::toned(&catalog.module_of(function).name, Tone::Faint),
            (&catalog.functions[function].name).into(),
        ]);
    }
    remainder(
        &mut grid,
        rest.iter().map(|row| row.1),
        whole,
        numbers.len() + texts.len(),
    );
    grid.print(page);
    if uncalled > 0 {
        let text = format!(
            "Probed, but not called: {}. `caliper export --table functions` lists all.",
            counted(uncalled, "function")
        );
        page.paragraph(&text, Tone::Faint);
    }
}

pub fn arcs(page: &mut Page, style: &Style, counts: &Counts, view: Option<&View>) {
    let (catalog, mut rows) = (counts.catalog, counts.arcs());
    if rows.is_empty() {
        return;
    }
    let sampled = view.into_iter().flat_map(|view| view.calls(|_| true));
    let sampled: FxHashMap<_, _> = sampled
        .map(|it| ((Some(it.caller), it.callee), it.tally))
        .collect();
    let name =
        |function: Option<u32>| function.map_or("(no caller)", |it| &catalog.functions[it].name);
    let (shown, whole) = shown(style, rows.iter().map(|row| row.calls));
    let rest = rows.split_off(shown);
    match style.sort_by {
        SortBy::Name => rows.sort_by_key(|row| (name(row.caller), name(Some(row.callee)))),
        SortBy::Total => rows
            .sort_by_key(|row| Reverse(sampled.get(&(row.caller, row.callee)).map(|it| it.weight))),
        SortBy::Own | SortBy::Calls => {}
    }
    page.heading("Call Arcs");
    let numbers = ["Calls", "Share", "Total time"].map(|title| (title, Kind::Number));
    let names = ["Caller", "Callee"].map(|title| (title, Kind::Function));
    let mut grid = Grid::new(numbers.into_iter().chain(names));
    for row in rows {
        grid.row([
            count(row.calls).into(),
            Cell::share(row.calls, whole),
            time(view, sampled.get(&(row.caller, row.callee)).copied()),
            name(row.caller).into(),
            name(Some(row.callee)).into(),
        ]);
    }
    remainder(
        &mut grid,
        rest.iter().map(|row| row.calls),
        whole,
        numbers.len() + names.len(),
    );
    grid.print(page);
}
