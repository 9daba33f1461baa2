//! Takes one of perf's recordings through the same steps as a run.

use std::sync::Arc;

use anyhow::Result;
use caliper_model::{Micros, Run};
use caliper_symbolize::RecordedKernel;
use caliper_unwind::Cache;

use super::processor::EventProcessor;
use crate::files::Opener;
use crate::process::{Cgroups, NoProcfs, ProcessTable};
use crate::source::perf_data::{Input, RecordedSource, Recording};
use crate::stack::ProcessRuntimes;

pub struct RecordedRun {
    /// All but its end and its events, which the batches have.
    pub run: Run,
    pub kernel: RecordedKernel,
    pub processor: EventProcessor,
}

impl RecordedRun {
    /// `name` is for messages. The file was last `written` at that time, and belongs to `owner`.
    pub fn open(input: Input, name: &str, (written, owner): (Micros, u32)) -> Result<Self> {
        let source = RecordedSource::new(Recording::open(input)?, name, (written, owner))?;
        let ((run, kernel), plan) = (source.describe(), source.plan.clone());
        let table = ProcessTable::new(plan.clone(), None, Box::new(NoProcfs), source.epoch);
        let opener = Arc::new(Opener::new(&plan));
        let rules = Arc::new(Cache::new(plan.limits().unwind_rules));
        let (cgroups, runtimes) = (Cgroups::new(None, 0), ProcessRuntimes::of_recording(&plan));
        let processor = EventProcessor::new(
            plan,
            Box::new(source),
            table,
            cgroups,
            (opener, rules),
            runtimes,
        );
        Ok(Self {
            run,
            kernel,
            processor,
        })
    }
}
