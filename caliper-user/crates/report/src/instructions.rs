//! Instruction Details: the machine code of the hottest functions, beside its source.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::Tally;
use caliper_profile::catalog::{CodeEntry, Frame};
use caliper_profile::disassembly::{Instruction, disassemble};
use caliper_profile::queries::Summarized;
use caliper_profile::view::{ranked, sum};
use itertools::chain;

use super::folding::{Folding, Least};
use super::grid::{Cell, Grid, Kind, titled};
use super::page::{Page, Tone};
use super::rates::{Rates, Scope};
use super::shorten;
use super::source::Sources;
use super::statements::{heat, introduce};

/// A function of more instructions shows only those near samples.
const WHOLE_UP_TO: usize = 200;
const CONTEXT: usize = 6;

pub fn print(
    page: &mut Page,
    folding: &Folding,
    sources: &mut Sources,
    view: &Summarized,
    rates: &Rates,
) -> Result<()> {
    let (catalog, leaves) = (view.catalog, view.instructions()?);
    // Machine code belongs to the function that the others were inlined into.
    let owner = |frame: &Frame| (frame.outermost().function, frame.code);
    let mut functions = ranked(leaves.iter().map(|&(frame, tally)| (owner(frame), tally)));
    functions.truncate(folding.hottest(Least::Row, functions.iter().map(|row| row.1)));
    functions.retain(|((function, _), _)| !catalog.module_of(*function).folded);
    if functions.is_empty() {
        return Ok(());
    }
    page.heading("Instruction Details");
    let text = "A sample tends to land just after the instruction that took the time.";
    page.paragraph(text, Tone::Faint);
    for (key @ (function, code), own) in functions {
        page.gap();
        introduce(page, view, function, own);
        let language = catalog.module_of(function).language;
        if language.is_runtime() {
            let text = format!(
                "(a {} function has lines, and no instructions)",
                language.title()
            );
            page.paragraph(&text, Tone::Faint);
            continue;
        }
        let mut tallies: BTreeMap<u64, Tally> = BTreeMap::new();
        for &(frame, tally) in leaves.iter().filter(|leaf| owner(leaf.0) == key) {
            *tallies.entry(frame.address.unwrap_or(0)).or_default() += tally;
        }
        let numbers = titled(Kind::Number, ["Share", "Samples", "Rate", "Address"]);
        let mut grid = Grid::new(chain(numbers, [("Instruction", Kind::Text)]));
        let figures = |address: u64, tally: Option<&Tally>| {
            let [share, samples] = heat(tally, own.weight);
            let rate = rates.cell(Scope::Instruction(function, address), tally);
            [share, samples, rate]
        };
        let name = catalog.name_of(function);
        match catalog.readable_code(code) {
            Some(entry) => list(&mut grid, sources, entry, name, &mut tallies, figures),
            None => page.paragraph("(its machine code was not saved)", Tone::Faint),
        }
        // What is left has no instruction to stand beside.
        let mut rest = Vec::from_iter(tallies);
        rest.sort_by_key(|row| std::cmp::Reverse(row.1.weight));
        let others = rest.split_off(rest.len().min(folding.top));
        rest.sort_by_key(|row| row.0);
        for (address, tally) in rest {
            let place = Cell::from(format!("{address:x}"));
            grid.row(chain(figures(address, Some(&tally)), [place]));
        }
        if !others.is_empty() {
            let label = [Cell::default(), Cell::faint("(others)")];
            grid.row(chain(heat(Some(&sum(&others)), own.weight), label));
        }
        grid.print(page);
    }
    Ok(())
}

/// Lists the code, and takes the tallies that it shows out of `tallies`.
pub fn list(
    grid: &mut Grid,
    sources: &mut Sources,
    entry: &CodeEntry,
    name: &str,
    tallies: &mut BTreeMap<u64, Tally>,
    figures: impl Fn(u64, Option<&Tally>) -> [Cell; 3],
) {
    let instructions = disassemble(entry, name);
    let mut shown = vec![instructions.len() <= WHOLE_UP_TO; instructions.len()];
    for (index, instruction) in instructions.iter().enumerate() {
        if tallies.contains_key(&instruction.address) {
            shown[index.saturating_sub(CONTEXT)..instructions.len().min(index + CONTEXT + 1)]
                .fill(true);
        }
    }

    let mut current = None;
    for (index, instruction) in instructions.iter().enumerate() {
        if !shown[index] {
            if index == 0 || shown[index - 1] {
                grid.remark(Cell::faint("..."));
                current = None;
            }
            continue;
        }
        let symbol = entry.symbol_at(instruction.address);
        let place = symbol.and_then(|symbol| Some((symbol.file.as_deref()?, symbol.line?)));
        if let Some((file, line)) = place.filter(|_| place != current) {
            let text = sources.get(file).line(line).unwrap_or_default();
            let at = shorten::source_line((file, line));
            grid.remark(Cell::faint(format!("{at}  {}", text.trim_start())));
        }
        current = place;
        let Instruction { address, text, .. } = instruction;
        let cells = [format!("{address:x}").into(), Cell::from(text).indented(2)];
        let figures = figures(*address, tallies.remove(address).as_ref());
        grid.row(chain(figures, cells));
    }
}
