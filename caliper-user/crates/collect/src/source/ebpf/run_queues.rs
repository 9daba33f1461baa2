//! The timers that sample the CPUs' run queues, and the sums that their program keeps.
//!
//! They are not the sampling events, which see nothing outside the cgroup that they are scoped to.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use caliper_common::run_queue::{QueueKey, QueueSums};
use caliper_common::statistics::error_counter;
use caliper_model::Note;
use caliper_plan::Plan;
use caliper_sys::events::Encoding;
use caliper_sys::perf::{PerfEvent, Sampled, unless_offline};
use caliper_sys::{bpf, cpus};
use perf_event_open_sys::bindings as abi;

use super::object::{ErrorCounters, Plain, descriptor, take};

pub const PROGRAM: &str = "sample_run_queue";

/// No rate of the scheduler's tick is a multiple of these.
fn period_ns(plan: &Plan) -> u64 {
    1_000_000_000 / if plan.continuous.is_some() { 7 } else { 97 }
}

pub struct QueueTimers {
    /// `None` if the kernel lacks what the program reads.
    program: Option<OwnedFd>,
    period_ns: u64,
    /// Each with its link.
    timers: Vec<(PerfEvent, OwnedFd)>,
}

impl QueueTimers {
    pub fn new(ebpf: &Ebpf, plan: &Plan) -> Self {
        Self {
            program: descriptor(ebpf, PROGRAM).ok(),
            period_ns: period_ns(plan),
            timers: Vec::new(),
        }
    }

    /// Replaces the timers by running ones on these CPUs, but for those that must not be interrupted.
    pub fn reopen(&mut self, online: &[u32]) -> Result<()> {
        let Some(program) = &self.program else {
            return Ok(());
        };
        let clock = Sampled {
            encoding: Encoding::new(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into()),
            period: self.period_ns,
            user: true,
            kernel: true,
        };
        let tickless = cpus::tickless();
        let mut fresh = Vec::new();
        for &cpu in online.iter().filter(|cpu| !tickless.contains(cpu)) {
            let timer = PerfEvent::sampling(clock, cpu, None).and_then(|event| {
                let link = bpf::link_to_event(program.as_fd(), event.as_fd(), 0)?;
                event.enable().map(|()| (event, link))
            });
            let timer = unless_offline(timer);
            fresh.extend(timer.with_context(|| format!("cannot sample CPU {cpu}'s run queue"))?);
        }
        self.timers = fresh;
        Ok(())
    }
}

pub struct KernelSums {
    sums: HashMap<MapData, Plain<QueueKey>, Plain<QueueSums>>,
    period_ns: u64,
    errors: Arc<ErrorCounters>,
    /// Those that have had their note.
    losses: u64,
}

impl KernelSums {
    pub fn new(ebpf: &mut Ebpf, plan: &Plan, errors: Arc<ErrorCounters>) -> Result<Self> {
        Ok(Self {
            sums: take(ebpf, "QUEUE_SUMS")?,
            period_ns: period_ns(plan),
            errors,
            losses: 0,
        })
    }

    /// Empties the kernel's map. The note tells of any new losses.
    pub fn take(&mut self) -> (Vec<(QueueKey, QueueSums)>, Option<Note>) {
        let keys = Vec::from_iter(self.sums.keys().map_while(Result::ok));
        let taken = keys.into_iter().filter_map(|key| {
            let Plain(mut sums) = self.sums.get(&key, 0).ok()?;
            self.sums.remove(&key).ok()?;
            sums.wait_ns += sums.samples * self.period_ns;
            Some((key.0, sums))
        });
        let taken = taken.collect();
        let losses = self.errors.count(error_counter::LOST_DELAY);
        let note = (std::mem::replace(&mut self.losses, losses) < losses).then(|| {
            let message = format!(
                "too many threads waited for a CPU to record them all (times: {losses}), so the time \
                 of those waits is understated"
            );
            Note::info("delays_lost", message)
        });
        (taken, note)
    }
}
