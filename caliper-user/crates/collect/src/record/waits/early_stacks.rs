//! Keeps the user stack of a wait until it ends, where the kernel has read that as the thread left its CPU.

use caliper_model::ProcessId;
use lru::LruCache;

use crate::stack::Unwound;

pub struct EarlyStacks {
    /// By image and thread ID, each with the time that it began.
    stacks: LruCache<(ProcessId, u32), (u64, Unwound)>,
    bytes: usize,
    most_bytes: usize,
}

fn memory(stack: &Unwound) -> usize {
    128 + stack.memory()
}

impl EarlyStacks {
    pub fn new(most_bytes: usize) -> Self {
        Self {
            stacks: LruCache::unbounded(),
            bytes: 0,
            most_bytes,
        }
    }

    /// The stacks of the waits that began longest ago make room, and count as cut short if those end.
    pub fn begin(&mut self, process: ProcessId, tid: u32, time_ns: u64, stack: Unwound) {
        self.bytes += memory(&stack);
        let earlier = self.stacks.put((process, tid), (time_ns, stack));
        self.bytes -= earlier.map_or(0, |(_, stack)| memory(&stack));
        while self.bytes > self.most_bytes
            && let Some((_, (_, oldest))) = self.stacks.pop_lru()
        {
            self.bytes -= memory(&oldest);
        }
    }

    pub fn stack(&mut self, process: ProcessId, tid: u32, time_ns: u64) -> Unwound {
        match self.stacks.get(&(process, tid)) {
            Some((began_ns, stack)) if *began_ns == time_ns => stack.clone(),
            _ => Unwound::MISSING,
        }
    }
}
