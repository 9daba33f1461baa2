//! Hot Call Paths and the Call Graph.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use caliper_analysis::graph::{Call, FunctionTotal};
use caliper_analysis::{Catalog, View};
use caliper_base::text::sanitize;
use caliper_model::{EventKind, StackStatus, Tally};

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
    Calls(&'a [u32]),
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
                catalog.push_stack_name(&mut name, same[0]);
                let repeats = if same.len() > 1 {
                    format!(" (x{})", same.len())
                } else {
                    String::new()
                };
                if let Some(room) = room {
                    name = shorten::function(
                        &shorten::without_parameters(&sanitize(&name)),
                        room.saturating_sub(repeats.len()),
                    );
                }
                name + &repeats
            }
        }
    }
}

/// Leaves out a long start that the path `above` has shown, and the middle of a very long path.
fn abridged<'a>(mut steps: Vec<Step<'a>>, above: &mut Vec<Step<'a>>) -> Vec<Step<'a>> {
    let shared = steps
        .iter()
        .zip(&*above)
        .take_while(|(a, b)| a == b)
        .count();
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

pub fn paths(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let path = |stack: u32, activity: &'static str| {
        let functions: Box<[u32]> = catalog
            .positions(stack)
            .map(|position| position.function)
            .collect();
        (
            functions,
            catalog.stacks[stack].status == StackStatus::Complete,
            activity,
        )
    };
    let (paths, activity_title) = match view.event.kind {
        EventKind::Perf => (view.by_stack(|stack| path(stack, ""))?, ""),
        kind => (
            view.by_pair(|stack, context| path(stack, context.activity()))?,
            if kind == EventKind::Waits {
                "Reason"
            } else {
                "State"
            },
        ),
    };
    let shown = style.hottest(paths.iter().map(|path| path.1), whole);
    page.heading("Hot Call Paths");
    let samples_width = count(view.total.samples).len().max("Samples".len());
    let lead = |share: &str, samples: &str, activity: &str| {
        let width = if activity_title.is_empty() { 0 } else { 10 };
        format!("{INDENT}{share:>6}  {samples:>samples_width$}  {activity:width$}")
    };
    page.push(
        &(lead("Self", rows_title(view), activity_title) + "Path, from the outermost caller"),
        Tone::Faint,
    );
    page.end_line();
    let mut above = Vec::new();
    for ((functions, complete, activity), tally) in &paths[..shown] {
        let lead = lead(
            &percent(tally.weight, whole),
            &count(tally.samples),
            activity,
        );
        let mut steps: Vec<_> = functions
            .chunk_by(|a, b| a == b)
            .rev()
            .map(Step::Calls)
            .collect();
        if !complete {
            steps.insert(0, Step::Unknown);
        }
        let mut room = None;
        if page.layout.width != usize::MAX {
            room = Some(
                page.layout
                    .width
                    .saturating_sub(lead.len() + 2)
                    .clamp(24, 80),
            );
            steps = abridged(steps, &mut above);
        }
        let mut pieces: Vec<_> = steps.iter().map(|step| step.text(catalog, room)).collect();
        let leaf = pieces.pop().unwrap_or_default();
        let callers = pieces.into_iter().map(|piece| (piece + " >", Tone::Plain));
        page.flow(&lead, callers.chain([(leaf, Tone::Strong)]));
    }
    if shown < paths.len() {
        let rest: u64 = paths[shown..].iter().map(|path| path.1.weight).sum();
        let samples: u64 = paths[shown..].iter().map(|path| path.1.samples).sum();
        page.push(
            &lead(&percent(rest, whole), &count(samples), ""),
            Tone::Plain,
        );
        page.push(&others(paths.len() - shown), Tone::Faint);
        page.end_line();
    }
    Ok(())
}

pub fn graph(page: &mut Page, style: &Style, view: &View, functions: &[FunctionTotal]) {
    let catalog = view.catalog;
    let (mut entries, calls) = entries(style, view, functions);
    match style.sort_by {
        SortBy::Name => entries.sort_by_key(|entry| &catalog.functions[entry.function].name),
        _ => entries.sort_by_key(|entry| (Reverse(entry.total.weight), entry.own.weight)),
    }
    page.heading("Call Graph");
    page.paragraph(
        "Each function stands between its callers (<) and its callees (>).",
        Tone::Faint,
    );
    page.gap();
    let more = [
        ("Self", Kind::Number),
        ("Module", Kind::Text),
        ("Function", Kind::Function),
    ];
    let mut grid = Grid::new(tally_columns(view, "Total").into_iter().chain(more));
    for (index, entry) in entries.iter().enumerate() {
        if index > 0 {
            grid.row([]);
        }
        let callers = calls.iter().filter(|call| call.callee == entry.function);
        neighbours(
            &mut grid,
            style,
            view,
            '<',
            callers.map(|call| (call.caller, call.tally)),
        );
        let name = Cell::toned(&catalog.functions[entry.function].name, Tone::Strong);
        let module = Cell::toned(&catalog.module_of(entry.function).name, Tone::Faint);
        let own = Cell::share(entry.own.weight, view.total.weight);
        grid.row(
            tally_cells(view, entry.total)
                .into_iter()
                .chain([own, module, name]),
        );
        let callees = calls.iter().filter(|call| call.caller == entry.function);
        neighbours(
            &mut grid,
            style,
            view,
            '>',
            callees.map(|call| (call.callee, call.tally)),
        );
    }
    grid.print(page);
}

/// The functions worth an entry, and their calls: those that take the most time themselves, and
/// those at which the most time divides. Ones that only pass it on fill any room that is left.
fn entries(
    style: &Style,
    view: &View,
    functions: &[FunctionTotal],
) -> (Vec<FunctionTotal>, Vec<Call>) {
    let whole = view.total.weight;
    let mut candidates = functions.to_vec();
    candidates.sort_by_key(|row| Reverse(row.total.weight));
    let passing = style
        .cutoff
        .rows_adding(candidates.iter().map(|row| (row.total.weight, 0)), whole);
    candidates.truncate(passing);
    candidates.retain(|row| style.is_firm(row.total));
    let hottest = style.hottest(functions.iter().map(|row| row.own), whole);
    let mut wanted = vec![false; view.catalog.functions.len()];
    let hottest = &functions[..hottest];
    candidates.truncate(style.top.saturating_mul(20));
    hottest
        .iter()
        .chain(&candidates)
        .for_each(|row| wanted[row.function as usize] = true);
    let calls = view.calls(|function| wanted[function as usize]);

    let mut main_call = HashMap::new();
    for call in calls.iter().filter(|call| call.caller != call.callee) {
        main_call.entry(call.caller).or_insert(call.tally.weight);
    }
    let diverted =
        |row: &FunctionTotal| row.total.weight - main_call.get(&row.function).unwrap_or(&0);
    candidates.sort_by_key(|row| Reverse(diverted(row)));
    let mut seen = HashSet::new();
    let entries = hottest
        .iter()
        .chain(&candidates)
        .filter(|row| seen.insert(row.function));
    (
        entries.take(style.top.saturating_mul(2)).copied().collect(),
        calls,
    )
}

fn neighbours(
    grid: &mut Grid,
    style: &Style,
    view: &View,
    arrow: char,
    calls: impl Iterator<Item = (u32, Tally)>,
) {
    let (catalog, calls): (_, Vec<_>) = (view.catalog, calls.collect());
    let shown = style
        .cutoff
        .rows_adding(
            calls.iter().map(|call| (call.1.weight, 0)),
            view.total.weight,
        )
        .min(style.top);
    for &(function, tally) in &calls[..shown] {
        let module = Cell::toned(&catalog.module_of(function).name, Tone::Faint);
        let name = Cell::from(&catalog.functions[function].name)
            .marked(arrow)
            .indented(2);
        grid.row(
            tally_cells(view, tally)
                .map(Cell::plain)
                .into_iter()
                .chain([Cell::default(), module, name]),
        );
    }
    if shown < calls.len() {
        let text = others(calls.len() - shown);
        grid.remark(Cell::toned(text, Tone::Faint).marked(arrow).indented(2));
    }
}
