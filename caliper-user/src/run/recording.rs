//! A run in progress: the collector, and the thread that names and commits what it delivers.

use std::thread::JoinHandle;

use anyhow::Result;
use caliper_base::threads;
use caliper_collect::{Batch, Collector, EventProcessor, Progress, RecordedRun, Step};
use caliper_database::Writer;
use caliper_model::{Micros, Note, RunCounter};
use caliper_plan::{MemoryLimits, Plan};
use caliper_symbolize::Symbolizer;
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
        let collector = Collector::start(plan, launched, move |processor, _| {
            send_batches(processor, &output);
        })?;
        let mut run = plan.describe();
        run.start = collector.start_time();
        run.counters
            .extend(plan.counters.iter().map(|event| RunCounter {
                name: event.name.clone(),
                unit: event.unit,
            }));
        let samples_kernel = plan.samplers().any(|sampler| sampler.event.kernel);
        let limits = plan.limits();
        let (ending, ended) = crossbeam_channel::bounded(1);
        let committer = threads::spawn("committer", move || {
            let mut symbolizer = Symbolizer::new(limits.names, limits.generated_names, false);
            if samples_kernel {
                symbolizer.warm_kernel();
            }
            Committer::new(run, symbolizer, writer, listener).run(&batches, &ended)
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

/// Gives the time of the last batch, or `None` if nobody took them all.
fn send_batches(
    mut processor: EventProcessor,
    output: &crossbeam_channel::Sender<Batch>,
) -> Option<Micros> {
    loop {
        match processor.advance(None) {
            Step::Batch(batch) => output.send(batch).ok()?,
            Step::Ended(batch) => {
                let end = batch.time;
                return output.send(batch).ok().map(|()| end);
            }
            Step::Reached(_) => unreachable!("a plain run has no limit"),
        }
    }
}

/// Names and saves all of one of perf's recordings.
pub fn save_recording(recorded: RecordedRun, writer: Writer) -> Result<()> {
    let RecordedRun {
        run,
        kernel,
        processor,
    } = recorded;
    // A file can wait, so few batches need to.
    let ((output, batches), (ending, ended)) =
        (crossbeam_channel::bounded(8), crossbeam_channel::bounded(1));
    let start = run.start;
    let processor = threads::spawn("processor", move || {
        let end = send_batches(processor, &output).map(|end| end.max(start));
        // It fails only if the committer has, which says why below.
        let _ = ending.send(Ending {
            end,
            exit_status: None,
            notes: Vec::new(),
        });
    })?;
    let limits = MemoryLimits::OF_RUN;
    let symbolizer =
        Symbolizer::new(limits.names, limits.generated_names, false).with_kernel(kernel);
    Committer::new(run, symbolizer, writer, None).run(&batches, &ended)?;
    threads::join(processor)
}
