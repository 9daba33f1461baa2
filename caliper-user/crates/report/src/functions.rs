//! The Function Summary, and the columns that name a function in any table.

use std::cmp::Reverse;

use caliper_model::Tally;
use caliper_profile::graph::FunctionTotal;
use caliper_profile::ids::FunctionId;
use caliper_profile::programs::Programs;
use caliper_profile::{Catalog, View};
use itertools::{Itertools, chain};
use rustc_hash::FxHashMap;

use super::folding::Folding;
use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::percent;
use super::page::Page;
use super::rates::{Rates, Scope};
use super::style::SortBy;
use super::summaries::{main_programs, remainder, tally_cells, tally_columns};

pub const NAME_COLUMNS: [(&str, Kind); 2] = [("Module", Kind::Text), ("Function", Kind::Function)];

pub fn name_cells(catalog: &Catalog, function: FunctionId) -> [Cell; 2] {
    let module = Cell::faint(&catalog.module_of(function).name);
    [module, catalog.name_of(function).into()]
}

/// The names of some functions, and where a view has several programs, whose they are.
pub struct Names<'a> {
    catalog: &'a Catalog,
    owners: FxHashMap<FunctionId, Vec<(&'a str, Tally)>>,
}

impl<'a> Names<'a> {
    pub const COLUMNS: [(&'static str, Kind); 3] =
        [("Program", Kind::Text), NAME_COLUMNS[0], NAME_COLUMNS[1]];

    pub fn new(view: &View<'a>, programs: Option<&Programs<'a>>, of: &[FunctionId]) -> Self {
        let owners = programs.map(|programs| programs.of_functions(view.catalog, of));
        Self {
            catalog: view.catalog,
            owners: owners.unwrap_or_default(),
        }
    }

    /// It leaves the program out.
    pub fn plain(catalog: &'a Catalog) -> Self {
        let owners = FxHashMap::default();
        Self { catalog, owners }
    }

    pub fn program(&self, function: FunctionId) -> Option<String> {
        self.owners.get(&function).map(|rows| main_programs(rows))
    }

    pub fn cells(&self, function: FunctionId) -> [Cell; 3] {
        let [module, name] = name_cells(self.catalog, function);
        [
            self.program(function).unwrap_or_default().into(),
            module,
            name,
        ]
    }
}

/// The rows of a Function Summary.
pub struct Chosen<'a> {
    /// In their order.
    pub rows: Vec<FunctionTotal>,
    /// The own samples of those that are folded.
    pub rest: Vec<Tally>,
    pub names: Names<'a>,
}

pub fn choose<'a>(
    folding: &Folding,
    view: &View<'a>,
    programs: Option<&Programs<'a>>,
    functions: &[FunctionTotal],
) -> Chosen<'a> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let mut rows = functions.to_vec();
    let rest = if folding.sort_by == SortBy::Total {
        rows.sort_by_key(|row| Reverse(row.total.weight));
        let is_weak = |row: &mut FunctionTotal| folding.is_brief() && !folding.is_firm(row.total);
        let mut rest = rows.extract_if(.., is_weak).collect_vec();
        // Totals overlap, so it is the functions' own weights that add up to the cumulative limit.
        let weights = rows.iter().map(|row| (row.total.weight, row.own.weight));
        rest.extend(rows.split_off(folding.cutoff.rows_adding(weights, whole)));
        rest
    } else {
        folding.split_off(&mut rows, |row| row.own)
    };
    let rest = rest.iter().map(|row| row.own).filter(|own| own.samples > 0);
    if folding.sort_by == SortBy::Name {
        rows.sort_by_key(|row| catalog.name_of(row.function));
    }
    let shown = Vec::from_iter(rows.iter().map(|row| row.function));
    Chosen {
        rows,
        rest: rest.collect(),
        names: Names::new(view, programs, &shown),
    }
}

pub fn print(page: &mut Page, view: &View, chosen: Chosen, rates: &Rates) {
    let (with_stacks, whole) = (view.has_stacks(), view.total.weight);
    page.heading("Function Summary");
    let more = titled(Kind::Number, ["Rate", "Cumul", "Total"]);
    let mut grid = Grid::new(chain!(tally_columns(view, "Self"), more, Names::COLUMNS));
    grid.spare("Time");
    let mut sum = 0;
    for row in &chosen.rows {
        sum += row.own.weight;
        // With stacks, the total says more than the running sum, and the page is only so wide.
        let (cumulative, total) = if with_stacks {
            (Cell::default(), percent(row.total.weight, whole).into())
        } else {
            (Cell::faint(percent(sum, whole)), Cell::default())
        };
        let rate = rates.cell(Scope::Function(row.function), Some(&row.own));
        let (own, names) = (tally_cells(view, row.own), chosen.names.cells(row.function));
        grid.row(chain!(own, [rate, cumulative, total], names));
    }
    remainder(&mut grid, view, 5, chosen.rest.into_iter());
    grid.print(page);
}
