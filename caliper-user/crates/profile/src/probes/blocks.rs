//! Basic blocks, and what they say of the lines of the source.

use std::collections::BTreeMap;

use caliper_model::{Caveat, SiteRole};

use super::counts::{HitCounts, worse};
use crate::catalog::{Catalog, Position};
use crate::ids::{CodeId, FunctionId};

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
    pub function: FunctionId,
    pub code: Option<CodeId>,
    /// By address.
    pub blocks: Vec<Block>,
}

impl HitCounts<'_> {
    /// By module and address.
    pub fn blocks(&self) -> Vec<Blocks> {
        let (catalog, sites) = (self.catalog, &self.catalog.sites);
        let mut pieces: BTreeMap<_, BTreeMap<u64, (Block, SiteRole)>> = BTreeMap::new();
        for (id, site) in sites.iter() {
            let (frame, entry) = (&catalog.frames[site.frame], &sites[site.entry]);
            let (SiteRole::Block | SiteRole::MidBlock, Some(address)) = (site.role, frame.address)
            else {
                continue;
            };
            let start = catalog.frames[entry.frame].address;
            let function = self.position(entry).function;
            let piece = pieces.entry((frame.module, start, frame.code, function));
            let new = Block {
                address,
                position: frame.positions[0],
                count: Some(0),
                caveat: None,
            };
            let (block, _) = (piece.or_default().entry(address)).or_insert((new, site.role));
            block.caveat = worse(block.caveat, site.caveat);
            let is_counted = block.caveat.is_none_or(Caveat::leaves_a_count);
            let so_far = block.count.filter(|_| is_counted);
            block.count = so_far.map(|sum| sum.saturating_add(self.of_site(id)));
        }
        let pieces = pieces.into_iter().map(|((_, _, code, function), blocks)| {
            let mut blocks: Vec<_> = blocks.into_values().collect();
            blocks.dedup_by(|(next, role), (block, _)| {
                *role == SiteRole::MidBlock && next.count == block.count
            });
            Blocks {
                function,
                code,
                blocks: blocks.into_iter().map(|(block, _)| block).collect(),
            }
        });
        pieces.collect()
    }
}

impl Blocks {
    /// By file and line: the count of the block that ran most often, of those with code there.
    pub fn lines<'a>(&self, catalog: &'a Catalog) -> BTreeMap<(&'a str, u32), u64> {
        let starts = self.blocks.iter();
        let starts = starts.map(|block| (block.address, catalog.source_line(block.position)));
        let saved = self
            .code
            .iter()
            .flat_map(|&id| &catalog.code[id].code.lines);
        let changes = saved.map(|(address, at)| (*address, at.file.as_deref().zip(at.line)));
        let mut lines = BTreeMap::new();
        for (address, place) in starts.chain(changes) {
            let begun = self
                .blocks
                .partition_point(|block| block.address <= address);
            let count = self.blocks[..begun].last().and_then(|block| block.count);
            if let (Some((file, line @ 1..)), Some(count)) = (place, count) {
                let most: &mut u64 = lines.entry((file, line)).or_default();
                *most = count.max(*most);
            }
        }
        lines
    }
}
