//! Basic blocks, and what they say of the lines of the source.

use std::collections::BTreeMap;

use caliper_model::{Caveat, SiteRole};

use super::{Counts, worse};
use crate::catalog::{Catalog, Position};

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    /// Of its first instruction, in the innermost inlined function.
    pub position: Position,
    pub count: Option<u64>,
    pub caveat: Option<Caveat>,
}

/// The blocks of one function's machine code, or of a cold piece of it.
pub struct Blocks {
    pub function: u32,
    pub code: Option<u32>,
    /// By address.
    pub blocks: Vec<Block>,
}

impl Counts<'_> {
    /// By module and address.
    pub fn blocks(&self) -> Vec<Blocks> {
        let (catalog, sites) = (self.catalog, &self.catalog.probed.sites);
        let mut pieces: BTreeMap<_, BTreeMap<u64, (Block, SiteRole)>> = BTreeMap::new();
        for (id, site) in sites.iter() {
            let (frame, entry) = (&catalog.frames[site.frame], &sites[site.entry]);
            let (SiteRole::Block | SiteRole::MidBlock, Some(address)) = (site.role, frame.address)
            else {
                continue;
            };
            let start = catalog.frames[entry.frame].address;
            let key = (
                frame.module,
                start,
                frame.code,
                self.position(entry).function,
            );
            let new = Block {
                address,
                position: frame.positions[0],
                count: Some(0),
                caveat: None,
            };
            let (block, _) = pieces
                .entry(key)
                .or_default()
                .entry(address)
                .or_insert((new, site.role));
            block.caveat = worse(block.caveat, site.caveat);
            let count = block
                .count
                .filter(|_| block.caveat.is_none_or(Caveat::leaves_a_count));
            block.count = count.map(|sum| sum.saturating_add(*self.sums.get(&id).unwrap_or(&0)));
        }
        let pieces = pieces.into_iter().map(|((_, _, code, function), blocks)| {
            let mut blocks: Vec<_> = blocks.into_values().collect();
            blocks.dedup_by(|(next, role), (block, _)| {
                *role == SiteRole::MidBlock && next.count == block.count
            });
            Blocks {
                function,
                code,
                blocks: blocks.into_iter().map(|it| it.0).collect(),
            }
        });
        pieces.collect()
    }
}

impl Blocks {
    /// By file and line: the count of the block that ran most often, of those with code there.
    pub fn lines<'a>(&self, catalog: &'a Catalog) -> BTreeMap<(&'a str, u32), u64> {
        let starts = self
            .blocks
            .iter()
            .map(|it| (it.address, catalog.file_of(it.position), it.position.line));
        let saved = self
            .code
            .iter()
            .flat_map(|&code| &catalog.code[code].code.lines);
        let changes =
            saved.map(|(address, symbol)| (*address, symbol.file.as_deref(), symbol.line));
        let mut lines = BTreeMap::new();
        for (address, file, line) in starts.chain(changes) {
            let block =
                self.blocks[..self.blocks.partition_point(|it| it.address <= address)].last();
            if let (Some(file), Some(line @ 1..), Some(count)) =
                (file, line, block.and_then(|it| it.count))
            {
                let most: &mut u64 = lines.entry((file, line)).or_default();
                *most = count.max(*most);
            }
        }
        lines
    }
}
