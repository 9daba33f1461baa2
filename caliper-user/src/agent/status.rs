//! How the agent is doing, for its threads to tell the [`server`](super::server).

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use caliper_base::threads::lock;
use caliper_model::RunEvent;

#[derive(Default)]
pub struct Status(Mutex<Figures>);

/// Counts are since the agent started.
#[derive(Clone)]
pub struct Figures {
    /// When the collector was last heard from.
    pub heard: Instant,
    pub events: Vec<RunEvent>,
    pub whole_stacks: u64,
    /// Intervals that reached the store, and their bytes.
    pub stored: u64,
    pub stored_bytes: u64,
    pub dropped: u64,
    /// Intervals that wait in memory.
    pub held: usize,
    /// Those that wait on the disk, and their bytes.
    pub backlog: (usize, u64),
    pub write: Step,
    pub delivery: Step,
    pub retention: Step,
    pub slowdown: u32,
    pub evictions: u64,
}

/// Something that is tried again and again.
#[derive(Clone, Default)]
pub struct Step {
    pub failures: u64,
    /// Why the last try failed, if it did.
    pub error: Option<String>,
}

impl Step {
    pub fn note<T>(&mut self, outcome: &Result<T>) {
        self.error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        self.failures += u64::from(outcome.is_err());
    }
}

impl Default for Figures {
    fn default() -> Self {
        Self {
            heard: Instant::now(),
            events: Vec::new(),
            whole_stacks: 0,
            stored: 0,
            stored_bytes: 0,
            dropped: 0,
            held: 0,
            backlog: (0, 0),
            write: Step::default(),
            delivery: Step::default(),
            retention: Step::default(),
            slowdown: 1,
            evictions: 0,
        }
    }
}

impl Figures {
    pub fn steps(&self) -> [(&str, &Step); 3] {
        [
            ("write", &self.write),
            ("delivery", &self.delivery),
            ("retention", &self.retention),
        ]
    }
}

impl Status {
    pub fn update<T>(&self, change: impl FnOnce(&mut Figures) -> T) -> T {
        change(&mut lock(&self.0))
    }

    /// Takes in a batch.
    pub fn count(&self, totals: &[RunEvent], more_whole_stacks: u64) {
        self.update(|figures| {
            figures.heard = Instant::now();
            figures.events = totals.to_vec();
            figures.whole_stacks += more_whole_stacks;
        });
    }
}
