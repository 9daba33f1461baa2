//! Finds the processes that have ended with no event to say so.

use caliper_model::ProcessId;

use super::images::Images;
use super::procfs::Procfs;

/// How often they are checked, unless events were lost.
const INTERVAL_NS: u64 = 30_000_000_000;

pub struct LivenessCheck {
    due_ns: u64,
    /// What the last check missed, and when it was made.
    missing: Option<(Vec<ProcessId>, u64)>,
}

impl LivenessCheck {
    pub fn new(now_ns: u64) -> Self {
        Self {
            due_ns: now_ns + INTERVAL_NS,
            missing: None,
        }
    }

    pub fn hasten(&mut self, now_ns: u64) {
        self.due_ns = self.due_ns.min(now_ns);
    }

    /// Gives what a check missed, and its time, once the events have passed that time: an exit that
    /// has not been reported by then never will be.
    pub fn poll(
        &mut self,
        time_ns: u64,
        images: &Images,
        procfs: &dyn Procfs,
    ) -> Option<(Vec<ProcessId>, u64)> {
        let settled = self
            .missing
            .take_if(|(_, checked_ns)| *checked_ns < time_ns);
        if self.missing.is_none() && self.due_ns <= time_ns {
            let gone = images
                .live()
                .filter(|image| procfs.cpu_ns(image.row().pid).is_none());
            self.missing = Some((gone.map(|image| image.id()).collect(), procfs.now_ns()));
            self.due_ns = time_ns + INTERVAL_NS;
        }
        settled
    }
}
