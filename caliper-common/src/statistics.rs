//! The kernel's statistics of what became of every period of an event, and its error counters.

use bytemuck::{Pod, Zeroable};

/// A throttled event goes on at the kernel's next tick.
const LONGEST_TICK_NS: u64 = 10_000_000;
/// No interrupt is handled faster.
const LEAST_GAP_NS: u64 = 1000;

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
    /// How many times the kernel has throttled the event, and what it would have counted meanwhile.
    pub throttles: u64,
    pub unseen: u64,
    /// The event's running time at the last run, and how long before that the run before was.
    running_ns: u64,
    gap_ns: u64,
    was_throttled: u64,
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

    /// Call it after [`Self::settle`]. `is_throttled` says that the event now stands still until the
    /// kernel's next tick. Gives the periods that the last such pause cost, at the pace before it.
    #[inline(always)]
    pub fn note_throttling(
        &mut self,
        running_ns: u64,
        is_throttled: bool,
        is_clock: bool,
    ) -> OutcomeCount {
        let gap_ns = running_ns.saturating_sub(self.running_ns);
        // A clock's count goes on, so what it skips is known.
        let pause_ns = if self.was_throttled != 0 && !is_clock {
            gap_ns.min(LONGEST_TICK_NS)
        } else {
            0
        };
        let samples = (pause_ns / self.gap_ns.max(LEAST_GAP_NS)).saturating_sub(1);
        let weight = samples * self.period;
        if self.was_throttled == 0 {
            self.gap_ns = gap_ns;
        }
        self.running_ns = running_ns;
        self.was_throttled = is_throttled.into();
        self.throttles += self.was_throttled;
        self.unseen += weight;
        OutcomeCount { samples, weight }
    }

    /// The samples of the target.
    pub fn samples_taken(&self) -> u64 {
        self.outcomes[Outcome::Sent as usize].samples
            + self.outcomes[Outcome::Lost as usize].samples
    }

    /// For a sampler that is no perf event, and so skips nothing.
    #[inline(always)]
    pub fn count(&mut self, outcome: Outcome, weight: u64) {
        self.count_many(outcome, 1, weight);
    }

    #[inline(always)]
    pub fn count_many(&mut self, outcome: Outcome, samples: u64, weight: u64) {
        let own = &mut self.outcomes[outcome as usize];
        own.samples += samples;
        own.weight += weight;
    }

    /// Counts a run. Skipped periods are taken to be of the same task as the run that ends them.
    #[inline(always)]
    pub fn count_run(&mut self, outcome: Outcome, due: Due) {
        self.count(outcome, due.weight);
        let of_skipped = match outcome {
            Outcome::Sent | Outcome::Lost => Outcome::Missed,
            other => other,
        };
        self.count_many(of_skipped, due.skipped.samples, due.skipped.weight);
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
    /// A wait for a CPU found no room in a map, or a run queue was too long to walk.
    pub const LOST_DELAY: u32 = 7;
    /// The stack of a slow call found no room.
    pub const LOST_SLOW_CALL: u32 = 8;
    /// A 32-bit program made a system call, whose number means something else.
    pub const FOREIGN_SYSTEM_CALL: u32 = 9;
    pub const COUNT: u32 = 10;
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
    fn a_throttled_counter_misses_what_it_would_have_counted_at_its_last_pace() {
        let mut statistics = SampleStatistics::default();
        let runs = [
            (10_000, false),
            (20_000, true),
            (1_020_000, false),
            (1_030_000, false),
        ];
        let missed = (1..).zip(runs).map(|(run, (running_ns, is_throttled))| {
            assert_eq!(statistics.settle(1, run * 500, 500).skipped.samples, 0);
            statistics
                .note_throttling(running_ns, is_throttled, false)
                .samples
        });
        assert!(missed.eq([0, 0, 99, 0]));
        assert_eq!((statistics.throttles, statistics.unseen), (1, 99 * 500));
    }

    #[test]
    fn a_reopened_event_counts_from_zero() {
        let mut statistics = SampleStatistics::default();
        statistics.settle(1, 9000, 1000);
        assert_eq!(statistics.settle(2, 3000, 1000).skipped.samples, 2);
    }
}
