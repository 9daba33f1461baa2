//! What became of every period of every event: the kernel's ledgers, and what user space did with
//! the samples that reached it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

use caliper_base::threads::lock;
use caliper_common::config::{MAX_MEMBERS, MAX_THREADS};
use caliper_common::record::Sample;
use caliper_common::statistics::{Outcome, SampleStatistics};
use caliper_model::{EventKind, Note, RunEvent, Tally};
use caliper_plan::{Plan, Sampler, SamplerKind};

use super::Gauges;

pub struct Accounts {
    books: Mutex<Books>,
    gauges: Arc<Gauges>,
}

struct Books {
    /// By source: the kernel's side, then that of user space.
    sources: Vec<(RunEvent, Received)>,
    notes: BTreeMap<String, Note>,
}

/// Samples that reached user space.
#[derive(Clone, Copy, Default)]
pub struct Received {
    pub kept: Tally,
    pub filtered: Tally,
    pub kernel_walked: u64,
    dropped: Tally,
    /// Due while Caliper itself was held up, and so not in the kernel's ledgers.
    overslept: Tally,
}

/// How much one source has counted, over all CPUs.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub count: u64,
    pub active_ns: u64,
    pub cpus: u32,
}

fn plus(mut one: Tally, other: Tally) -> Tally {
    one += other;
    one
}

impl Accounts {
    pub fn new(plan: &Plan, gauges: Arc<Gauges>) -> Self {
        let sources = plan.phases.iter().flat_map(|phase| {
            let name = Some(&phase.name).filter(|_| plan.phases.len() > 1);
            phase
                .samplers
                .iter()
                .map(move |source| (describe(source, name), Received::default()))
        });
        let books = Mutex::new(Books {
            sources: sources.collect(),
            notes: BTreeMap::new(),
        });
        Self { books, gauges }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    pub fn set_kernel_side(&self, source: usize, ledgers: &[SampleStatistics], activity: Activity) {
        let total = |fate: Outcome| {
            let mut sum = Tally::default();
            for tally in ledgers.iter().map(|ledger| ledger.outcomes[fate as usize]) {
                sum.add(tally.samples, tally.weight);
            }
            sum
        };
        let event = &mut self.books().sources[source].0;
        (event.count, event.active_ns) = (activity.count, activity.active_ns);
        event.cpus = event.cpus.max(activity.cpus);
        event.lost = total(Outcome::Lost);
        event.missed = total(Outcome::Missed);
        event.idle = total(Outcome::Idle);
        event.filtered = total(Outcome::Filtered);
        event.outside = total(Outcome::Outside);
    }

    /// Takes the assembler's totals so far, by source.
    pub fn set_received(&self, totals: &[Received]) {
        for ((_, received), total) in self.books().sources.iter_mut().zip(totals) {
            *received = Received {
                dropped: received.dropped,
                overslept: received.overslept,
                ..*total
            };
        }
    }

    /// The reader had no room for it.
    pub fn drop_sample(&self, sample: &Sample) {
        if let Some((_, received)) = self.books().sources.get_mut(usize::from(sample.sampler)) {
            received.dropped.add(1, sample.weight);
        }
    }

    pub fn miss(&self, source: usize, missed: Tally) {
        self.books().sources[source].1.overslept += missed;
    }

    pub fn set_lost_counts(&self, times: u64) {
        if times > 0 {
            let message = format!(
                "the counts are too low: {times} times, what a thread had counted found no room in \
                 the kernel, which holds {MAX_THREADS} threads; narrow the run with --cgroup or -p"
            );
            self.note(Note::warning("counts_lost", message));
        }
    }

    pub fn set_unseen_switches(&self, times: u64) {
        if times > 0 {
            let message = format!(
                "the counts are not exact: {times} times, the kernel did not report that a measured \
                 thread came or went; each spoils that thread's counts for one stay on a CPU"
            );
            self.note(Note::warning("switches_unseen", message));
        }
    }

    pub fn set_unseen_wake_ups(&self, times: u64) {
        if times > 0 {
            let message = format!(
                "{times} times, the kernel did not report a wake-up; those waits have no waker, and \
                 count as blocked until the thread had a CPU"
            );
            self.note(Note::info("wake_ups_unseen", message));
        }
    }

    pub fn set_untracked(&self, processes: u64) {
        if processes > 0 {
            let message = format!(
                "{processes} processes and their descendants were not measured: Caliper follows \
                 {MAX_MEMBERS} at once; use --cgroup for a larger tree"
            );
            self.note(Note::warning("untracked_processes", message));
        }
    }

    pub fn note(&self, note: Note) {
        self.books().notes.insert(note.kind.clone(), note);
    }

    pub fn take_notes(&self) -> Vec<Note> {
        std::mem::take(&mut self.books().notes)
            .into_values()
            .collect()
    }

    /// The totals so far. Also brings the gauges up to date.
    pub fn events(&self) -> Vec<RunEvent> {
        let combine = |(kernel, received): &(RunEvent, Received)| RunEvent {
            kept: received.kept,
            kernel_walked: received.kernel_walked,
            count: kernel.count + received.overslept.weight,
            missed: plus(kernel.missed, received.overslept),
            lost: plus(kernel.lost, received.dropped),
            filtered: plus(kernel.filtered, received.filtered),
            ..kernel.clone()
        };
        let events: Vec<RunEvent> = self.books().sources.iter().map(combine).collect();
        let sum = |part: fn(&RunEvent) -> Tally| events.iter().map(|e| part(e).samples).sum();
        self.gauges
            .samples
            .store(sum(|event| event.kept), Ordering::Relaxed);
        self.gauges
            .lost
            .store(sum(|event| event.lost), Ordering::Relaxed);
        events
    }
}

fn describe(source: &Sampler, phase: Option<&String>) -> RunEvent {
    RunEvent {
        name: source.event.name.clone(),
        unit: source.event.unit,
        kind: match source.kind {
            SamplerKind::Perf => EventKind::Perf,
            SamplerKind::WallClock => EventKind::WallClock,
            SamplerKind::Waits { .. } => EventKind::Waits,
        },
        phase: phase.cloned(),
        rate_of: source.rate_of.clone(),
        precise: source.event.precise,
        data_addresses: source.data_addresses,
        period: source.period,
        variation: source.variation,
        ..RunEvent::default()
    }
}
