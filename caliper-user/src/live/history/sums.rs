//! Samples summed by their context: for each of the last seconds, and since the start.

use std::collections::VecDeque;
use std::sync::Arc;

use caliper_model::{CgroupId, Micros, ProcessId, StackId, Tally};
use rustc_hash::FxHashMap;

/// The recent window has up to this many slices, and spans this many seconds.
pub const RECENT: usize = 10;
/// The most sums since the start. The lightest lose their detail to make room.
pub const MOST_CELLS: usize = 1 << 16;

/// An ID is `None` if it is not known, or no longer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub event: u8,
    pub cgroup: Option<CgroupId>,
    pub process: Option<ProcessId>,
    pub stack: Option<StackId>,
    pub is_running: bool,
}

pub type Cells = FxHashMap<Context, Tally>;

/// The samples between two moments, which count from the start of the run.
pub struct Slice {
    pub start: Micros,
    pub end: Micros,
    pub cells: Cells,
}

#[derive(Clone, Default)]
pub struct Sums {
    /// Oldest first.
    pub recent: VecDeque<Arc<Slice>>,
    pub whole: Cells,
}

impl Sums {
    pub fn end(&self) -> Micros {
        self.recent.back().map_or(0, |slice| slice.end)
    }

    /// Adds the samples from the last slice's end to this one.
    pub fn push(&mut self, cells: Cells, end: Micros) {
        for (context, tally) in &cells {
            *self.whole.entry(*context).or_default() += *tally;
        }
        let start = self.end();
        self.recent.push_back(Arc::new(Slice { start, end, cells }));
        let oldest = end - RECENT as Micros * 1_000_000;
        while self.recent.len() > RECENT || self.recent[0].end <= oldest {
            self.recent.pop_front();
        }
        if self.whole.len() > MOST_CELLS {
            self.coarsen();
        }
    }

    /// The lighter cells give up their stacks, and if that is not enough their processes and cgroups.
    fn coarsen(&mut self) {
        let steps: [fn(&mut Context); 3] = [
            |context| context.stack = None,
            |context| (context.stack, context.process) = (None, None),
            |context| (context.stack, context.process, context.cgroup) = (None, None, None),
        ];
        for step in steps {
            if self.whole.len() <= MOST_CELLS * 3 / 4 {
                break;
            }
            let mut cells = Vec::from_iter(self.whole.drain());
            let light = cells.len() - MOST_CELLS / 2;
            cells.select_nth_unstable_by_key(light, |(_, tally)| tally.weight);
            cells[..light]
                .iter_mut()
                .for_each(|(context, _)| step(context));
            for (context, tally) in cells {
                *self.whole.entry(context).or_default() += tally;
            }
        }
    }

    pub fn contexts(&self) -> impl Iterator<Item = &Context> {
        let recent = self.recent.iter().flat_map(|slice| slice.cells.keys());
        recent.chain(self.whole.keys())
    }
}
