//! The sampled memory that one process holds.

use std::collections::BTreeMap;

use caliper_common::heap::BlockKey;
use caliper_model::Sample;
use rustc_hash::FxHashMap;

/// `mmap` and `munmap` round up to a page, and no page is smaller.
const PAGE_BYTES: u64 = 4096;

/// A sampled call that has yet to return.
#[derive(Clone, Copy)]
pub struct Request {
    pub time_ns: u64,
    pub row: Sample,
    pub is_mapping: bool,
}

impl Request {
    /// For one that was never seen to return. C++'s `new` throws instead, when it is asked for too much.
    pub fn has_surely_failed(&self) -> bool {
        self.row.weight >= 1 << 40
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    pub key: BlockKey,
    pub bytes: u64,
    /// Of its sample.
    pub time_ns: u64,
    pub row: Sample,
}

#[derive(Default)]
pub struct ProcessHeap {
    /// By thread ID.
    pub requests: FxHashMap<u32, Request>,
    /// Both by address.
    blocks: FxHashMap<u64, Block>,
    mappings: BTreeMap<u64, Block>,
    /// By a runtime's ID of a stack: each time that its live samples grew, and by how many.
    reported: FxHashMap<u64, Vec<(Sample, u64)>>,
    live_bytes: u64,
    peak_bytes: u64,
    pub resident: u64,
    pub resident_before: u64,
}

impl ProcessHeap {
    pub fn take_request(&mut self, tid: u32, time_ns: u64) -> Option<Request> {
        let is_meant = self.requests.get(&tid)?.time_ns == time_ns;
        is_meant.then(|| self.requests.remove(&tid))?
    }

    fn grow(&mut self, bytes: u64) {
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }

    fn shrink(&mut self, bytes: u64) {
        self.live_bytes = self.live_bytes.saturating_sub(bytes);
    }

    pub fn place(&mut self, is_mapping: bool, block: Block) {
        let address = block.key.address;
        if is_mapping {
            self.unmap(address, block.bytes);
            self.mappings.insert(address, block);
        } else {
            self.free(address);
            self.blocks.insert(address, block);
        }
        self.grow(block.row.weight);
    }

    pub fn free(&mut self, address: u64) {
        if let Some(block) = self.blocks.remove(&address) {
            self.shrink(block.row.weight);
        }
    }

    /// What is left of a mapping keeps its share of the weight.
    pub fn unmap(&mut self, start: u64, bytes: u64) {
        let end =
            start.saturating_add(bytes.saturating_add(PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
        let earlier = self.mappings.range(..end).rev();
        let overlapping = earlier.take_while(|(address, block)| *address + block.bytes > start);
        for address in Vec::from_iter(overlapping.map(|(address, _)| *address)) {
            let Some(whole) = self.mappings.remove(&address) else {
                continue;
            };
            self.shrink(whole.row.weight);
            for rest in [address..start, end..address + whole.bytes] {
                if !rest.is_empty() {
                    let mut part = Block {
                        bytes: rest.end - rest.start,
                        ..whole
                    };
                    let weight = u128::from(whole.row.weight) * u128::from(part.bytes);
                    part.row.weight = (weight / u128::from(whole.bytes)) as u64;
                    self.grow(part.row.weight);
                    self.mappings.insert(rest.start, part);
                }
            }
        }
    }

    /// A runtime does not say which of a stack's objects are gone. Taking the latest leaves the times
    /// at which the stack grew for good.
    pub fn report(&mut self, stack: u64, live: u64, row: Sample) {
        let mut growths = self.reported.remove(&stack).unwrap_or_default();
        let mut known: u64 = growths.iter().map(|growth| growth.1).sum();
        while known > live
            && let Some((row, samples)) = growths.pop()
        {
            let gone = samples.min(known - live);
            known -= gone;
            self.shrink(row.weight * gone);
            growths.extend((gone < samples).then_some((row, samples - gone)));
        }
        self.grow(row.weight * (live - known));
        growths.extend((live > known).then_some((row, live - known)));
        self.reported.insert(stack, growths);
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }

    pub fn mappings(&self) -> impl Iterator<Item = Sample> {
        self.mappings.values().map(|block| block.row)
    }

    /// Each row with the number of samples like it.
    pub fn reported(&self) -> impl Iterator<Item = (Sample, u64)> {
        self.reported.values().flatten().copied()
    }
}
