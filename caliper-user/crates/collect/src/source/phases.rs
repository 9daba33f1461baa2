//! Whose turn it is, in a plan of several phases.

use std::ops::Range;
use std::time::{Duration, Instant};

use caliper_plan::Plan;

pub struct PhaseScheduler {
    /// By phase, the indexes of its samplers.
    phases: Vec<Range<usize>>,
    interval: Duration,
    current: usize,
    since: Instant,
}

impl PhaseScheduler {
    pub fn new(plan: &Plan) -> Self {
        let mut next = 0;
        let phases = plan.phases.iter().map(|phase| {
            next += phase.samplers.len();
            next - phase.samplers.len()..next
        });
        Self {
            phases: phases.collect(),
            interval: plan.switch_interval,
            current: 0,
            since: Instant::now(),
        }
    }

    /// The samplers whose turn it is.
    pub fn samplers(&self) -> Range<usize> {
        self.phases.get(self.current).cloned().unwrap_or_default()
    }

    pub fn time_left(&self) -> Duration {
        match self.phases.len() {
            0 | 1 => Duration::MAX,
            _ => self.interval.saturating_sub(self.since.elapsed()),
        }
    }

    pub fn advance(&mut self) {
        self.current = (self.current + 1) % self.phases.len();
        self.since = Instant::now();
    }
}
