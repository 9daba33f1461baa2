//! Gives each thread a row for each name that it has, unless the filter rejects that name.

use caliper_model::{ProcessId, Thread, ThreadId};
use caliper_plan::ThreadFilter;
use rustc_hash::FxHashMap;

use crate::event::Task;

/// The most threads remembered for one image.
pub const MAX_THREADS: usize = 1 << 15;

/// By thread ID and name.
type Threads = FxHashMap<(u32, [u8; 16]), Option<ThreadId>>;

#[derive(Default)]
pub struct ThreadRecorder {
    by_image: FxHashMap<ProcessId, Threads>,
    last_id: ThreadId,
    new_rows: Vec<Thread>,
}

impl ThreadRecorder {
    /// `None` if the filter rejects it.
    pub fn identify(
        &mut self,
        process: ProcessId,
        task: &Task,
        filter: &ThreadFilter,
    ) -> Option<ThreadId> {
        let threads = self.by_image.entry(process).or_default();
        if threads.len() >= MAX_THREADS {
            threads.clear();
        }
        // A thread gives up its ID just before its last instructions.
        let tid = if task.tid == 0 {
            task.key.pid
        } else {
            task.tid
        };
        *threads.entry((tid, task.name)).or_insert_with(|| {
            let name = Some(task.name()).filter(|name| filter.matches(name))?;
            self.last_id += 1;
            let id = self.last_id;
            self.new_rows.push(Thread {
                id,
                process,
                tid,
                name,
            });
            Some(id)
        })
    }

    pub fn has_seen(&self, process: ProcessId) -> bool {
        self.by_image.contains_key(&process)
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.by_image.remove(&process);
    }

    pub fn take_rows(&mut self) -> Vec<Thread> {
        std::mem::take(&mut self.new_rows)
    }
}
