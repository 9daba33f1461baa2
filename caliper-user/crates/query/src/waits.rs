//! What is worked out about waits as they are loaded: what each stack waits for, and which are idle.

use caliper_database::SampleBatch;
use caliper_model::{self as model, EventKind, Wait};
use caliper_profile::Catalog;
use caliper_profile::awaited::{Awaited, Cue};
use caliper_profile::catalog::Module;
use caliper_profile::ids::{DataId, StackId, ThreadId};
use caliper_profile::library::Call;
use caliper_profile::waits::idle::{Holders, looks_idle};
use caliper_profile::waits::releases::Stretch;
use rustc_hash::{FxHashMap, FxHashSet};

/// Those of one run's frames, by stored ID. It has none unless the run looks at waiting threads.
pub struct Cues(Option<FxHashMap<model::FrameId, Vec<Cue>>>);

impl Cues {
    pub fn new(run: &model::Run) -> Self {
        let has_waiting = run.events.iter().any(|event| event.kind != EventKind::Perf);
        Self(has_waiting.then(FxHashMap::default))
    }

    pub fn add_frame(&mut self, frame: &model::Frame, module: &Module) {
        let cue = |symbol: &model::Symbol| {
            Cue::of(Call {
                module,
                function: &symbol.function,
                file: symbol.file.as_deref(),
            })
        };
        if let Some(cues) = &mut self.0 {
            cues.insert(frame.id, frame.symbols.iter().filter_map(cue).collect());
        }
    }

    pub fn awaited(&self, stack: &model::Stack) -> Awaited {
        self.0.as_ref().map_or(Awaited::Unknown, |cues| {
            let of_frames = stack.frames.iter().filter_map(|id| cues.get(id));
            Awaited::of(of_frames.flatten().copied())
        })
    }
}

/// The names of the runtimes' locks that any stack waits for.
pub type RuntimeLocks = FxHashMap<Awaited, DataId>;

/// The stacks whose waits look idle, but hold work up.
#[derive(Default)]
pub struct HoldingStacks(FxHashSet<StackId>);

impl HoldingStacks {
    /// `read` hands over all samples, with their times.
    pub fn find(
        catalog: &Catalog,
        read: impl FnOnce(&mut dyn FnMut(SampleBatch)) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut holders = Holders::default();
        read(&mut |batch| {
            for (i, wait) in batch.wait.iter().enumerate() {
                let Some(wait) = wait else { continue };
                let (thread, stack) = (ThreadId(batch.thread[i]), StackId(batch.stack[i]));
                let thread = (
                    catalog.process_of(thread).run.0,
                    catalog.threads[thread].tid,
                );
                let stretch = Stretch::of_wait(batch.time[i], batch.weight[i], wait);
                holders.add(stretch, (thread, stack), wait, batch.idle[i]);
            }
        })?;
        Ok(Self(holders.stacks()))
    }

    /// Fills in which waits are idle, and gives a runtime's locks their names. The batch has the catalog's IDs.
    pub fn complete(&self, catalog: &Catalog, locks: &RuntimeLocks, batch: &mut SampleBatch) {
        let complete = |(wait, &stack): (&mut Option<Wait>, &u32)| {
            let Some(wait) = wait else { return false };
            let awaited = catalog.stacks[StackId(stack)].awaited;
            if let (Some(object), Some(lock)) = (&mut wait.object, locks.get(&awaited)) {
                *object = lock.0;
            }
            let object = wait.object.map(|id| catalog.data[DataId(id)].kind);
            looks_idle(wait, awaited, object) && !self.0.contains(&StackId(stack))
        };
        batch.idle = batch
            .wait
            .iter_mut()
            .zip(&batch.stack)
            .map(complete)
            .collect();
    }
}
