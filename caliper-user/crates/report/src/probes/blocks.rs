//! Basic Blocks: how often each ran, on the source and the machine code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use caliper_model::{Caveat, Tally};
use caliper_profile::Catalog;
use caliper_profile::catalog::Position;
use caliper_profile::probes::{Blocks, HitCounts};
use itertools::chain;

use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, counted};
use crate::page::{Page, Tone};
use crate::shorten;
use crate::source::Sources;
use crate::style::Style;
use crate::{instructions, statements};

pub fn print(page: &mut Page, style: &Style, sources: &mut Sources, counts: &HitCounts) {
    let (catalog, mut pieces) = (counts.catalog, counts.blocks());
    let most = |piece: &Blocks| piece.blocks.iter().filter_map(|block| block.count).max();
    pieces.retain(|piece| most(piece) != Some(0));
    pieces.sort_by_key(|piece| Reverse(most(piece)));
    let rest = pieces.split_off(pieces.len().min(style.top));
    for piece in &pieces {
        let name = catalog.name_of(piece.function);
        let module = catalog.module_of(piece.function);
        page.heading("Basic Blocks");
        page.paragraph(&format!("{name}, in {}", module.name), Tone::Strong);
        if style.details.has_statements() {
            source(page, sources, catalog, piece);
        }
        page.gap();
        let code = catalog.readable_code(piece.code);
        let Some(code) = code.filter(|_| style.details.has_instructions()) else {
            table(page, catalog, piece);
            continue;
        };
        let numbers = titled(Kind::Number, ["Runs", "Not exact", "", "Address"]);
        let mut grid = Grid::new(chain(numbers, [("Instruction", Kind::Text)]));
        let figures = |address, _: Option<&Tally>| {
            let index = (piece.blocks).binary_search_by_key(&address, |block| block.address);
            let [runs, caveat] = index.map(|at| figures(piece, at)).unwrap_or_default();
            [runs, caveat, Cell::default()]
        };
        let starts = piece.blocks.iter().map(|block| block.address);
        let mut starts = starts.map(|start| (start, Tally::default())).collect();
        instructions::list(&mut grid, sources, code, name, &mut starts, figures);
        grid.print(page);
    }
    if !rest.is_empty() {
        page.gap();
        let rest = counted(rest.len(), "function");
        let text = format!("Left out by --top: the blocks of {rest}.");
        page.paragraph(&text, Tone::Faint);
    }
}

fn figures(piece: &Blocks, index: usize) -> [Cell; 2] {
    let block = piece.blocks[index];
    let has_run = block.count != Some(0);
    let tone = if has_run { Tone::Strong } else { Tone::Faint };
    [
        Cell::toned(block.count.map_or("?".to_owned(), count), tone),
        Cell::toned(block.caveat.map_or("", Caveat::name), Tone::Warm),
    ]
}

fn table(page: &mut Page, catalog: &Catalog, piece: &Blocks) {
    let numbers = titled(Kind::Number, ["Runs", "Not exact", "Address"]);
    let mut grid = Grid::new(numbers.into_iter().chain([("Source", Kind::Text)]));
    for (index, block) in piece.blocks.iter().enumerate() {
        let place = place(catalog, block.position);
        let rest = [format!("{:x}", block.address), place].map(Cell::from);
        grid.row(chain(figures(piece, index), rest));
    }
    grid.print(page);
}

fn source(page: &mut Page, sources: &mut Sources, catalog: &Catalog, piece: &Blocks) {
    let mut files: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
    let runs = piece.lines(catalog);
    for &(file, line) in runs.keys() {
        files.entry(file).or_default().insert(line);
    }
    for (file, lines) in files {
        let cells = |line| {
            let runs = runs.get(&(file, line)).map(|&runs| count(runs));
            ["", &runs.unwrap_or_default(), ""].map(Cell::from)
        };
        statements::annotate(page, sources, file, [lines.clone(), lines], "Runs", cells);
    }
}

/// `FILE:LINE` with the file's base name, or nothing.
pub fn place(catalog: &Catalog, position: Position) -> String {
    let line = catalog.source_line(position);
    line.map(shorten::source_line).unwrap_or_default()
}
