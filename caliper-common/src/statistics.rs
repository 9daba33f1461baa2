//! The kernel's statistics of what became of every period of an event, and its error counters.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum Outcome {
    /// Written to the ring buffer.
    Sent,
    Lost,
    Missed,
    Idle,
    Filtered,
    Outside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct OutcomeCount {
    pub samples: u64,
    pub weight: u64,
}

/// The statistics of one sampler on one CPU.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SampleStatistics {
    /// The kernel's ID of the event: another one counts from zero again.
    event_id: u64,
    period: u64,
    /// How much of the event's count is in the outcomes.
    accounted: u64,
    /// How many times the program has run.
    pub runs: u64,
    /// By [`Outcome`].
    pub outcomes: [OutcomeCount; 6],
}

/// What one run of the program stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    pub weight: u64,
    /// Whole periods since the last run for which there was none.
    pub skipped: OutcomeCount,
}

/// How long a clock event has run. Its count stands still while the kernel throttles it, and its
/// running time may stand still until a cgroup's first switch on that CPU.
#[inline(always)]
pub fn clock_time(count: u64, running_ns: u64) -> u64 {
    count.max(running_ns)
}

impl SampleStatistics {
    /// Compares the event's own `count` with the weights handed out so far.
    #[inline(always)]
    pub fn settle(&mut self, event_id: u64, count: u64, period: u64) -> Due {
        let period = period.max(1);
        if self.event_id != event_id {
            self.event_id = event_id;
            self.period = period;
            self.accounted = 0;
        }
        let pending = count.saturating_sub(self.accounted);
        // Setting a period restarts the countdown, so the next sample also stands for the part of
        // the old period that had passed.
        let weight = if period == self.period {
            period
        } else {
            pending.max(1).min(period + self.period)
        };
        let samples = pending.saturating_sub(weight) / period;
        let skipped = OutcomeCount {
            samples,
            weight: samples * period,
        };
        self.period = period;
        self.accounted += weight + skipped.weight;
        self.runs += 1;
        Due { weight, skipped }
    }

    /// For a sampler that is no perf event, and so skips nothing.
    #[inline(always)]
    pub fn count(&mut self, outcome: Outcome, weight: u64) {
        let own = &mut self.outcomes[outcome as usize];
        own.samples += 1;
        own.weight += weight;
    }

    /// Counts a run. Skipped periods are taken to be of the same task as the run that ends them.
    #[inline(always)]
    pub fn count_run(&mut self, outcome: Outcome, due: Due) {
        self.count(outcome, due.weight);
        let skipped = &mut self.outcomes[match outcome {
            Outcome::Sent | Outcome::Lost => Outcome::Missed,
            other => other,
        } as usize];
        skipped.samples += due.skipped.samples;
        skipped.weight += due.skipped.weight;
    }
}

/// Indexes of the counters of errors outside sampling.
pub mod error_counter {
    /// A process or cgroup record did not fit in the ring buffer.
    pub const LOST_RECORD: u32 = 0;
    /// A new member of the tree did not fit in the map of members.
    pub const UNTRACKED_PROCESS: u32 = 1;
    /// What a thread had counted found no room, in the map or in the ring buffer.
    pub const LOST_COUNTS: u32 = 2;
    /// The first hit for a hit counter found no room, in the map or in the ring buffer.
    pub const LOST_HIT: u32 = 3;
    /// A process that is not measured ran into a probe.
    pub const FOREIGN_HIT: u32 = 4;
    /// A counted thread came or went, and the kernel ran no program.
    pub const UNSEEN_SWITCH: u32 = 5;
    /// A waiting thread was woken, and the kernel ran no program.
    pub const UNSEEN_WAKE_UP: u32 = 6;
    pub const COUNT: u32 = 7;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_timer_counts_the_periods_that_it_skipped() {
        let mut statistics = SampleStatistics::default();
        assert_eq!(statistics.settle(1, 1010, 1000).skipped.samples, 0);
        assert_eq!(statistics.settle(1, 4700, 1000).skipped.samples, 2);
        assert_eq!(statistics.settle(1, 5010, 1000).skipped.samples, 0);
    }

    #[test]
    fn a_new_period_carries_the_unfinished_part_of_the_old_one() {
        let mut statistics = SampleStatistics::default();
        statistics.settle(1, 1000, 1000);
        let due = statistics.settle(1, 2300, 900);
        assert_eq!((due.weight, due.skipped.samples), (1300, 0));
        assert_eq!(statistics.settle(1, 3200, 900).weight, 900);
    }

    #[test]
    fn a_reopened_event_counts_from_zero() {
        let mut statistics = SampleStatistics::default();
        statistics.settle(1, 9000, 1000);
        assert_eq!(statistics.settle(2, 3000, 1000).skipped.samples, 2);
    }
}
