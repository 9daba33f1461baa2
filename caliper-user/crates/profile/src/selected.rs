//! What the options that narrow a profile came to.

use caliper_model::Handling;

use crate::ids::{CgroupId, Items, ProcessId, ThreadId};
use crate::time_range::TimeRange;

pub struct Selected {
    pub time: TimeRange,
    /// The options that narrow the samples, each as it was typed.
    pub typed: Vec<String>,
    /// Whether there is a `--where` or a `--thread-include`.
    pub by_sample: bool,
    pub processes: Items<ProcessId, Handling>,
    /// Covers the thread's process too.
    pub threads: Items<ThreadId, bool>,
    pub cgroups: Items<CgroupId, bool>,
    pub unknown_cgroup: bool,
}

impl Selected {
    /// Whether it takes processes whole or not at all, which is all that their counters allow.
    pub fn keeps_whole_processes(&self) -> bool {
        !self.by_sample && self.time.is_unbounded()
    }

    pub fn matches_cgroup(&self, cgroup: Option<CgroupId>) -> bool {
        cgroup.map_or(self.unknown_cgroup, |id| self.cgroups[id])
    }
}
