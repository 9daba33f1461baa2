//! The thread that has the kernel visit the threads that are off their CPUs: at each tick of the
//! wall clock, or at both edges of a run that records waits.

use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use caliper_base::threads;
use caliper_common::config::window;
use caliper_model::{Note, Tally};
use caliper_plan::quantity::format_ns;
use caliper_plan::{Sampler, SamplerKind};
use caliper_sys::{bpf, priority};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::perf_events::draw_period;
use super::windows::Windows;
use crate::source::statistics::Statistics;

/// After this many threads, an iteration that copied stacks pauses for the reader to take them.
const THREADS_PER_STEP: usize = 32;
const PAUSE: Duration = Duration::from_micros(500);
/// An iteration waits for the lock on each process's memory, which a process can hold for ever.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it ends the thread.
pub struct Handle {
    turns: Sender<bool>,
    outcome: Receiver<Result<()>>,
    statistics: Arc<Statistics>,
}

struct TaskIterator {
    index: usize,
    sampler: Sampler,
    link: OwnedFd,
    windows: Arc<Windows>,
    statistics: Arc<Statistics>,
}

impl Handle {
    pub fn turn(&self, on: bool) {
        // A thread that has failed says why when it is stopped.
        let _ = self.turns.send(on);
    }

    pub fn has_ended(&self) -> bool {
        !self.outcome.is_empty()
    }

    pub fn stop(self) -> Result<()> {
        drop(self.turns);
        self.outcome.recv_timeout(STOP_TIMEOUT).unwrap_or_else(|_| {
            let message = "the last look at the waiting threads did not finish, so some are missing: \
                a process kept its memory locked, perhaps for a file server that does not answer";
            self.statistics.note(Note::warning("sweep_stuck", message));
            Ok(())
        })
    }
}

/// Waits are recorded from now on. The wall clock starts when it is turned on.
pub fn spawn(
    index: usize,
    sampler: &Sampler,
    link: OwnedFd,
    windows: &Arc<Windows>,
    statistics: &Arc<Statistics>,
) -> Result<Handle> {
    let (turns, turned) = crossbeam_channel::unbounded();
    let (done, outcome) = crossbeam_channel::bounded(1);
    if let SamplerKind::Waits { min_ns, .. } = sampler.kind {
        windows.open(window::WAITS, index, min_ns)?;
    }
    let iterator = TaskIterator {
        index,
        sampler: sampler.clone(),
        link,
        windows: windows.clone(),
        statistics: statistics.clone(),
    };
    threads::spawn("task-iterator", move || {
        // Otherwise it would get its turn on a busy CPU just when a thread has gone to sleep.
        priority::set_realtime_priority();
        // Nobody is listening if it took too long.
        let _ = done.send(match iterator.sampler.kind {
            SamplerKind::Waits { .. } => iterator.follow_waits(&turned),
            _ => iterator.follow_clock(&turned),
        });
    })?;
    let statistics = statistics.clone();
    Ok(Handle {
        turns,
        outcome,
        statistics,
    })
}

impl TaskIterator {
    fn follow_waits(&self, turned: &Receiver<bool>) -> Result<()> {
        self.iterate()?;
        while turned.recv() == Ok(true) {}
        self.windows.close(window::WAITS)?;
        self.iterate().map(drop)
    }

    fn follow_clock(&self, turned: &Receiver<bool>) -> Result<()> {
        let period = self.sampler.period;
        // With the first tick at a random point, a run of any length gets its due on average.
        let mut left = Duration::from_nanos(rand::random_range(0..period));
        let (mut weight, mut longest, mut is_on) = (period, period, false);
        loop {
            let began = Instant::now();
            match turned.recv_timeout(if is_on { left } else { Duration::MAX }) {
                Ok(on) => {
                    if std::mem::replace(&mut is_on, on) {
                        left = left.saturating_sub(began.elapsed());
                    }
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let late = began.elapsed().saturating_sub(left).as_nanos() as u64;
            let started = Instant::now();
            self.windows
                .open(window::WALL_CLOCK, self.index, weight + late % weight)?;
            let threads = self.iterate()?;
            let samples = threads * (late / weight);
            // These were due while Caliper itself was held up, so the kernel knows nothing of them.
            self.statistics.update(self.index, |totals| {
                let weight = samples * weight;
                totals.missed += Tally { samples, weight };
                totals.count += weight;
            });

            let took = started.elapsed();
            let mean = self.affordable_period(threads, took);
            if mean > longest {
                longest = mean;
                self.note_slowing(mean, threads);
            }
            weight = draw_period(&self.sampler, mean).max(took.as_nanos() as u64);
            left = Duration::from_nanos(weight) - took;
        }
    }

    /// Iterations take half of a CPU at most, and a tenth unless the user has chosen the period.
    fn affordable_period(&self, threads: u64, took: Duration) -> u64 {
        let took = took.as_nanos() as u64;
        let least = match self.sampler.max_rate {
            Some(rate) => (threads * 1_000_000_000 / rate).max(10 * took),
            None => 2 * took,
        };
        least.max(self.sampler.period)
    }

    fn note_slowing(&self, period: u64, threads: u64) {
        let message = format!(
            "waiting threads were looked at as seldom as every {}, to limit the cost of doing so \
             for {threads} of them; weights are true",
            format_ns(period as f64)
        );
        self.statistics.note(Note::info("sweep_slowed", message));
    }

    /// Gives the number of threads that the program took.
    fn iterate(&self) -> Result<u64> {
        let mut visits = bpf::iterate(self.link.as_fd()).context("cannot list the threads")?;
        let (mut threads, mut copied) = (0, [0; THREADS_PER_STEP]);
        loop {
            match visits.read(&mut copied) {
                Ok(0) => return Ok(threads),
                Ok(count) => {
                    threads += count as u64;
                    if count == THREADS_PER_STEP && copied.contains(&1) {
                        std::thread::sleep(PAUSE);
                    }
                }
                // The kernel takes a breath after a million threads of no interest.
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error).context("cannot look at the waiting threads"),
            }
        }
    }
}
