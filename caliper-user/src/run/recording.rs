//! A run in progress: the collector, and the thread that names and stores what it delivers.

use std::sync::atomic::Ordering;
use std::thread::JoinHandle;

use anyhow::Result;
use caliper_base::threads;
use caliper_collect::Collector;
use caliper_database::Writer;
use caliper_model::{Note, RunCounter};
use caliper_plan::Plan;
use caliper_sys::files;

use super::store::{Ending, Store};

/// A minute of batches. If storing falls further behind, the collector waits and counts its losses.
const MAX_WAITING_BATCHES: usize = 600;

/// Dropping it stops the run and saves nothing more.
pub struct Recording {
    collector: Collector,
    store: JoinHandle<Result<()>>,
    ending: crossbeam_channel::Sender<Ending>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    pub lost: u64,
    pub processes: u64,
}

impl Recording {
    /// Sampling is on when this returns. `launched` is our child, held just before its exec.
    pub fn start(plan: &Plan, launched: Option<u32>, writer: Writer) -> Result<Self> {
        files::raise_descriptor_limit()?;
        let (output, batches) = crossbeam_channel::bounded(MAX_WAITING_BATCHES);
        let collector = Collector::start(plan, launched, output)?;
        let mut run = plan.describe();
        run.start = collector.start;
        run.counters
            .extend(plan.counters.iter().map(|event| RunCounter {
                name: event.name.clone(),
                unit: event.unit,
            }));
        let takes_samples = !plan.phases.is_empty();
        let (ending, ended) = crossbeam_channel::bounded(1);
        let store = threads::spawn("store", move || {
            Store::new(run, takes_samples, writer).run(&batches, &ended)
        })?;
        Ok(Self {
            collector,
            store,
            ending,
        })
    }

    pub fn progress(&self) -> Progress {
        let gauges = &self.collector.gauges;
        Progress {
            samples: gauges.samples.load(Ordering::Relaxed),
            lost: gauges.lost.load(Ordering::Relaxed),
            processes: gauges.images.load(Ordering::Relaxed),
        }
    }

    /// How many of the measured processes are alive, as of a moment ago.
    pub fn live_processes(&self) -> usize {
        self.collector.gauges.live_processes.load(Ordering::Relaxed)
    }

    /// Whether the run cannot go on. [`Self::finish`] then says why.
    pub fn has_failed(&self) -> bool {
        self.store.is_finished() || self.collector.has_failed()
    }

    /// Stops sampling and saves the rest. After a failure, what was collected is saved as unfinished.
    pub fn finish(self, exit_status: Option<i32>, notes: Vec<Note>) -> Result<()> {
        let stopped = self.collector.stop();
        let end = stopped.as_ref().ok().copied();
        // It fails only if the store has, which says why below.
        let _ = self.ending.send(Ending {
            end,
            exit_status,
            notes,
        });
        threads::join(self.store)??;
        stopped.map(drop)
    }
}
