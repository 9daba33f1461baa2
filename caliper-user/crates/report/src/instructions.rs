//! Instruction Details: the machine code of the hottest functions, beside its source.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_analysis::View;
use caliper_analysis::catalog::CodeEntry;
use caliper_analysis::disassembly::disassemble;
use caliper_model::Tally;

use super::grid::{Cell, Grid, Kind};
use super::page::{Page, Tone};
use super::rates::{Place, Rates};
use super::source::Sources;
use super::statements::{heat, introduce};
use super::style::Style;

/// A function of more instructions shows only those near samples.
const WHOLE_UP_TO: usize = 200;
const CONTEXT: usize = 6;

pub fn print(
    page: &mut Page,
    style: &Style,
    sources: &mut Sources,
    view: &View,
    rates: &Rates,
) -> Result<()> {
    let catalog = view.catalog;
    let leaves = view.by_stack(|stack| catalog.stacks[stack].frames[0])?;
    // Machine code belongs to the function that the others were inlined into.
    let owner = |frame: u32| {
        let frame = &catalog.frames[frame];
        (frame.outermost().function, frame.code)
    };
    let mut functions =
        caliper_analysis::ranked(leaves.iter().map(|&(frame, tally)| (owner(frame), tally)))?;
    functions.truncate(style.hottest(functions.iter().map(|row| row.1), view.total.weight));
    functions.retain(|((function, _), _)| !catalog.module_of(*function).folded);
    page.heading("Instruction Details");
    page.paragraph(
        "A sample tends to land just after the instruction that took the time.",
        Tone::Faint,
    );
    for ((function, code), own) in functions {
        let mut tallies: BTreeMap<u64, Tally> = BTreeMap::new();
        for &(frame, tally) in leaves
            .iter()
            .filter(|leaf| owner(leaf.0) == (function, code))
        {
            *tallies
                .entry(catalog.frames[frame].address.unwrap_or(0))
                .or_default() += tally;
        }
        page.gap();
        introduce(page, view, function, own);
        let mut grid = Grid::new([
            ("Share", Kind::Number),
            ("Samples", Kind::Number),
            ("Rate", Kind::Number),
            ("Address", Kind::Number),
            ("Instruction", Kind::Text),
        ]);
        let figures = |address: u64, tally: Option<&Tally>| {
            let [share, samples] = heat(tally, own.weight);
            [
                share,
                samples,
                rates.cell(Place::Instruction(function, address), tally),
            ]
        };
        match code
            .map(|code| &catalog.code[code])
            .filter(|entry| entry.instruction_set.is_some())
        {
            Some(entry) => list(
                &mut grid,
                sources,
                entry,
                &catalog.functions[function].name,
                &mut tallies,
                figures,
            ),
            None => page.paragraph("(its machine code was not saved)", Tone::Faint),
        }
        // What is left has no instruction to stand beside.
        let mut rest = Vec::from_iter(tallies);
        rest.sort_by_key(|row| std::cmp::Reverse(row.1.weight));
        let others = rest.split_off(rest.len().min(style.top));
        rest.sort_by_key(|row| row.0);
        for (address, tally) in rest {
            grid.row(
                figures(address, Some(&tally))
                    .into_iter()
                    .chain([format!("{address:x}").into()]),
            );
        }
        if !others.is_empty() {
            let mut sum = Tally::default();
            others.iter().for_each(|row| sum += row.1);
            grid.row(
                heat(Some(&sum), own.weight)
                    .into_iter()
                    .chain([Cell::default(), Cell::toned("(others)", Tone::Faint)]),
            );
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
    let lines = &entry.code.lines;
    let mut current = None;
    for (index, instruction) in instructions.iter().enumerate() {
        if !shown[index] {
            if index == 0 || shown[index - 1] {
                grid.remark(Cell::toned("...", Tone::Faint));
                current = None;
            }
            continue;
        }
        let symbol = lines[..lines.partition_point(|line| line.0 <= instruction.address)]
            .last()
            .map(|line| &line.1);
        let place = symbol.and_then(|symbol| Some((symbol.file.as_deref()?, symbol.line?)));
        if let Some((file, line)) = place.filter(|_| place != current) {
            let text = sources.get(file).line(line).unwrap_or_default();
            let file = file.rsplit('/').next().unwrap_or(file);
            grid.remark(Cell::toned(
                format!("{file}:{line}  {}", text.trim_start()),
                Tone::Faint,
            ));
        }
        current = place;
        let cells = [
            format!("{:x}", instruction.address).into(),
            Cell::from(&instruction.text).indented(2),
        ];
        grid.row(
            figures(
                instruction.address,
                tallies.remove(&instruction.address).as_ref(),
            )
            .into_iter()
            .chain(cells),
        );
    }
}
