//! What became of the periods that never reached the event processor, and the notes that a source's
//! threads have for the report.

use std::collections::BTreeMap;
use std::sync::Mutex;

use caliper_base::threads::lock;
use caliper_model::{EventKind, Note, RunEvent};
use caliper_plan::{Plan, Sampler, SamplerKind};

use crate::batch::Batch;

pub struct Statistics {
    /// By sampler: what the kernel has counted, and what the source's own threads have.
    totals: Mutex<Vec<(RunEvent, RunEvent)>>,
    /// By kind.
    notes: Mutex<BTreeMap<String, Note>>,
}

impl Statistics {
    pub fn new(plan: &Plan) -> Self {
        let totals = plan.phases.iter().flat_map(|phase| {
            let name = Some(&phase.name).filter(|_| plan.phases.len() > 1);
            let samplers = phase.samplers.iter();
            samplers.map(move |sampler| (describe(sampler, name), RunEvent::default()))
        });
        Self {
            totals: Mutex::new(totals.collect()),
            notes: Mutex::default(),
        }
    }

    pub fn update_kernel_side(&self, sampler: usize, change: impl FnOnce(&mut RunEvent)) {
        change(&mut lock(&self.totals)[sampler].0);
    }

    pub fn update(&self, sampler: usize, change: impl FnOnce(&mut RunEvent)) {
        change(&mut lock(&self.totals)[sampler].1);
    }

    pub fn note(&self, note: Note) {
        lock(&self.notes).insert(note.kind.clone(), note);
    }

    pub fn fill(&self, batch: &mut Batch) {
        batch
            .notes
            .extend(std::mem::take(&mut *lock(&self.notes)).into_values());
        for (kernel, own) in lock(&self.totals).iter() {
            let mut event = kernel.clone();
            event.combine(own, u64::saturating_add);
            batch.events.push(event);
        }
    }
}

fn describe(sampler: &Sampler, phase: Option<&String>) -> RunEvent {
    RunEvent {
        name: sampler.event.name.clone(),
        unit: sampler.event.unit,
        kind: match sampler.kind {
            SamplerKind::Perf | SamplerKind::Allocations { .. } | SamplerKind::LiveBlocks => {
                EventKind::Perf
            }
            SamplerKind::WallClock => EventKind::WallClock,
            SamplerKind::Waits { .. } => EventKind::Waits,
        },
        phase: phase.cloned(),
        rate_of: sampler.rate_of.clone(),
        precise: sampler.event.precise,
        data_addresses: sampler.data_addresses,
        samples_short_waits: sampler.kind.samples_short_waits(),
        period: sampler.period,
        variation: sampler.variation,
        ..RunEvent::default()
    }
}
