//! A run in progress: the collector, and the thread that names and commits what it delivers.

use std::thread::JoinHandle;

use anyhow::Result;
use caliper_base::threads;
use caliper_collect::{Collector, Progress, Step};
use caliper_database::Writer;
use caliper_model::{Note, RunCounter};
use caliper_plan::Plan;
use caliper_sys::files;

use super::committer::{Committer, Ending};
use super::observer::{Listener, Observer};

/// A minute of batches. If storing falls further behind, the collector waits and counts its losses.
const MAX_WAITING_BATCHES: usize = 600;

/// Dropping it stops the run and saves nothing more.
pub struct Recording {
    collector: Collector,
    committer: JoinHandle<Result<()>>,
    ending: crossbeam_channel::Sender<Ending>,
}

impl Recording {
    /// Sampling is on when this returns. `launched` is our child, held just before its exec.
    pub fn start(
        plan: &Plan,
        launched: Option<u32>,
        writer: Writer,
        listener: Option<Box<dyn Listener>>,
    ) -> Result<Self> {
        files::raise_descriptor_limit()?;
        let (output, batches) = crossbeam_channel::bounded(MAX_WAITING_BATCHES);
        let collector = Collector::start(plan, launched, move |mut processor, _| {
            loop {
                match processor.advance(None) {
                    Step::Batch(batch) => {
                        if output.send(batch).is_err() {
                            break;
                        }
                    }
                    Step::Ended(batch) => break drop(output.send(batch)),
                    Step::Reached(_) => unreachable!("a plain run has no limit"),
                }
            }
        })?;
        let mut run = plan.describe();
        run.start = collector.start_time();
        run.counters
            .extend(plan.counters.iter().map(|event| RunCounter {
                name: event.name.clone(),
                unit: event.unit,
            }));
        let takes_samples = !plan.phases.is_empty();
        let limits = plan.limits();
        let (ending, ended) = crossbeam_channel::bounded(1);
        let committer = threads::spawn("committer", move || {
            Committer::new(run, takes_samples, limits, writer, listener).run(&batches, &ended)
        })?;
        Ok(Self {
            collector,
            committer,
            ending,
        })
    }

    pub fn progress(&self) -> Progress {
        self.collector.progress()
    }

    /// Whether the run cannot go on. [`Self::finish`] then says why.
    pub fn has_failed(&self) -> bool {
        self.committer.is_finished() || self.collector.has_failed()
    }

    /// Stops sampling and saves the rest. After a failure, what was collected is saved as unfinished.
    pub fn finish(
        self,
        exit_status: Option<i32>,
        notes: Vec<Note>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let stopped = self.collector.stop();
        let end = stopped.as_ref().ok().copied();
        // It fails only if the committer has, which says why below.
        let _ = self.ending.send(Ending {
            end,
            exit_status,
            notes,
        });
        observer.sampling_has_stopped();
        threads::join(self.committer)??;
        stopped.map(drop)
    }
}
