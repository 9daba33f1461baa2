//! Basic Blocks: how often each ran, on the source and the machine code.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_analysis::Catalog;
use caliper_analysis::probes::Counts;
use caliper_analysis::probes::blocks::Blocks;
use caliper_model::{Caveat, Tally};

use super::place;
use crate::grid::{Cell, Grid, Kind};
use crate::numbers::{count, counted};
use crate::page::{Page, Tone};
use crate::source::Sources;
use crate::style::Style;
use crate::{instructions, statements};

pub fn print(page: &mut Page, style: &Style, sources: &mut Sources, counts: &Counts) {
    let (catalog, mut pieces) = (counts.catalog, counts.blocks());
    let most = |piece: &Blocks| piece.blocks.iter().filter_map(|block| block.count).max();
    pieces.retain(|piece| most(piece) != Some(0));
    pieces.sort_by_key(|piece| Reverse(most(piece)));
    let rest = pieces.split_off(pieces.len().min(style.top));
    for piece in &pieces {
        let (name, module) = (
            &catalog.functions[piece.function].name,
            catalog.module_of(piece.function),
        );
        page.heading("Basic Blocks");
        page.paragraph(&format!("{name}, in {}", module.name), Tone::Strong);
        if style.details.has_statements() {
            source(page, sources, catalog, piece);
        }
        page.gap();
        let code = piece
            .code
            .map(|code| &catalog.code[code])
            .filter(|it| it.instruction_set.is_some());
        match code.filter(|_| style.details.has_instructions()) {
            Some(code) => {
                let numbers =
                    ["Runs", "Not exact", "", "Address"].map(|title| (title, Kind::Number));
                let mut grid = Grid::new(numbers.into_iter().chain([("Instruction", Kind::Text)]));
                let figures = |address, _: Option<&Tally>| {
                    let index = piece
                        .blocks
                        .binary_search_by_key(&address, |block| block.address);
                    let [runs, caveat] =
                        index.map_or_else(|_| Default::default(), |at| figures(piece, at));
                    [runs, caveat, Cell::default()]
                };
                let mut starts = piece
                    .blocks
                    .iter()
                    .map(|it| (it.address, Tally::default()))
                    .collect();
                instructions::list(&mut grid, sources, code, name, &mut starts, figures);
                grid.print(page);
            }
            None => table(page, catalog, piece),
        }
    }
    if !rest.is_empty() {
        page.gap();
        let text = format!(
            "Left out by --top: the blocks of {}.",
            counted(rest.len(), "function")
        );
        page.paragraph(&text, Tone::Faint);
    }
}

fn figures(piece: &Blocks, index: usize) -> [Cell; 2] {
    let block = piece.blocks[index];
    let tone = if block.count == Some(0) {
        Tone::Faint
    } else {
        Tone::Strong
    };
    [
        Cell::toned(block.count.map_or("?".to_owned(), count), tone),
        Cell::toned(block.caveat.map_or("", Caveat::name), Tone::Warm),
    ]
}

fn table(page: &mut Page, catalog: &Catalog, piece: &Blocks) {
    let numbers = ["Runs", "Not exact", "Address"].map(|title| (title, Kind::Number));
    let mut grid = Grid::new(numbers.into_iter().chain([("Source", Kind::Text)]));
    for (index, block) in piece.blocks.iter().enumerate() {
        let rest = [
            format!("{:x}", block.address),
            place(catalog, block.position),
        ];
        grid.row(
            figures(piece, index)
                .into_iter()
                .chain(rest.map(Cell::from)),
        );
    }
    grid.print(page);
}

fn source(page: &mut Page, sources: &mut Sources, catalog: &Catalog, piece: &Blocks) {
    let mut files: BTreeMap<&str, BTreeMap<u32, Tally>> = BTreeMap::new();
    for ((file, line), runs) in piece.lines(catalog) {
        files.entry(file).or_default().insert(
            line,
            Tally {
                samples: runs,
                weight: runs,
            },
        );
    }
    for (file, lines) in &files {
        let cells = |line| {
            let runs = lines
                .get(&line)
                .map_or(String::new(), |it| count(it.samples));
            [Cell::default(), runs.into(), Cell::default()]
        };
        statements::annotate(page, sources, file, [lines, lines], "Runs", cells);
    }
}
