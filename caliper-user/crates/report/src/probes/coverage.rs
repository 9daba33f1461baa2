//! Function Coverage: by module and source file, and the functions that did not run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_model::Caveat;
use caliper_profile::Catalog;
use caliper_profile::probes::CountedFunction;

use super::blocks::place;
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, counted, percent};
use crate::page::{Page, Tone};
use crate::style::{SortBy, Style};

/// Rows of a list, for each of `--top`. A cutoff of 0 shows all.
const ROWS_PER_TOP: usize = 10;

pub fn print(page: &mut Page, style: &Style, catalog: &Catalog, functions: &[CountedFunction]) {
    let limit = match style.cutoff.percent {
        0.0 => usize::MAX,
        _ => style.top.saturating_mul(ROWS_PER_TOP),
    };
    let module = |row: &CountedFunction| catalog.module_of(row.position.function).name.as_str();
    let file = |row: &CountedFunction| catalog.file_of(row.position);
    let mut rows = Vec::from_iter(functions.iter().filter(|row| row.reached.is_some()));
    rows.sort_by_key(|row| {
        (
            module(row),
            file(row).is_none(),
            file(row),
            row.position.line,
        )
    });

    page.heading("Coverage by Module");
    let modules = rows.iter().map(|&row| (module(row), row));
    summary(page, style, "Module", usize::MAX, modules);
    page.heading("Coverage by Source File");
    let files = (rows.iter()).map(|&row| (file(row).unwrap_or("(no source file)"), row));
    summary(page, style, "File", limit, files);
    for (heading, reached) in [("Unreached Functions", false), ("Reached Functions", true)] {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.reached == Some(reached)));
        if rows.is_empty() || limit == 0 {
            continue;
        }
        page.heading(heading);
        let texts = titled(Kind::Text, ["Module", "Source", "Not exact"]);
        let mut grid = Grid::new(texts.into_iter().chain([("Function", Kind::Function)]));
        for row in rows.iter().take(limit) {
            // What has been reached has been, whatever else was missed.
            let caveat = row.caveat.filter(|_| !reached);
            grid.row([
                Cell::faint(module(row)),
                Cell::faint(place(catalog, row.position)),
                Cell::toned(caveat.map_or("", Caveat::name), Tone::Warm),
                catalog.name_of(row.position.function).into(),
            ]);
        }
        others(&mut grid, rows.len().saturating_sub(limit));
        grid.print(page);
    }
}

fn summary<'a>(
    page: &mut Page,
    style: &Style,
    title: &str,
    limit: usize,
    rows: impl Iterator<Item = (&'a str, &'a CountedFunction)>,
) {
    let mut sums: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for (key, row) in rows {
        let (reached, all) = sums.entry(key).or_default();
        *reached += u64::from(row.reached == Some(true));
        *all += 1;
    }
    let mut sums = Vec::from_iter(sums);
    if style.sort_by != SortBy::Name {
        sums.sort_by_key(|(_, (reached, all))| Reverse(all - reached));
    }
    let numbers = titled(Kind::Number, ["Coverage", "Reached", "Unreached"]);
    let mut grid = Grid::new(numbers.into_iter().chain([(title, Kind::Path)]));
    for &(key, (reached, all)) in sums.iter().take(limit) {
        let (share, unreached) = (percent(reached, all), count(all - reached));
        grid.row([&share, &count(reached), &unreached, key].map(Cell::from));
    }
    others(&mut grid, sums.len().saturating_sub(limit));
    grid.print(page);
}

fn others(grid: &mut Grid, rows: usize) {
    if rows > 0 {
        let text = format!("({}; --summary-cutoff 0 shows all)", counted(rows, "other"));
        grid.remark(Cell::faint(text));
    }
}
