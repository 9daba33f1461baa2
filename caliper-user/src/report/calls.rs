//! Hot Call Paths and the Call Graph.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;

use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, counted, percent};
use super::page::{INDENT, Page, Tone};
use super::shorten;
use super::style::{SortBy, Style};
use super::summaries::{tally_cells, tally_columns};
use crate::analysis::View;
use crate::analysis::graph::{Call, FunctionTotal};
use crate::database::records::{StackStatus, Tally};

/// A longer path shows its first few functions and its last ones.
const MAX_STEPS: usize = 32;
const FIRST_STEPS: usize = 8;

pub fn paths(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let paths = view.by_stack(|stack| {
        let functions: Box<[u32]> = catalog
            .positions(stack)
            .map(|position| position.function)
            .collect();
        (
            functions,
            catalog.stacks[stack].status == StackStatus::Complete,
        )
    })?;
    let shown = style
        .cutoff
        .rows(paths.iter().map(|path| path.1.weight), whole)
        .min(style.top);
    page.heading("Hot Call Paths");
    let samples_width = count(view.total.samples).len().max("Samples".len());
    let lead =
        |share: &str, samples: &str| format!("{INDENT}{share:>6}  {samples:>samples_width$}  ");
    page.push(
        &(lead("Self", "Samples") + "Path, from the outermost caller"),
        Tone::Faint,
    );
    page.end_line();
    for ((functions, complete), tally) in &paths[..shown] {
        let lead = lead(&percent(tally.weight, whole), &count(tally.samples));
        let room = page.layout.width.saturating_sub(lead.len() + 2).max(16);
        let room = if page.layout.width == usize::MAX {
            room
        } else {
            room.min(80)
        };
        let mut steps: Vec<String> = (functions.chunk_by(|a, b| a == b).rev())
            .map(|same| {
                let mut name = String::new();
                catalog.push_stack_name(&mut name, same[0]);
                let repeats = if same.len() > 1 {
                    format!(" (x{})", same.len())
                } else {
                    String::new()
                };
                shorten::function(&crate::text::inert(&name), room - repeats.len()) + &repeats
            })
            .collect();
        if steps.len() > MAX_STEPS && page.layout.width != usize::MAX {
            let hidden = FIRST_STEPS..steps.len() - (MAX_STEPS - FIRST_STEPS - 1);
            let gap = format!("({} more)", hidden.len());
            steps.splice(hidden, [gap]);
        }
        if !complete {
            steps.insert(0, "(unknown)".to_owned());
        }
        let last = steps.len() - 1;
        steps[..last]
            .iter_mut()
            .for_each(|step| step.push_str(" >"));
        page.flow(&lead, steps);
    }
    if shown < paths.len() {
        let rest: u64 = paths[shown..].iter().map(|path| path.1.weight).sum();
        let samples: u64 = paths[shown..].iter().map(|path| path.1.samples).sum();
        page.push(&lead(&percent(rest, whole), &count(samples)), Tone::Plain);
        page.push(
            &format!("({})", counted(paths.len() - shown, "other")),
            Tone::Faint,
        );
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
    let hottest = style.hottest(functions.iter().map(|row| row.own.weight), whole);
    let mut wanted = vec![false; view.catalog.functions.len()];
    let hottest = &functions[..hottest];
    candidates.truncate(style.top.saturating_mul(20));
    hottest
        .iter()
        .chain(&candidates)
        .for_each(|row| wanted[row.function as usize] = true);
    let calls = view.calls(|function| wanted[function as usize]);

    let mut main_call = std::collections::HashMap::new();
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
        let text = format!("({})", counted(calls.len() - shown, "other"));
        grid.remark(Cell::toned(text, Tone::Faint).marked(arrow).indented(2));
    }
}
