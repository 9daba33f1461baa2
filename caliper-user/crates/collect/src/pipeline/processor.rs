//! Takes a source's events in order, and makes batches of rows from them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::vec;

use caliper_base::threads::lock;
use caliper_model::Micros;
use caliper_plan::{Continuous, Plan};
use caliper_sys::clock::{self, Epoch};
use caliper_unwind::Cache;

use super::dispatcher::Dispatcher;
use crate::batch::Batch;
use crate::event::Event;
use crate::files::Opener;
use crate::host::HostMonitor;
use crate::process::{Cgroups, ProcessTable};
use crate::source::{EventSource, Feedback};
use crate::stack::ProcessRuntimes;

const BATCH_INTERVAL: Duration = Duration::from_millis(100);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// How far a run has come, as of a moment ago.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    pub lost: u64,
    /// Seen so far.
    pub processes: u64,
    pub live_processes: usize,
}

pub enum Step {
    Batch(Batch),
    /// The next event is at this time on the monotonic clock, which is not before the limit.
    Reached(u64),
    /// The source has stopped, and this batch is the last.
    Ended(Batch),
}

/// How a run goes on after a cut.
pub struct Cut {
    /// For all later times.
    pub epoch: Epoch,
    /// About this many frames keep their IDs.
    pub kept_frames: usize,
    /// The images that had no sample since the last cut give up their mappings.
    pub evicts: bool,
}

/// What a batch is the last of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closes {
    Nothing,
    Interval,
    Run,
}

pub struct EventProcessor {
    dispatcher: Dispatcher,
    host: Option<HostMonitor>,
    opener: Arc<Opener>,
    progress: Arc<Mutex<Progress>>,
    /// Taken from the source, and still to be handled.
    events: vec::IntoIter<Event>,
    /// How far the events have come.
    time_ns: u64,
    limit: Option<Micros>,
    batch_interval: Duration,
    timeout: Duration,
    batch_at: Instant,
    upkeep_at: Instant,
}

impl EventProcessor {
    pub(super) fn new(
        plan: Arc<Plan>,
        source: Box<dyn EventSource>,
        table: ProcessTable,
        cgroups: Cgroups,
        (opener, rules): (Arc<Opener>, Arc<Cache>),
        runtimes: ProcessRuntimes,
    ) -> Self {
        // The agent's source has a pace of its own, and this thread only follows it.
        let (batch_interval, timeout) = match plan.continuous {
            Some(_) => (Continuous::POLL_INTERVAL, 5 * Continuous::POLL_INTERVAL),
            None => (BATCH_INTERVAL, BATCH_INTERVAL),
        };
        let processor = Self {
            dispatcher: Dispatcher::new(plan, source, table, cgroups, rules, runtimes),
            host: None,
            opener,
            progress: Arc::default(),
            events: vec::IntoIter::default(),
            time_ns: 0,
            limit: None,
            batch_interval,
            timeout,
            batch_at: Instant::now(),
            upkeep_at: Instant::now(),
        };
        processor.count_processes();
        processor
    }

    pub(super) fn with_host(mut self, host: HostMonitor) -> Self {
        self.host = Some(host);
        self
    }

    pub(super) fn progress(&self) -> Arc<Mutex<Progress>> {
        self.progress.clone()
    }

    pub fn epoch(&self) -> Epoch {
        self.dispatcher.table().epoch()
    }

    /// Handles events until a batch is due, but none from the time of the `limit` on.
    pub fn advance(&mut self, limit: Option<Micros>) -> Step {
        let epoch = self.epoch();
        if std::mem::replace(&mut self.limit, limit) != limit
            && let Some(limit) = limit
        {
            let time_ns = (limit + 1 - epoch.micros(0)).max(0) as u64 * 1000;
            self.dispatcher.feed_back(Feedback::FlushAt(time_ns));
        }
        loop {
            while let Some(&Event { time_ns, .. }) = self.events.as_slice().first() {
                if limit.is_some_and(|limit| epoch.micros(time_ns) >= limit) {
                    return Step::Reached(time_ns);
                }
                self.events
                    .next()
                    .into_iter()
                    .for_each(|event| self.dispatcher.handle(event));
                if self.dispatcher.is_batch_full() {
                    return self.next_batch(time_ns);
                }
            }
            self.dispatcher
                .with_table(|table| table.expire(self.time_ns));
            self.count_processes();
            if self.batch_at.elapsed() >= self.batch_interval {
                return self.next_batch(self.time_ns);
            }
            let Some(events) = self.dispatcher.source().take_events(self.timeout) else {
                self.dispatcher.with_table(ProcessTable::end_execs);
                self.dispatcher.with_table(|table| table.read_usage(true));
                return Step::Ended(self.take_batch(self.time_ns, Closes::Run));
            };
            self.time_ns = events
                .last()
                .map_or_else(clock::now_ns, |last| last.time_ns);
            self.events = events.into_iter();
        }
    }

    /// Gives the last batch before a cut at this time. The batches between two cuts hold every row
    /// that they refer to, and a row for each image that began, ran or ended. The IDs of stacks,
    /// threads and cgroups count from 1 after each; those of frames and images stay.
    pub fn cut(&mut self, time_ns: u64, cut: Cut) -> Batch {
        self.dispatcher.with_table(|table| table.read_usage(false));
        let mut batch = self.take_batch(time_ns, Closes::Interval);
        batch.time = cut.epoch.micros(time_ns);
        self.dispatcher.cut(cut.epoch, cut.kept_frames, cut.evicts);
        self.limit = None;
        batch
    }

    fn next_batch(&mut self, time_ns: u64) -> Step {
        self.keep_up();
        self.batch_at = Instant::now();
        Step::Batch(self.take_batch(time_ns, Closes::Nothing))
    }

    fn take_batch(&mut self, time_ns: u64, closes: Closes) -> Batch {
        let mut batch = self.dispatcher.take_batch(time_ns, closes == Closes::Run);
        if let Some(host) = &mut self.host {
            self.dispatcher
                .read_host(host, &mut batch, closes != Closes::Nothing);
        }
        let mut progress = lock(&self.progress);
        progress.samples = batch.events.iter().map(|event| event.kept.samples).sum();
        progress.lost = batch.events.iter().map(|event| event.lost.samples).sum();
        batch
    }

    fn count_processes(&self) {
        let (table, mut progress) = (self.dispatcher.table(), lock(&self.progress));
        progress.processes = table.processes_seen();
        progress.live_processes = table.images().live().len();
    }

    fn keep_up(&mut self) {
        // They are closed once the lock has been released.
        let expired = self.opener.cache().expire();
        drop(expired);
        if self.upkeep_at.elapsed() < UPKEEP_INTERVAL {
            return;
        }
        self.upkeep_at = Instant::now();
        // Libraries that have been closed since may be what holds the descriptors.
        if self.opener.cache().take_overflow() {
            self.dispatcher.with_table(ProcessTable::request_scans);
        }
        let processes = self.dispatcher.table().images().live().len();
        log::debug!(
            "holding {processes} processes and {} files",
            self.opener.cache().len()
        );
    }
}
