//! The processes that an interval's samples may be of, and which of them it has a row for.

use caliper_database::store::rows::Image;
use caliper_model::{CgroupId, Process, ProcessId};
use rustc_hash::FxHashMap;

struct Known {
    /// Unlike the collector's IDs, these hold in the whole store.
    key: i64,
    parent: Option<i64>,
    process: Process,
    /// The CPU time that earlier rows have accounted for.
    stored_cpu_ns: u64,
    /// The collector has sent its row during this interval, as it does for all that it still has.
    is_current: bool,
    needs_row: bool,
}

pub struct Processes {
    known: FxHashMap<ProcessId, Known>,
    last_key: i64,
}

impl Processes {
    pub fn new() -> Self {
        Self {
            known: FxHashMap::default(),
            // Among 2^62 numbers, no two agents' stretches will meet.
            last_key: rand::random_range(0..1 << 62),
        }
    }

    pub fn update(&mut self, process: Process) {
        if let Some(known) = self.known.get_mut(&process.id) {
            known.needs_row |= known.process != process;
            (known.process, known.is_current) = (process, true);
            return;
        }
        self.last_key += 1;
        let known = Known {
            key: self.last_key,
            parent: None,
            stored_cpu_ns: 0,
            is_current: true,
            needs_row: true,
            process,
        };
        self.known.insert(known.process.id, known);
    }

    /// A process that has a sample, with its key.
    pub fn sampled(&mut self, id: ProcessId) -> Option<(i64, &Process)> {
        let known = self.known.get_mut(&id)?;
        known.needs_row = true;
        Some((known.key, &known.process))
    }

    /// The rows of those that began, ran or ended. It forgets those that the collector has.
    pub fn end_interval(&mut self) -> Vec<Image> {
        let needed = self.known.iter().filter(|(_, known)| known.needs_row);
        let parent = |known: &Known| Some(self.known.get(&known.process.parent?)?.key);
        let needed: Vec<_> = needed.map(|(id, known)| (*id, parent(known))).collect();
        let mut images = Vec::new();
        for (id, parent) in needed {
            let Some(known) = self.known.get_mut(&id) else {
                continue;
            };
            let mut process = known.process.clone();
            process.cpu_ns = (process.cpu_ns).map(|ns| ns.saturating_sub(known.stored_cpu_ns));
            known.stored_cpu_ns += process.cpu_ns.unwrap_or(0);
            (known.parent, known.needs_row) = (known.parent.or(parent), false);
            images.push(Image {
                id: known.key,
                parent: known.parent,
                process,
            });
        }
        (self.known).retain(|_, known| std::mem::take(&mut known.is_current));
        self.known.shrink_to(2 * self.known.len());
        images.sort_unstable_by_key(|image| image.id);
        images
    }

    pub fn cgroups(&self) -> impl Iterator<Item = CgroupId> {
        self.known.values().filter_map(|it| it.process.cgroup)
    }
}
