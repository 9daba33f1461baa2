//! What became of each event's count. The kernel says nothing of a period that gave no sample, so the
//! samples are squared with the event's own total, and the rest is explained by the scheduler's account.

use caliper_model::{Note, RunEvent, Tally, Unit};
use caliper_plan::quantity::format_ns;
use caliper_sys::{clock, process, procfs};
use rustc_hash::FxHashSet;

use super::events::SamplerEvents;
use crate::source::statistics::Statistics;

/// With less of the target's time unsampled than one in this many, the note is no warning.
const NOTABLE: u64 = 10;

/// What the reader has seen of one sampler.
#[derive(Clone, Default)]
pub struct Account {
    /// Of the samples that were passed on.
    pub delivered_weight: u64,
    pub lost: Tally,
    pub idle: Tally,
    pub filtered: Tally,
    pub outside: Tally,
    pub throttles: u64,
    /// The most that has been found unaccounted for. An agent's totals must not fall.
    rest: u64,
}

/// What is known when the totals are brought up to date.
pub struct Moment {
    pub count: u64,
    pub cpus: u32,
    /// A ring has overflowed, and the kernel has yet to say by how much.
    pub may_have_lost: bool,
    /// For a tree of processes: the kernel's share of their CPU time.
    pub kernel_share: Option<f64>,
}

impl Account {
    pub fn publish(&mut self, events: &SamplerEvents, moment: &Moment, totals: &mut RunEvent) {
        let (event, period) = (&events.sampler.event, events.period);
        let tallied = [self.lost, self.idle, self.filtered, self.outside]
            .into_iter()
            .sum::<Tally>();
        let mut rest = moment
            .count
            .saturating_sub(self.delivered_weight + tallied.weight);
        if moment.kernel_share.is_none() {
            // Each CPU is somewhere in its next period.
            self.rest = self
                .rest
                .max(rest.saturating_sub(u64::from(moment.cpus) * period));
            rest = self.rest;
        }
        // A clock counts on in the mode that it does not sample.
        let share = match (event.unit, event.user, event.kernel) {
            (Unit::Ns, true, false) => moment.kernel_share.unwrap_or(1.0),
            (Unit::Ns, false, true) => moment.kernel_share.map_or(1.0, |share| 1.0 - share),
            _ => 0.0,
        };
        let excluded = rest.min((moment.count as f64 * share) as u64);
        let periods = |weight| Tally {
            samples: weight / period,
            weight,
        };
        totals.count = moment.count;
        totals.active_ns = events.active_ns();
        totals.cpus = totals.cpus.max(moment.cpus);
        (totals.lost, totals.missed) = (self.lost, Tally::default());
        (totals.idle, totals.outside) = (self.idle, self.outside);
        totals.filtered = [self.filtered, periods(excluded)].into_iter().sum();
        if moment.may_have_lost {
            totals.lost += periods(rest - excluded);
        } else {
            totals.missed = periods(rest - excluded);
        }
    }

    pub fn note_throttling(&self, events: &SamplerEvents, statistics: &Statistics) {
        let message = format!(
            "the kernel throttled {} (times: {}), as it passed kernel.perf_event_max_sample_rate, so \
             its samples are too few; a longer period avoids that",
            events.sampler.event.name, self.throttles
        );
        if self.throttles > 0 {
            statistics.note(Note::warning("throttled", message));
        }
    }
}

/// The scheduler's account of a tree of processes, and how many of those had a sample.
#[derive(Default)]
pub struct TreeAccount {
    /// In user code and in the kernel: at the start, and the most that has been read since.
    before_ns: [u64; 2],
    latest_ns: [u64; 2],
    unsampled: FxHashSet<u32>,
    /// Those that have ended: all of them, and those without a sample.
    ended: (u64, u64),
}

/// A process's figures include its children's once it has waited for them, and so do Caliper's own.
fn cpu_ns(pids: impl Iterator<Item = u32>) -> [u64; 2] {
    let of_processes = pids.filter_map(procfs::progress).map(|of| of.cpu_ticks);
    of_processes.fold(process::children_cpu_ns(), |sum, ticks| {
        [0, 1].map(|mode| sum[mode] + ticks[mode] * clock::TICK_NS)
    })
}

impl TreeAccount {
    pub fn start(pids: impl Iterator<Item = u32>) -> Self {
        Self {
            before_ns: cpu_ns(pids),
            ..Self::default()
        }
    }

    pub fn note_start(&mut self, pid: u32) {
        self.unsampled.insert(pid);
    }

    pub fn note_sample(&mut self, pid: u32) {
        self.unsampled.remove(&pid);
    }

    pub fn note_exit(&mut self, pid: u32) {
        self.ended.0 += 1;
        self.ended.1 += u64::from(self.unsampled.remove(&pid));
    }

    /// A process that somebody else has waited for takes its figures with it.
    pub fn read(&mut self, pids: impl Iterator<Item = u32>) {
        let now = cpu_ns(pids);
        self.latest_ns = [0, 1].map(|mode| now[mode].max(self.latest_ns[mode]));
    }

    pub fn kernel_share(&self) -> f64 {
        let [user, kernel] =
            [0, 1].map(|mode| self.latest_ns[mode].saturating_sub(self.before_ns[mode]));
        kernel as f64 / (user + kernel).max(1) as f64
    }

    /// For a clock's totals. `excluded_ns` is the time in the kernel that it may not sample.
    pub fn note(&self, totals: &RunEvent, excluded_ns: u64) -> Option<Note> {
        let (all_ns, short_ns) = (totals.count, totals.missed.weight);
        let part = |ns: u64| {
            let percent = 100.0 * ns as f64 / all_ns as f64;
            format!("{} ({percent:.1}%)", format_ns(ns as f64))
        };
        let in_kernel = format!(
            "{} in the kernel, by the scheduler's account",
            part(excluded_ns)
        );
        let mut short = format!(
            "{} that threads ran after their last whole period",
            part(short_ns)
        );
        if let (ended, unsampled @ 1..) = self.ended {
            short += &format!(
                "; {unsampled} of the {ended} processes that ended were too short for any sample"
            );
        }
        let parts = [(excluded_ns, in_kernel), (short_ns, short)].into_iter();
        let parts = Vec::from_iter(parts.filter(|part| part.0 > 0).map(|part| part.1));
        let message = format!(
            "of the target's {} on a CPU, the samples leave out {}",
            format_ns(all_ns as f64),
            parts.join(", and ")
        );
        (!parts.is_empty()).then(|| Note {
            warning: excluded_ns + short_ns > all_ns / NOTABLE,
            ..Note::info("time_unsampled", message)
        })
    }
}
