//! Function Details: the source of the hottest functions, annotated.

use std::collections::BTreeSet;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_model::Tally;
use caliper_profile::View;
use caliper_profile::graph::FunctionTotal;
use caliper_profile::ids::FunctionId;
use caliper_profile::queries::Summarized;
use itertools::{Itertools, chain};

use super::folding::{Folding, Least};
use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::{count, percent};
use super::page::{INDENT, Page, Tone};
use super::rates::{Rates, Scope};
use super::shorten;
use super::source::Sources;
use super::summaries::rows_title;

/// Lines of source around each one that has samples.
const CONTEXT: u32 = 2;
/// Statements of one function, for each of `--top`.
const STATEMENTS_PER_TOP: usize = 2;
/// The most functions of a brief report, and the most statements of each.
const BRIEF_FUNCTIONS: usize = 3;
const BRIEF_STATEMENTS: usize = 5;

pub fn print(
    page: &mut Page,
    folding: &Folding,
    sources: &mut Sources,
    view: &Summarized,
    functions: &[FunctionTotal],
    rates: &Rates,
) -> Result<()> {
    let (catalog, statements) = (view.catalog, view.statements()?);
    let hottest = folding.hottest(Least::Call, functions.iter().map(|row| row.own));
    let mut heading = Some("Function Details");
    let mut open = |page: &mut Page| {
        heading
            .take()
            .into_iter()
            .for_each(|text| page.heading(text))
    };
    let mut detailed = 0;
    let [mut lineless, mut built_in, mut sourceless] = <[BTreeSet<_>; 3]>::default();
    for &FunctionTotal { function, own, .. } in &functions[..hottest] {
        let module = catalog.module_of(function);
        let rows = statements.iter().filter(|(at, _)| at.function == function);
        let placed = rows.filter_map(|&(at, tally)| Some((catalog.source_line(at)?, at, tally)));
        let placed = placed.collect_vec();
        if placed.is_empty() {
            let names = if module.language.is_runtime() {
                &mut built_in
            } else {
                &mut lineless
            };
            // Hardly any kernel has lines, and no flag of the user's changes that.
            let is_expected = module.folded || module.language.is_kernel() && folding.is_brief();
            names.extend((!is_expected).then_some(&module.name));
            continue;
        }
        let weights = placed.iter().map(|row| row.2.weight);
        let most = folding.top.saturating_mul(STATEMENTS_PER_TOP);
        let mut shown = folding.cutoff.rows(weights.clone(), own.weight).min(most);
        if folding.is_brief() {
            let inside = folding.inside(own.weight);
            let lines = placed
                .iter()
                .take(folding.scaled(BRIEF_STATEMENTS).min(most));
            shown = lines
                .take_while(|row| inside.earns(Least::Entry, row.2))
                .count();
            // Numbers alone say little of a library's code.
            let is_obscure = module.is_system() && sources.get(placed[0].0.0).line(1).is_none();
            sourceless.extend(is_obscure.then_some(&module.name));
            if shown == 0 || is_obscure || detailed == folding.scaled(BRIEF_FUNCTIONS) {
                continue;
            }
        }
        detailed += 1;
        open(page);
        introduce(page, view, function, own);
        for file in placed[..shown].iter().map(|((file, _), ..)| *file).unique() {
            let lines = [&placed[..shown], &placed].map(|rows| {
                let here = rows.iter().filter(|((other, _), ..)| *other == file);
                BTreeSet::from_iter(here.map(|((_, line), ..)| *line))
            });
            let cells = |line: u32| {
                let row = placed.iter().find(|row| row.0 == (file, line));
                let [share, samples] = heat(row.map(|row| &row.2), own.weight);
                let rate = row.map(|(_, at, tally)| rates.cell(Scope::Statement(*at), Some(tally)));
                [share, samples, rate.unwrap_or_default()]
            };
            annotate(page, sources, file, lines, rows_title(view), cells);
        }
        if shown < placed.len() {
            let all = placed.len();
            let text =
                format!("These are the hottest {shown} of its {all} statements that have samples.");
            page.paragraph(&text, Tone::Faint);
        }
        if let unplaced @ 1.. = own.weight - weights.sum::<u64>() {
            let share = percent(unplaced, own.weight);
            let text = format!("{share} of the function is in code that has no line.");
            page.paragraph(&text, Tone::Faint);
        }
        page.gap();
    }
    for (modules, start, end) in [
        (
            lineless,
            "No line numbers for the hot functions of",
            ". Build with -g or install debug files, or try `-r instruction`.",
        ),
        (
            built_in,
            "The runtime has no lines for some hot functions of",
            ", such as built-in ones.",
        ),
        (
            sourceless,
            "No source was found for",
            "; --summary-cutoff 0 gives the numbers of the hot lines.",
        ),
    ] {
        if !modules.is_empty() {
            open(page);
            let modules = modules.iter().join(", ");
            page.paragraph(&format!("{start} {modules}{end}"), Tone::Faint);
        }
    }
    Ok(())
}

/// The lines that name a function before its details.
pub fn introduce(page: &mut Page, view: &View, function: FunctionId, tally: Tally) {
    let name = sanitize(view.catalog.name_of(function));
    let module = sanitize(&view.catalog.module_of(function).name);
    let share = percent(tally.weight, view.total.weight);
    let room = page.layout.width - INDENT.len();
    let rest = shorten::end_cut(&format!("  {share} self, in {module}"), room / 2);
    let name = shorten::function(&name, room.saturating_sub(rest.len()).max(room / 2));
    page.push(INDENT, Tone::Plain);
    page.line([(name, Tone::Strong), (rest, Tone::Plain)]);
}

/// A share of the function and a number of samples, or two empty cells.
pub fn heat(tally: Option<&Tally>, whole: u64) -> [Cell; 2] {
    let cells = |of: &Tally| [Cell::share(of.weight, whole), count(of.samples).into()];
    tally.map_or_else(Default::default, cells)
}

/// Shows the lines that are `hot`, and those around them. `all` have figures.
pub fn annotate(
    page: &mut Page,
    sources: &mut Sources,
    file: &str,
    [hot, all]: [BTreeSet<u32>; 2],
    rows_title: &str,
    cells: impl Fn(u32) -> [Cell; 3],
) {
    let source = sources.get(file);
    let file = shorten::start_cut(&sanitize(file), page.layout.width - INDENT.len());
    page.line([(INDENT, Tone::Plain), (&file, Tone::Plain)]);
    if let Some(caveat) = &source.caveat {
        page.paragraph(&format!("({caveat})"), Tone::Faint);
    }
    let texts = source.around(hot.iter().copied(), CONTEXT);
    let written = texts.iter().flat_map(|(_, text)| text);
    let written = written.filter(|text| !text.is_empty());
    let margins = written.map(|text| text.len() - text.trim_start_matches(' ').len());
    let margin = margins.min().unwrap_or(0);
    let numbers = titled(Kind::Number, ["Share", rows_title, "Rate", "Line"]);
    let mut grid = Grid::new(chain(numbers, [("Source", Kind::Text)]));
    let mut previous = None;
    for (line, text) in &texts {
        if text.is_some() && previous.replace(line).is_some_and(|last| line - last > 1) {
            grid.remark(Cell::faint("..."));
        }
        let tone = Tone::Faint.when(!all.contains(line));
        let text = text.as_deref().and_then(|text| text.get(margin..));
        let texts = [&line.to_string(), text.unwrap_or_default()];
        grid.row(chain(
            cells(*line),
            texts.map(|text| Cell::toned(text, tone)),
        ));
    }
    grid.print(page);
}
