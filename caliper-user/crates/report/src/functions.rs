//! The Function Summary.

use std::cmp::Reverse;

use caliper_analysis::View;
use caliper_analysis::graph::FunctionTotal;

use super::grid::{Cell, Grid, Kind};
use super::numbers::percent;
use super::page::{Page, Tone};
use super::rates::{Place, Rates};
use super::style::{SortBy, Style};
use super::summaries::{remainder, tally_cells, tally_columns};

/// The rows to show, in their order, and those that the cutoff hides.
pub fn chosen(
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
) -> (Vec<FunctionTotal>, Vec<FunctionTotal>) {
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
    (rows, rest)
}

pub fn print(
    page: &mut Page,
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
    rates: &Rates,
) {
    let with_stacks = view.has_stacks();
    let (catalog, whole) = (view.catalog, view.total.weight);
    let (rows, rest) = chosen(style, view, functions);
    page.heading("Function Summary");
    let more = [
        ("Rate", Kind::Number),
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
            rates.cell(Place::Function(row.function), Some(&row.own)),
            cumulative,
            total,
            module,
            (&catalog.functions[row.function].name).into(),
        ]));
    }
    remainder(
        &mut grid,
        view,
        4,
        rest.iter().map(|row| row.own).filter(|own| own.samples > 0),
    );
    grid.print(page);
}
