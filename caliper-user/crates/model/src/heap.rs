//! What a heap profile knows besides its samples.

use serde::{Deserialize, Serialize};

/// The names of its events. The first two are in bytes.
pub const ALLOCATED: &str = "allocated";
pub const LIVE: &str = "live";
pub const PAGE_FAULTS: &str = "page-faults";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunHeap {
    /// The requests that the probes saw.
    pub calls: u64,
    /// The time that the probes took from the target, by the measured cost of a hit.
    pub probe_ns: u64,
    /// The time for which new processes were held until they had their probes.
    pub held_ns: u64,
    /// What [`Self::probe_ns`] added to the target's time, and the most that it was to add. 1 is as much again.
    pub slowdown: f64,
    pub max_slowdown: Option<f64>,
    /// If the probes cost too much: the share of the target's work for which they were in place.
    pub measured_share: Option<f64>,
    pub page_bytes: u64,
    /// The processes with the most resident memory, largest first.
    pub residents: Vec<Resident>,
}

impl RunHeap {
    /// That takes every `free`.
    pub fn knows_live(&self) -> bool {
        self.measured_share.is_none()
    }
}

/// A process's resident memory beside its live blocks, in bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resident {
    pub pid: u32,
    pub name: String,
    /// Both figures are peaks, as they are for a process that has ended. Otherwise they are as of
    /// the end of the run.
    pub is_peak: bool,
    pub resident: u64,
    pub live: u64,
    /// What was resident when the run began.
    pub before: u64,
}

impl Resident {
    pub fn growth(&self) -> u64 {
        self.resident.saturating_sub(self.before)
    }

    /// Whether it grew by much, and by far more than its live blocks.
    pub fn is_mostly_unexplained(&self) -> bool {
        const MUCH_BYTES: u64 = 50_000_000;
        self.growth() >= MUCH_BYTES && self.live < self.growth() / 2
    }
}
