//! Hot Call Paths and the Call Graph.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::iter::zip;

use caliper_base::text::{push_stack_name, sanitize};
use caliper_model::{EventKind, StackStatus, Tally};
use caliper_profile::graph::{Call, FunctionTotal};
use caliper_profile::ids::{FunctionId, StackId};
use caliper_profile::totals::Context;
use caliper_profile::view::{ranked, sum};
use caliper_profile::{Catalog, View};
use itertools::{Itertools, chain};

use super::functions::{NAME_COLUMNS, name_cells};
use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, others, percent};
use super::page::{INDENT, Page, Tone};
use super::shorten;
use super::style::{SortBy, Style};
use super::summaries::{rows_title, tally_cells, tally_columns};

/// A longer path shows its first few functions and its last ones.
const MAX_STEPS: usize = 32;
const FIRST_STEPS: usize = 8;
/// A path that shares this many steps with the one above does not repeat them.
const LONG_PREFIX: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Step<'a> {
    /// One function, as often as it called itself.
    Calls(&'a [FunctionId]),
    /// The callers that the walk did not reach.
    Unknown,
    AsAbove,
    Omitted(usize),
}

impl Step<'_> {
    fn text(&self, catalog: &Catalog, room: Option<usize>) -> String {
        match *self {
            Self::Unknown => "(unknown)".to_owned(),
            Self::AsAbove => "(as above)".to_owned(),
            Self::Omitted(steps) => format!("({steps} more)"),
            Self::Calls(same) => {
                let mut name = String::new();
                push_stack_name(
                    &mut name,
                    catalog.name_of(same[0]),
                    catalog.module_of(same[0]).language.is_kernel(),
                );
                let repeats = match same.len() {
                    1 => String::new(),
                    calls => format!(" (x{calls})"),
                };
                if let Some(room) = room {
                    let bare = shorten::without_parameters(&sanitize(&name));
                    name = shorten::function(&bare, room.saturating_sub(repeats.len()));
                }
                name + &repeats
            }
        }
    }
}

/// Leaves out a long start that the path `above` has shown, and the middle of a very long path.
fn abridged<'a>(mut steps: Vec<Step<'a>>, above: &mut Vec<Step<'a>>) -> Vec<Step<'a>> {
    let shared = zip(&steps, &*above).take_while(|(a, b)| a == b).count();
    // The last shared step stays, to say where the two part.
    let repeated = if shared >= LONG_PREFIX { shared - 1 } else { 0 };
    above.clone_from(&steps);
    if steps.len() - repeated > MAX_STEPS {
        let hidden = repeated + FIRST_STEPS..steps.len() - (MAX_STEPS - FIRST_STEPS - 1);
        above.truncate(hidden.start);
        steps.splice(hidden.clone(), [Step::Omitted(hidden.len())]);
    }
    if repeated > 0 {
        steps.splice(..repeated, [Step::AsAbove]);
    }
    steps
}

pub fn paths(page: &mut Page, style: &Style, view: &View) {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let path = |stack: StackId, activity: &'static str| {
        let complete = catalog.stacks[stack].status == StackStatus::Complete;
        (
            Box::<[_]>::from_iter(catalog.path(stack)),
            complete,
            activity,
        )
    };
    let with_activity =
        |(stack, context, tally): (_, &Context, _)| (path(stack, context.activity()), tally);
    let (paths, activity_title) = match view.event.kind {
        EventKind::Perf => (view.rank_stacks(|stack| Some(path(stack, ""))), ""),
        EventKind::WallClock => (ranked(view.pairs().map(with_activity)), "State"),
        EventKind::Waits => (ranked(view.pairs().map(with_activity)), "Reason"),
    };
    let shown = style.hottest(paths.iter().map(|path| path.1), whole);
    page.heading("Hot Call Paths");
    let samples_width = count(view.total.samples).len().max("Samples".len());
    let lead = |share: &str, samples: &str, activity: &str| {
        let width = if activity_title.is_empty() { 0 } else { 10 };
        format!("{INDENT}{share:>6}  {samples:>samples_width$}  {activity:width$}")
    };
    let titles = lead("Self", rows_title(view), activity_title);
    page.line([(titles + "Path, from the outermost caller", Tone::Faint)]);
    let mut above = Vec::new();
    for ((functions, complete, activity), tally) in &paths[..shown] {
        let share = percent(tally.weight, whole);
        let lead = lead(&share, &count(tally.samples), activity);
        let mut steps = Vec::from_iter(functions.chunk_by(|a, b| a == b).rev().map(Step::Calls));
        if !complete {
            steps.insert(0, Step::Unknown);
        }
        let mut room = None;
        if page.layout.width != usize::MAX {
            let left = page.layout.width.saturating_sub(lead.len() + 2);
            room = Some(left.clamp(24, 80));
            steps = abridged(steps, &mut above);
        }
        let mut pieces: Vec<_> = steps.iter().map(|step| step.text(catalog, room)).collect();
        let leaf = pieces.pop().unwrap_or_default();
        let callers = pieces.into_iter().map(|piece| (piece + " >", Tone::Plain));
        page.flow(&lead, callers.chain([(leaf, Tone::Strong)]));
    }
    if shown < paths.len() {
        let rest = sum(&paths[shown..]);
        let lead = lead(&percent(rest.weight, whole), &count(rest.samples), "");
        let label = others(paths.len() - shown);
        page.line([(lead, Tone::Plain), (label, Tone::Faint)]);
    }
}

pub fn graph(page: &mut Page, style: &Style, view: &View, functions: &[FunctionTotal]) {
    let catalog = view.catalog;
    let (mut entries, calls) = entries(style, view, functions);
    match style.sort_by {
        SortBy::Name => entries.sort_by_key(|entry| catalog.name_of(entry.function)),
        _ => entries.sort_by_key(|entry| (Reverse(entry.total.weight), entry.own.weight)),
    }
    page.heading("Call Graph");
    let text = "Each function stands between its callers (<) and its callees (>).";
    page.paragraph(text, Tone::Faint);
    page.gap();
    let own = [("Self", Kind::Number)];
    let mut grid = Grid::new(chain!(tally_columns(view, "Total"), own, NAME_COLUMNS));
    for (index, entry) in entries.iter().enumerate() {
        if index > 0 {
            grid.row([]);
        }
        let callers = calls.iter().filter(|row| row.0.callee == entry.function);
        let callers = callers.map(|&(call, tally)| (call.caller, tally));
        neighbours(&mut grid, style, view, '<', callers.collect());
        let name = Cell::toned(catalog.name_of(entry.function), Tone::Strong);
        let module = Cell::faint(&catalog.module_of(entry.function).name);
        let own = Cell::share(entry.own.weight, view.total.weight);
        grid.row(chain(tally_cells(view, entry.total), [own, module, name]));
        let callees = calls.iter().filter(|row| row.0.caller == entry.function);
        let callees = callees.map(|&(call, tally)| (call.callee, tally));
        neighbours(&mut grid, style, view, '>', callees.collect());
    }
    grid.print(page);
}

/// The functions worth an entry, and their calls: those that take the most time themselves, and
/// those at which the most time divides. Ones that only pass it on fill any room that is left.
fn entries(
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
) -> (Vec<FunctionTotal>, Vec<(Call, Tally)>) {
    let whole = view.total.weight;
    let mut candidates = functions.to_vec();
    candidates.sort_by_key(|row| Reverse(row.total.weight));
    let weights = candidates.iter().map(|row| (row.total.weight, 0));
    candidates.truncate(style.cutoff.rows_adding(weights, whole));
    candidates.retain(|row| style.is_firm(row.total));
    let hottest = style.hottest(functions.iter().map(|row| row.own), whole);
    let mut wanted = view.catalog.functions.map(|_| false);
    let hottest = &functions[..hottest];
    candidates.truncate(style.top.saturating_mul(20));
    chain(hottest, &candidates).for_each(|row| wanted[row.function] = true);
    let calls = view.calls(&|function| wanted[function]);

    let mut main_call = HashMap::new();
    for (call, tally) in calls.iter().filter(|(call, _)| call.caller != call.callee) {
        main_call.entry(call.caller).or_insert(tally.weight);
    }
    let diverted =
        |row: &FunctionTotal| row.total.weight - main_call.get(&row.function).unwrap_or(&0);
    candidates.sort_by_key(|row| Reverse(diverted(row)));
    let entries = chain(hottest, &candidates).unique_by(|row| row.function);
    let entries = entries.take(style.top.saturating_mul(2));
    (entries.copied().collect(), calls)
}

fn neighbours(
    grid: &mut Grid,
    style: &Style,
    view: &View,
    arrow: char,
    calls: Vec<(FunctionId, Tally)>,
) {
    let weights = calls.iter().map(|call| (call.1.weight, 0));
    let shown = (style.cutoff.rows_adding(weights, view.total.weight)).min(style.top);
    for &(function, tally) in &calls[..shown] {
        let [module, name] = name_cells(view.catalog, function);
        let names = [Cell::default(), module, name.marked(arrow).indented(2)];
        grid.row(chain(tally_cells(view, tally).map(Cell::plain), names));
    }
    if shown < calls.len() {
        let text = others(calls.len() - shown);
        grid.remark(Cell::faint(text).marked(arrow).indented(2));
    }
}
