//! Turns sampled allocations into rows of `allocated`, and those that are never freed into rows of `live`.

mod process;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::VecDeque;

use caliper_common::heap::{BlockChange, BlockKey, MAX_BLOCKS, SAMPLER, change};
use caliper_model::{Note, Process, ProcessId, Resident, Sample};
use rustc_hash::FxHashMap;

use self::process::{Block, ProcessHeap, Request};
use crate::batch::Batch;
use crate::event::ReportedStack;

/// The processes whose resident memory is kept with the run.
const MOST_RESIDENTS: usize = 5;
/// A runtime's samples of one stack get a row each, or so many rows between them.
const MOST_ROWS: u64 = 1024;

/// The source's own record of the sampled blocks that have not been freed.
pub trait Blocks {
    /// Forgets a block, if that of the sample at this time is still there. Gives whether it was.
    fn release(&mut self, block: BlockKey, sample_ns: u64) -> bool;

    /// Whether the end of a mapping may have gone untold.
    fn has_lost_unmaps(&self) -> bool;
}

#[derive(Default)]
pub struct HeapRecorder {
    heaps: FxHashMap<ProcessId, ProcessHeap>,
    /// If there is a budget, the rows that wait for their scale, each with its time.
    unscaled: Option<VecDeque<(u64, Sample)>>,
    has_gap: bool,
    has_lost_events: bool,
    /// The bytes of which it is not known whether they were freed.
    doubtful: u64,
    residents: Vec<Resident>,
    new_rows: Vec<Sample>,
}

impl HeapRecorder {
    pub fn new(has_budget: bool) -> Self {
        Self {
            unscaled: has_budget.then(VecDeque::new),
            ..Self::default()
        }
    }

    /// The row waits for the call to return, as the request may fail.
    pub fn begin(
        &mut self,
        process: ProcessId,
        tid: u32,
        time_ns: u64,
        row: Sample,
        is_mapping: bool,
    ) {
        let request = Request {
            time_ns,
            row,
            is_mapping,
        };
        let heap = self.heaps.entry(process).or_default();
        if let Some(unfinished) = heap.requests.insert(tid, request)
            && !unfinished.has_surely_failed()
        {
            self.keep_untracked(unfinished);
        }
    }

    /// `process` is `None` if it is not measured.
    pub fn apply(&mut self, process: Option<ProcessId>, of: &BlockChange, blocks: &mut dyn Blocks) {
        let mut heap = process.and_then(|process| self.heaps.get_mut(&process));
        let request = heap
            .as_mut()
            .and_then(|heap| heap.take_request(of.tid, of.sample_ns));
        match (of.change, heap, request) {
            (change::FREED, Some(heap), _) => heap.free(of.block.address),
            (change::UNMAPPED, Some(heap), _) => heap.unmap(of.block.address, of.bytes),
            (change::PLACED, Some(heap), Some(request)) => {
                let Request {
                    time_ns,
                    row,
                    is_mapping,
                } = request;
                heap.place(
                    is_mapping,
                    Block {
                        key: of.block,
                        bytes: of.bytes,
                        time_ns,
                        row,
                    },
                );
                self.keep(time_ns, row);
            }
            // Its sample was lost or rejected.
            (change::PLACED, ..) => _ = blocks.release(of.block, of.sample_ns),
            (change::UNTRACKED, _, Some(request)) => self.keep_untracked(request),
            _ => {}
        }
    }

    fn keep(&mut self, time_ns: u64, row: Sample) {
        match &mut self.unscaled {
            Some(rows) => rows.push_back((time_ns, row)),
            None => self.new_rows.push(row),
        }
    }

    fn keep_untracked(&mut self, request: Request) {
        self.doubtful += request.row.weight;
        self.keep(request.time_ns, request.row);
    }

    pub fn scale(&mut self, until_ns: u64, scale: f64) {
        let Some(rows) = &mut self.unscaled else {
            return;
        };
        while let Some((_, row)) = rows.pop_front_if(|(time_ns, _)| *time_ns <= until_ns) {
            let weight = (row.weight as f64 * scale).round() as u64;
            self.new_rows.push(Sample { weight, ..row });
        }
    }

    /// The probes have been out, so any block may have been freed.
    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    pub fn note_lost_events(&mut self) {
        self.has_lost_events = true;
    }

    pub fn note_resident(&mut self, process: ProcessId, bytes: u64, is_first: bool) {
        let heap = self.heaps.entry(process).or_default();
        heap.resident = bytes;
        if is_first {
            heap.resident_before = bytes;
        }
    }

    /// `row` is one of the stack's samples. A runtime's own are never scaled.
    pub fn report(&mut self, process: ProcessId, stack: &ReportedStack, row: Sample) {
        self.new_rows.extend(repeated(row, stack.allocated));
        let heap = self.heaps.entry(process).or_default();
        heap.report(stack.id, stack.live, row);
    }

    pub fn processes(&self) -> Vec<ProcessId> {
        self.heaps.keys().copied().collect()
    }

    /// For an image whose blocks are no leaks: it has been replaced by an exec, or has left the target.
    pub fn forget(&mut self, process: ProcessId, blocks: &mut dyn Blocks) {
        self.close(process, blocks);
    }

    /// At the end of a process, with its peak of resident memory, or at that of the run.
    pub fn finish(&mut self, process: &Process, peak: Option<u64>, blocks: &mut dyn Blocks) {
        let (heap, live) = self.close(process.id, blocks);
        self.residents.push(Resident {
            pid: process.pid,
            name: process.name.clone(),
            is_peak: peak.is_some(),
            resident: peak.unwrap_or(heap.resident),
            live: peak.map_or_else(
                || live.iter().map(|row| row.weight).sum(),
                |_| heap.peak_bytes(),
            ),
            before: heap.resident_before,
        });
        self.residents.sort_by_key(|of| Reverse(of.resident));
        self.residents.truncate(MOST_RESIDENTS);
        let event = SAMPLER + 1;
        self.new_rows
            .extend(live.into_iter().map(|row| Sample { event, ..row }));
    }

    /// Gives the rows of the blocks that are certainly live.
    fn close(&mut self, process: ProcessId, blocks: &mut dyn Blocks) -> (ProcessHeap, Vec<Sample>) {
        let mut heap = self.heaps.remove(&process).unwrap_or_default();
        for (_, request) in heap
            .requests
            .drain()
            .filter(|(_, request)| !request.has_surely_failed())
        {
            self.keep(request.time_ns, request.row);
        }
        let held = heap
            .blocks()
            .filter(|block| blocks.release(block.key, block.time_ns));
        let mut live = Vec::from_iter(held.map(|block| block.row));
        if self.has_lost_events || blocks.has_lost_unmaps() {
            self.doubtful += heap.mappings().map(|row| row.weight).sum::<u64>();
        } else {
            live.extend(heap.mappings());
        }
        live.extend(
            heap.reported()
                .flat_map(|(row, samples)| repeated(row, samples)),
        );
        live.retain(|_| !self.has_gap);
        live.sort_by_key(|row| row.time);
        (heap, live)
    }

    pub fn take_rows(&mut self) -> Vec<Sample> {
        std::mem::take(&mut self.new_rows)
    }

    /// The batch must have the source's summary already.
    pub fn fill(&self, batch: &mut Batch) {
        if let Some(summary) = &mut batch.heap {
            summary.residents.clone_from(&self.residents);
        }
        if self.doubtful > 0 && !self.has_gap {
            let message = format!(
                "`live` leaves out allocations of which it is not known whether they were freed: their \
                 calls were not seen to return, records were lost, or more than {MAX_BLOCKS} sampled \
                 blocks were held at once (bytes: {})",
                self.doubtful
            );
            batch.notes.push(Note::warning("blocks_untracked", message));
        }
    }
}

/// Rows that stand for so many samples like this one.
fn repeated(row: Sample, samples: u64) -> impl Iterator<Item = Sample> {
    let rows = samples.min(MOST_ROWS);
    (0..rows).map(move |index| Sample {
        weight: row.weight * ((samples + index) / rows),
        ..row
    })
}
