//! Keeps the user stack of a wait until it ends: only as the thread leaves its CPU can that be read.

use caliper_model::ProcessId;
use rustc_hash::FxHashMap;

use super::threads::MAX_THREADS;
use crate::stack::Unwound;

/// By image and thread ID, each with the time that it began.
#[derive(Default)]
pub struct WaitRecorder(FxHashMap<ProcessId, FxHashMap<u32, (u64, Unwound)>>);

impl WaitRecorder {
    pub fn begin(&mut self, process: ProcessId, tid: u32, time_ns: u64, stack: Unwound) {
        let threads = self.0.entry(process).or_default();
        if threads.len() >= MAX_THREADS {
            threads.clear();
        }
        threads.insert(tid, (time_ns, stack));
    }

    pub fn stack(&self, process: ProcessId, tid: u32, time_ns: u64) -> Unwound {
        match self.0.get(&process).and_then(|threads| threads.get(&tid)) {
            Some((began_ns, stack)) if *began_ns == time_ns => stack.clone(),
            _ => Unwound::MISSING,
        }
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.0.remove(&process);
    }
}
