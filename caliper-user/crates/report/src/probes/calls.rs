//! Call Counts and Call Arcs.

use std::cmp::Reverse;

use anyhow::Result;
use caliper_model::{Caveat, Tally};
use caliper_profile::View;
use caliper_profile::ids::FunctionId;
use caliper_profile::probes::{CountedCall, HitCounts};
use caliper_profile::queries::Summarized;
use itertools::{chain, repeat_n};
use rustc_hash::FxHashMap;

use crate::functions::{NAME_COLUMNS, name_cells};
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, counted, others, percent};
use crate::page::{Page, Tone};
use crate::style::{SortBy, Style};

/// The rare calls are what sampling misses, so this many rows always pass the cutoff.
const LEAST_ROWS: usize = 30;

fn shown(style: &Style, calls: impl Iterator<Item = u64> + Clone) -> (usize, u64) {
    let whole = calls.clone().fold(0, u64::saturating_add);
    let rows = style.cutoff.rows(calls.clone(), whole);
    let is_default = style.cutoff == Default::default();
    let least = if is_default { LEAST_ROWS } else { 0 };
    (rows.max(calls.count().min(least)), whole)
}

fn remainder(grid: &mut Grid, rest: impl Iterator<Item = u64> + Clone, whole: u64, blanks: usize) {
    let (rows, calls) = (rest.clone().count(), rest.fold(0, u64::saturating_add));
    if rows > 0 {
        let figures = [count(calls), percent(calls, whole)].map(Cell::from);
        let label = Cell::faint(others(rows));
        grid.row(chain!(figures, repeat_n(Cell::default(), blanks), [label]));
    }
}

/// A share of the sampled time, if any was sampled.
fn time(view: Option<&View>, tally: Option<Tally>) -> Cell {
    view.map_or_else(Cell::default, |view| {
        Cell::share(tally.unwrap_or_default().weight, view.total.weight)
    })
}

pub fn functions(
    page: &mut Page,
    style: &Style,
    counts: &HitCounts,
    view: Option<&Summarized>,
) -> Result<()> {
    let catalog = counts.catalog;
    let sampled = view.map(Summarized::functions).transpose()?;
    let (sampled, view) = (sampled.into_iter().flatten(), view.map(|view| &**view));
    let sampled: FxHashMap<_, _> = sampled.map(|row| (row.function, row)).collect();
    let total = |function| Some(sampled.get(&function)?.total.weight);
    let mut rows = counts.calls_by_name();
    let uncalled = rows.extract_if(.., |row| row.1 == 0).count();
    let (shown, whole) = shown(style, rows.iter().map(|row| row.1));
    let rest = rows.split_off(shown);
    match style.sort_by {
        SortBy::Name => rows.sort_by_key(|row| catalog.name_of(row.0)),
        SortBy::Total => rows.sort_by_key(|row| Reverse(total(row.0))),
        SortBy::Own | SortBy::Calls => {}
    }
    page.heading("Call Counts");
    let numbers = titled(Kind::Number, ["Calls", "Share", "Self time", "Total time"]);
    let mut grid = Grid::new(chain!(numbers, [("Not exact", Kind::Text)], NAME_COLUMNS));
    for (function, calls, caveat) in rows {
        let sampled = sampled.get(&function);
        let figures = [
            count(calls).into(),
            Cell::share(calls, whole),
            time(view, sampled.map(|row| row.own)),
            time(view, sampled.map(|row| row.total)),
            Cell::toned(caveat.map_or("", Caveat::name), Tone::Warm),
        ];
        grid.row(chain(figures, name_cells(catalog, function)));
    }
    remainder(&mut grid, rest.iter().map(|row| row.1), whole, 4);
    grid.print(page);
    if uncalled > 0 {
        let text = format!(
            "Probed, but not called: {}. `caliper export --table functions` lists all.",
            counted(uncalled, "function")
        );
        page.paragraph(&text, Tone::Faint);
    }
    Ok(())
}

pub fn arcs(page: &mut Page, style: &Style, counts: &HitCounts, view: Option<&View>) {
    let (catalog, mut rows) = (counts.catalog, counts.arcs());
    if rows.is_empty() {
        return;
    }
    let sampled = view.into_iter().flat_map(|view| view.calls(&|_| true));
    let sampled = sampled.map(|(call, tally)| ((Some(call.caller), call.callee), tally));
    let sampled = FxHashMap::from_iter(sampled);
    let tally = |row: &CountedCall| sampled.get(&(row.caller, row.callee)).copied();
    let name = |id: Option<FunctionId>| id.map_or("(no caller)", |id| catalog.name_of(id));
    let (shown, whole) = shown(style, rows.iter().map(|row| row.calls));
    let rest = rows.split_off(shown);
    match style.sort_by {
        SortBy::Name => rows.sort_by_key(|row| (name(row.caller), name(Some(row.callee)))),
        SortBy::Total => rows.sort_by_key(|row| Reverse(tally(row).map(|sum| sum.weight))),
        SortBy::Own | SortBy::Calls => {}
    }
    page.heading("Call Arcs");
    let numbers = titled(Kind::Number, ["Calls", "Share", "Total time"]);
    let names = titled(Kind::Function, ["Caller", "Callee"]);
    let mut grid = Grid::new(numbers.into_iter().chain(names));
    for row in rows {
        grid.row([
            count(row.calls).into(),
            Cell::share(row.calls, whole),
            time(view, tally(&row)),
            name(row.caller).into(),
            name(Some(row.callee)).into(),
        ]);
    }
    remainder(&mut grid, rest.iter().map(|row| row.calls), whole, 2);
    grid.print(page);
}
