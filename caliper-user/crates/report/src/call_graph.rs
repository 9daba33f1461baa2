//! The Call Graph.

use std::cmp::Reverse;
use std::collections::HashMap;

use caliper_model::{Language, Tally};
use caliper_profile::View;
use caliper_profile::graph::{Call, FunctionTotal};
use caliper_profile::ids::FunctionId;
use itertools::{Itertools, chain};

use super::boilerplate::is_boilerplate;
use super::folding::{Folding, Least};
use super::functions::Names;
use super::grid::{Cell, Grid, Kind};
use super::numbers::others;
use super::page::{Page, Tone};
use super::style::SortBy;
use super::summaries::{tally_cells, tally_columns};

/// A brief graph takes no further entry once it has this many rows.
const BRIEF_ROWS: usize = 28;
/// The callers of one of its entries, and the callees.
const BRIEF_NEIGHBOURS: usize = 5;
/// It has a function for the time that divides there, if one over this of all time does.
const DIVIDED: u64 = 10;

/// The callers or the callees of a function.
struct Neighbours {
    shown: Vec<(FunctionId, Tally)>,
    others: usize,
}

struct Entry {
    own: FunctionTotal,
    callers: Neighbours,
    callees: Neighbours,
}

impl Neighbours {
    fn new(folding: &Folding, view: &View, mut calls: Vec<(FunctionId, Tally)>) -> Self {
        let all = calls.len();
        if folding.is_brief() {
            calls.retain(|call| folding.earns(Least::Call, call.1));
            calls.truncate(folding.scaled(BRIEF_NEIGHBOURS));
        }
        let weights = calls.iter().map(|call| call.1.weight);
        calls.truncate((folding.cutoff.rows(weights, view.total.weight)).min(folding.top));
        Self {
            others: all - calls.len(),
            shown: calls,
        }
    }

    fn rows(&self) -> usize {
        self.shown.len() + usize::from(self.others > 0)
    }

    fn add_to(&self, grid: &mut Grid, view: &View, arrow: char) {
        for &(function, tally) in &self.shown {
            let [program, module, name] = Names::plain(view.catalog).cells(function);
            let names = [
                Cell::default(),
                program,
                module,
                name.marked(arrow).indented(2),
            ];
            grid.row(chain(tally_cells(view, tally).map(Cell::plain), names));
        }
        if self.others > 0 {
            grid.remark(Cell::faint(others(self.others)).marked(arrow).indented(2));
        }
    }
}

/// `names` gives the names of the functions that get an entry.
pub fn print<'a>(
    page: &mut Page,
    folding: &Folding,
    view: &View,
    functions: &[FunctionTotal],
    names: impl FnOnce(&[FunctionId]) -> Names<'a>,
) {
    let (catalog, mut entries) = (view.catalog, entries(folding, view, functions));
    if entries.is_empty() {
        return;
    }
    match folding.sort_by {
        SortBy::Name => entries.sort_by_key(|entry| catalog.name_of(entry.own.function)),
        _ => entries.sort_by_key(|Entry { own, .. }| (Reverse(own.total.weight), own.own.weight)),
    }
    let names = names(&Vec::from_iter(
        entries.iter().map(|entry| entry.own.function),
    ));
    page.heading("Call Graph");
    let text = "Callers (<) are listed above each function, and callees (>) below it.";
    page.paragraph(text, Tone::Faint);
    let own = [("Self", Kind::Number)];
    let mut grid = Grid::new(chain!(tally_columns(view, "Total"), own, Names::COLUMNS));
    grid.spare("Time");
    for (index, entry) in entries.iter().enumerate() {
        if index > 0 {
            grid.row([]);
        }
        entry.callers.add_to(&mut grid, view, '<');
        let [program, module, mut name] = names.cells(entry.own.function);
        name.tone = Tone::Strong;
        let own = Cell::share(entry.own.own.weight, view.total.weight);
        let figures = tally_cells(view, entry.own.total);
        grid.row(chain(figures, [own, program, module, name]));
        entry.callees.add_to(&mut grid, view, '>');
    }
    grid.print(page);
}

fn entries(folding: &Folding, view: &View, functions: &[FunctionTotal]) -> Vec<Entry> {
    let (functions, calls) = choose(folding, view, functions);
    let (mut entries, mut rows) = (Vec::new(), 0);
    for own in functions {
        let callers = calls.iter().filter(|row| row.0.callee == own.function);
        let callees = calls.iter().filter(|row| row.0.caller == own.function);
        let [callers, callees] = [
            Vec::from_iter(callers.map(|&(call, tally)| (call.caller, tally))),
            Vec::from_iter(callees.map(|&(call, tally)| (call.callee, tally))),
        ]
        .map(|calls| Neighbours::new(folding, view, calls));
        let is_bare = callers.shown.is_empty() && callees.shown.is_empty();
        if folding.is_brief() && (is_bare || rows >= folding.scaled(BRIEF_ROWS)) {
            continue;
        }
        rows += callers.rows() + callees.rows() + 2;
        entries.push(Entry {
            own,
            callers,
            callees,
        });
    }
    entries
}

/// The functions worth an entry, the best first, and their calls: those that take the most time
/// themselves, and those at which the most time divides. Ones that only pass it on fill any room
/// that is left, unless the report is brief.
fn choose(
    folding: &Folding,
    view: &View,
    functions: &[FunctionTotal],
) -> (Vec<FunctionTotal>, Vec<(Call, Tally)>) {
    let whole = view.total.weight;
    let mut candidates = functions.to_vec();
    candidates.sort_by_key(|row| Reverse(row.total.weight));
    let weights = candidates.iter().map(|row| (row.total.weight, 0));
    candidates.truncate(folding.cutoff.rows_adding(weights, whole));
    candidates.retain(|row| folding.is_firm(row.total));
    let hottest = folding.hottest(Least::Entry, functions.iter().map(|row| row.own));
    let mut wanted = view.catalog.functions.map(|_| false);
    let hottest = &functions[..hottest];
    candidates.truncate(folding.top.saturating_mul(20));
    chain(hottest, &candidates).for_each(|row| wanted[row.function] = true);
    let calls = view.calls(&|function| wanted[function]);

    let mut main_call = HashMap::new();
    for (call, tally) in calls.iter().filter(|(call, _)| call.caller != call.callee) {
        main_call.entry(call.caller).or_insert(tally.weight);
    }
    let diverted =
        |row: &FunctionTotal| row.total.weight - main_call.get(&row.function).unwrap_or(&0);
    candidates.sort_by_key(|row| Reverse(diverted(row)));
    let entries = if folding.is_brief() {
        candidates.retain(|row| {
            let (weight, name) = (diverted(row), view.catalog.name_of(row.function));
            let part = Tally {
                weight,
                ..row.total
            };
            weight >= whole / DIVIDED
                && !is_boilerplate(Language::Native, name, "")
                && folding.earns(Least::Entry, part)
        });
        Vec::from_iter(hottest.iter().interleave(&candidates))
    } else {
        Vec::from_iter(chain(hottest, &candidates))
    };
    let entries = entries.into_iter().unique_by(|row| row.function);
    let entries = entries.take(folding.top.saturating_mul(2));
    (entries.copied().collect(), calls)
}
