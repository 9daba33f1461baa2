//! The Function Summary.

use std::cmp::Reverse;

use caliper_model::Tally;
use caliper_profile::graph::FunctionTotal;
use caliper_profile::ids::FunctionId;
use caliper_profile::{Catalog, View};
use itertools::chain;

use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::percent;
use super::page::Page;
use super::rates::{Rates, Scope};
use super::style::{SortBy, Style};
use super::summaries::{remainder, tally_cells, tally_columns};

pub const NAME_COLUMNS: [(&str, Kind); 2] = [("Module", Kind::Text), ("Function", Kind::Function)];

pub fn name_cells(catalog: &Catalog, function: FunctionId) -> [Cell; 2] {
    let module = Cell::faint(&catalog.module_of(function).name);
    [module, catalog.name_of(function).into()]
}

/// The rows to show, in their order, and the own samples of those that the cutoff hides.
pub fn chosen(
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
) -> (Vec<FunctionTotal>, Vec<Tally>) {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let mut rows = functions.to_vec();
    if style.sort_by == SortBy::Total {
        rows.sort_by_key(|row| Reverse(row.total.weight));
    }
    // Totals overlap, so it is always the functions' own weights that add up to the cumulative limit.
    let weights = rows.iter().map(|row| match style.sort_by {
        SortBy::Total => (row.total.weight, row.own.weight),
        _ => (row.own.weight, row.own.weight),
    });
    let rest = rows.split_off(style.cutoff.rows_adding(weights, whole));
    let rest = rest.iter().map(|row| row.own).filter(|own| own.samples > 0);
    if style.sort_by == SortBy::Name {
        rows.sort_by_key(|row| catalog.name_of(row.function));
    }
    (rows, rest.collect())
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
    let more = titled(Kind::Number, ["Rate", "Cumul", "Total"]);
    let mut grid = Grid::new(chain!(tally_columns(view, "Self"), more, NAME_COLUMNS));
    let mut sum = 0;
    for row in &rows {
        sum += row.own.weight;
        // With stacks, the total says more than the running sum, and the page is only so wide.
        let (cumulative, total) = if with_stacks {
            (Cell::default(), percent(row.total.weight, whole).into())
        } else {
            (Cell::faint(percent(sum, whole)), Cell::default())
        };
        let rate = rates.cell(Scope::Function(row.function), Some(&row.own));
        let (own, names) = (
            tally_cells(view, row.own),
            name_cells(catalog, row.function),
        );
        grid.row(chain!(own, [rate, cumulative, total], names));
    }
    remainder(&mut grid, view, 4, rest.into_iter());
    grid.print(page);
}
