//! Exact counts for a host or a cgroup. Each CPU's counters are read at each context switch, and what
//! they have counted since the last one belongs to the thread that leaves.

use caliper_common::detail::Count;
use caliper_model::Note;
use caliper_sys::cpus;
use rustc_hash::FxHashMap;

use crate::event::{Kind, ThreadEvent, combine};
use crate::files::Thread;
use crate::source::perf_records::{RawSample, Tasks};

#[derive(Default)]
pub struct Switches {
    /// By CPU: the counts at its last switch, by counter.
    last: FxHashMap<u32, Vec<Count>>,
    sums: FxHashMap<Thread, Vec<Count>>,
    lost: u64,
}

/// Has each CPU switch threads once, so that one that never leaves its CPU is counted too.
pub fn visit_each_cpu(online: &[u32]) {
    let visit = || {
        caliper_sys::priority::set_realtime_priority();
        // A CPU that is closed to Caliper is left to switch by itself.
        online.iter().for_each(|&cpu| drop(cpus::move_to(cpu)));
    };
    std::thread::scope(|scope| drop(std::thread::Builder::new().spawn_scoped(scope, visit)));
}

impl Switches {
    pub fn add(&mut self, switch: &RawSample, is_measured: bool) {
        // The first of the group counts the switches.
        let now = Vec::from_iter(switch.counts.iter().skip(1).map(|(_, count)| *count));
        let before = self.last.insert(switch.cpu, now.clone());
        let Some(before) = before.filter(|_| is_measured) else {
            return;
        };
        let sums = self.sums.entry(switch.thread).or_default();
        sums.resize(now.len(), Count::default());
        for (sum, (now, before)) in sums.iter_mut().zip(now.iter().zip(before)) {
            let since = combine(*now, before, u64::saturating_sub);
            *sum = combine(*sum, since, u64::saturating_add);
        }
    }

    /// After a gap, nobody can tell whose the counts since the last switch are.
    pub fn skip(&mut self, lost: u64) {
        self.lost += lost;
        self.last.clear();
    }

    pub fn flush(&mut self, time_ns: u64, tasks: &mut Tasks) {
        for (thread, counts) in self.sums.drain() {
            if let Some(task) = tasks.task(thread) {
                tasks.emit(time_ns, Kind::Thread(task, ThreadEvent::Counts(counts)));
            }
        }
    }

    pub fn note(&self) -> Option<Note> {
        let message = format!(
            "the counts are too low: the records of {} context switches found no room; raise `ulimit -l`",
            self.lost
        );
        (self.lost > 0).then(|| Note::warning("counts_lost", message))
    }
}
