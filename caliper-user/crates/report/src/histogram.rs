//! A histogram of lengths of time.

use std::collections::BTreeMap;

use caliper_model::Tally;
use caliper_plan::quantity::format_ns;
use caliper_profile::totals::Lengths;
use itertools::chain;

use crate::grid::{Cell, Grid, Kind, titled};
use crate::page::Page;

const BAR_WIDTH: u64 = 40;

/// `cells` gives a bar's figures, under `columns`.
pub fn print<Cells: IntoIterator<Item = Cell>>(
    page: &mut Page,
    bars: &BTreeMap<Lengths, Tally>,
    columns: impl IntoIterator<Item = (&'static str, Kind)>,
    cells: impl Fn(Tally) -> Cells,
) {
    let (Some(first), Some(last)) = (bars.keys().next(), bars.keys().next_back()) else {
        return;
    };
    let most = bars.values().map(|tally| tally.samples).fold(1, u64::max);
    let (edges, marks) = (titled(Kind::Number, ["From", "Under"]), [("", Kind::Text)]);
    let mut grid = Grid::new(chain!(edges, columns, marks));
    for bar in (first.0..=last.0).map(Lengths) {
        let tally = bars.get(&bar).copied().unwrap_or_default();
        let edges = [bar.range().start, bar.range().end].map(|ns| Cell::from(format_ns(ns as f64)));
        let marks = (u128::from(tally.samples) * u128::from(BAR_WIDTH)).div_ceil(most.into());
        let marks = Cell::from("#".repeat(marks as usize));
        grid.row(chain!(edges, cells(tally), [marks]));
    }
    grid.print(page);
}
