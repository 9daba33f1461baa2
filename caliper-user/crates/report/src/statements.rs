//! Function Details: the source of the hottest functions, annotated.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use caliper_analysis::View;
use caliper_analysis::graph::FunctionTotal;
use caliper_base::text::sanitize;
use caliper_model::{EventKind, Tally};

use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, percent};
use super::page::{INDENT, Page, Tone};
use super::rates::{Place, Rates};
use super::shorten;
use super::source::Sources;
use super::style::Style;
use super::summaries::rows_title;

/// Lines of source around each one that has samples.
const CONTEXT: u32 = 2;
/// Statements of one function, for each of `--top`.
const STATEMENTS_PER_TOP: usize = 2;

pub fn print(
    page: &mut Page,
    style: &Style,
    sources: &mut Sources,
    view: &View,
    functions: &[FunctionTotal],
    rates: &Rates,
) -> Result<()> {
    let catalog = view.catalog;
    let statements = match view.event.kind {
        EventKind::Perf => view.by_stack(|stack| catalog.leaf_position(stack))?,
        _ => view.by_pair(|stack, context| catalog.own_position(stack, context))?,
    };
    let hottest =
        &functions[..style.hottest(functions.iter().map(|row| row.own), view.total.weight)];
    let mut lineless = BTreeSet::new();
    page.heading("Function Details");
    for function in hottest
        .iter()
        .filter(|row| !catalog.module_of(row.function).folded)
    {
        let own = statements
            .iter()
            .filter(|(position, _)| position.function == function.function);
        let placed: Vec<_> = own
            .clone()
            .filter_map(|&(at, tally)| Some((catalog.file_of(at)?, at.line?, tally)))
            .collect();
        if placed.is_empty() {
            lineless.insert(catalog.module_of(function.function).name.as_str());
            continue;
        }
        introduce(page, view, function.function, function.own);
        let whole = function.own.weight;
        let shown = style
            .cutoff
            .rows(placed.iter().map(|row| row.2.weight), whole);
        let shown = &placed[..shown.min(style.top.saturating_mul(STATEMENTS_PER_TOP))];
        let mut files: Vec<&str> = Vec::new();
        for (file, ..) in shown {
            if !files.contains(file) {
                files.push(file);
                let in_file = |rows: &[(&str, u32, Tally)]| {
                    rows.iter()
                        .filter(|row| row.0 == *file)
                        .map(|row| (row.1, row.2))
                        .collect::<BTreeMap<_, _>>()
                };
                let cells = |line: u32| {
                    let mut here = own.clone().filter(|(at, _)| at.line == Some(line));
                    let row = here.find(|&&(at, _)| catalog.file_of(at) == Some(file));
                    let [share, samples] = heat(row.map(|row| &row.1), whole);
                    let rate =
                        row.map(|(at, tally)| rates.cell(Place::Statement(*at), Some(tally)));
                    [share, samples, rate.unwrap_or_default()]
                };
                annotate(
                    page,
                    sources,
                    file,
                    [&in_file(shown), &in_file(&placed)],
                    rows_title(view),
                    cells,
                );
            }
        }
        let unplaced = whole - placed.iter().map(|row| row.2.weight).sum::<u64>();
        if shown.len() < placed.len() {
            page.paragraph(
                &format!(
                    "These are the hottest {} of its {} statements that have samples.",
                    shown.len(),
                    placed.len()
                ),
                Tone::Faint,
            );
        }
        if unplaced > 0 {
            page.paragraph(
                &format!(
                    "{} of the function is in code that has no line.",
                    percent(unplaced, whole)
                ),
                Tone::Faint,
            );
        }
        page.gap();
    }
    if !lineless.is_empty() {
        let modules = Vec::from_iter(lineless).join(", ");
        let text = format!(
            "No line numbers for the hot functions of {modules}. Build with -g or install debug files, or try `-r instruction`."
        );
        page.paragraph(&text, Tone::Faint);
    }
    Ok(())
}

/// The lines that name a function before its details.
pub fn introduce(page: &mut Page, view: &View, function: u32, tally: Tally) {
    let name = sanitize(&view.catalog.functions[function].name);
    let rest = format!(
        "  {} self, in {}",
        percent(tally.weight, view.total.weight),
        sanitize(&view.catalog.module_of(function).name)
    );
    let room = page.layout.width - INDENT.len();
    let rest = shorten::end_cut(&rest, room / 2);
    page.push(INDENT, Tone::Plain);
    page.push(
        &shorten::function(&name, room.saturating_sub(rest.len()).max(room / 2)),
        Tone::Strong,
    );
    page.push(&rest, Tone::Plain);
    page.end_line();
}

/// A share of the function and a number of samples, or two empty cells.
pub fn heat(tally: Option<&Tally>, whole: u64) -> [Cell; 2] {
    tally.map_or_else(Default::default, |tally| {
        [
            Cell::share(tally.weight, whole),
            count(tally.samples).into(),
        ]
    })
}

pub fn annotate(
    page: &mut Page,
    sources: &mut Sources,
    file: &str,
    [hot, all]: [&BTreeMap<u32, Tally>; 2],
    rows_title: &str,
    cells: impl Fn(u32) -> [Cell; 3],
) {
    let source = sources.get(file);
    page.push(INDENT, Tone::Plain);
    page.push(
        &shorten::start_cut(&sanitize(file), page.layout.width - INDENT.len()),
        Tone::Plain,
    );
    page.end_line();
    if let Some(caveat) = &source.caveat {
        page.paragraph(&format!("({caveat})"), Tone::Faint);
    }
    let around = hot
        .keys()
        .flat_map(|&line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
    let lines: BTreeSet<u32> = around
        .filter(|line| hot.contains_key(line) || source.line(*line).is_some())
        .collect();
    let texts: Vec<_> = lines
        .iter()
        .map(|&line| (line, source.line(line)))
        .collect();
    let written = texts
        .iter()
        .filter_map(|(_, text)| text.as_ref())
        .filter(|text| !text.is_empty());
    let margin = written
        .map(|text| text.len() - text.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    let mut grid = Grid::new([
        ("Share", Kind::Number),
        (rows_title, Kind::Number),
        ("Rate", Kind::Number),
        ("Line", Kind::Number),
        ("Source", Kind::Text),
    ]);
    let mut previous = None;
    for (line, text) in &texts {
        if text.is_some()
            && previous
                .replace(line)
                .is_some_and(|previous| line - previous > 1)
        {
            grid.remark(Cell::toned("...", Tone::Faint));
        }
        let tone = if all.contains_key(line) {
            Tone::Plain
        } else {
            Tone::Faint
        };
        let text = text
            .as_deref()
            .and_then(|text| text.get(margin..))
            .unwrap_or_default();
        grid.row(
            cells(*line)
                .into_iter()
                .chain([Cell::toned(line.to_string(), tone), Cell::toned(text, tone)]),
        );
    }
    grid.print(page);
}
