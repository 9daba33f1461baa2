//! Starts and stops an event source, and the thread that processes its events.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::Result;
use caliper_base::threads::{join, lock, spawn};
use caliper_model::Micros;
use caliper_plan::collector::Choice;
use caliper_plan::{self as plan, Plan};
use caliper_sys::clock::Epoch;
use caliper_unwind::Cache;

use super::processor::{EventProcessor, Progress};
use crate::files::Opener;
use crate::host::HostMonitor;
use crate::process::{Cgroups, HostProcfs, ProcessTable, args_limit};
use crate::source::{Sampling, ebpf, perf_events};
use crate::stack::ProcessRuntimes;

/// Dropping it stops the sampling.
pub struct Collector {
    start: Micros,
    epoch: Epoch,
    progress: Arc<Mutex<Progress>>,
    sampling: Box<dyn Sampling>,
    processor: JoinHandle<()>,
}

impl Collector {
    /// Sampling is on when this returns. `launched` is our child, held just before its exec. `drive`
    /// runs on a thread of its own, and is given the time of the start.
    pub fn start(
        plan: &Plan,
        launched: Option<u32>,
        drive: impl FnOnce(EventProcessor, Micros) + Send + 'static,
    ) -> Result<Self> {
        let (plan, programs) = load_programs(plan.clone(), launched.is_some())?;
        let (plan, epoch) = (Arc::new(plan), Epoch::now());
        caliper_binary::limit_copies(plan.limits().file_copies);
        let opener = Arc::new(Opener::new(&plan));
        let rules = Arc::new(Cache::new(plan.limits().unwind_rules));
        let procfs = Box::new(HostProcfs {
            opener: opener.clone(),
            args_limit: args_limit(&plan),
        });
        let mut table = ProcessTable::new(plan.clone(), launched, procfs, epoch);
        let mut cgroups = Cgroups::new(plan.cgroups.hierarchy.clone(), plan.limits().cgroups);
        let mut runtimes = ProcessRuntimes::new(&plan);
        let started = match programs {
            Some(programs) => ebpf::start(
                programs,
                &plan,
                launched,
                &mut table,
                &mut cgroups,
                (&opener, &rules),
                &mut runtimes,
            )?,
            None => perf_events::start(
                &plan,
                launched,
                &mut table,
                &mut cgroups,
                &opener,
                &mut runtimes,
            )?,
        };
        let start = epoch.micros(started.start_ns);
        let host = HostMonitor::start(&plan, &table, &cgroups);
        let processor = EventProcessor::new(
            plan,
            started.source,
            table,
            cgroups,
            (opener, rules),
            runtimes,
        )
        .with_host(host);
        Ok(Self {
            start,
            epoch,
            progress: processor.progress(),
            sampling: started.sampling,
            processor: spawn("processor", move || drive(processor, start))?,
        })
    }

    pub fn start_time(&self) -> Micros {
        self.start
    }

    pub fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    /// Whether a thread has ended before its time, so that the run should be stopped.
    pub fn has_failed(&self) -> bool {
        self.processor.is_finished() || self.sampling.has_failed()
    }

    /// Makes each period this many times as long as the plan's.
    pub fn slow_down(&self, factor: u32) {
        self.sampling.slow_down(factor);
    }

    /// Ends the sampling. Gives the time of that, once `drive` has returned.
    pub fn stop(self) -> Result<Micros> {
        let end_ns = self.sampling.stop();
        join(self.processor)?;
        Ok(self.epoch.micros(end_ns?))
    }
}

/// Gives no programs if the run is to use perf events alone, and then the plan for that.
fn load_programs(plan: Plan, launches: bool) -> Result<(Plan, Option<ebpf::Loaded>)> {
    if plan.collector == plan::Collector::Perf {
        return Ok((plan, None));
    }
    match ebpf::load(&plan, launches) {
        Ok(programs) => Ok((plan, Some(programs))),
        Err(error) if plan.collector == plan::Collector::Ebpf => Err(error),
        Err(error) => Ok((Choice::after_refusal(&error).fit(plan)?, None)),
    }
}
