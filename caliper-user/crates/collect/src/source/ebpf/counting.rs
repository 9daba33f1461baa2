//! The events that are counted exactly: one for each CPU, which the kernel programs read.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{HashMap, Map, MapData};
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use caliper_base::error::failure;
use caliper_common::config::{MAX_COUNTERS, window};
use caliper_common::detail::ThreadCounts;
use caliper_plan::Plan;
use caliper_sys::perf::{PerfEvent, Sampled, unless_offline};
use caliper_sys::{bpf, clock, cpus};

use super::object::{Plain, descriptor, take};
use super::programs;
use super::windows::Windows;

const _: () = assert!(caliper_plan::MAX_COUNTERS == MAX_COUNTERS);

/// Whether a program can read for how long an event has had a counter. Debian's 6.12.122 lacks
/// that helper. Counts could not be scaled there, so the events are pinned instead of multiplexed.
pub fn reads_counter_times() -> bool {
    let helper = BpfHelper::BPF_FUNC_perf_event_read_value;
    is_helper_supported(ProgramType::RawTracePoint, helper).unwrap_or(true)
}

pub struct Counting {
    /// Each with the array that holds its perf events.
    events: Vec<(caliper_plan::EventSpec, MapData)>,
    threads: HashMap<MapData, u64, Plain<ThreadCounts>>,
    /// The program that takes stock of the thread that it interrupts.
    settle: OwnedFd,
    windows: Arc<Windows>,
    open: Vec<PerfEvent>,
}

impl Counting {
    pub fn start(ebpf: &mut Ebpf, plan: &Plan, windows: Arc<Windows>) -> Result<Self> {
        let mut events = Vec::new();
        for (index, event) in plan.counters.iter().enumerate() {
            let Some(Map::PerfEventArray(array)) = ebpf.take_map(&format!("COUNTER_{index}"))
            else {
                bail!("no map for counter {index}");
            };
            events.push((event.clone(), array));
        }
        let mut counting = Self {
            events,
            threads: take(ebpf, "THREAD_COUNTS")?,
            settle: descriptor(ebpf, "settle_counts")?,
            windows,
            open: Vec::new(),
        };
        counting.reopen()?;
        // A tracepoint calls its users in order, so a counter of this one has counted the thread that leaves.
        programs::attach(ebpf, "switch_counts", "sched_switch")?;
        counting.windows.open(window::COUNTS, 0, 0)?;
        counting.settle_each_cpu()?;
        Ok(counting)
    }

    /// Replaces the events by new ones on the CPUs that are online now.
    pub fn reopen(&mut self) -> Result<()> {
        self.settle_each_cpu()?;
        let (mut fresh, pinned) = (Vec::new(), !reads_counter_times());
        for cpu in cpus::online()? {
            for (event, array) in &self.events {
                let Some(encoding) = event.encoding_on(cpu) else {
                    continue;
                };
                let counted = Sampled {
                    encoding,
                    period: 0,
                    user: event.user,
                    kernel: event.kernel,
                };
                let opened = PerfEvent::counting(counted, cpu, pinned).and_then(|opened| {
                    opened.enable()?;
                    bpf::put_event(array.fd().as_fd(), cpu, opened.as_fd())?;
                    Ok(opened)
                });
                fresh.extend(unless_offline(opened).map_err(|error| {
                    failure(
                        format!("cannot count {} on CPU {cpu}: {error}", event.name),
                        "`caliper info` says what this host and user can do",
                    )
                })?);
            }
        }
        self.open = fresh;
        Ok(())
    }

    /// Gives the last records of the threads that are still there.
    pub fn stop(&self) -> Result<Vec<Vec<u8>>> {
        self.windows.close(window::COUNTS)?;
        self.settle_each_cpu()?;
        let mut records = Vec::new();
        for entry in self.threads.iter() {
            let (_, Plain(mut thread)) = entry.context("cannot read the threads' counts")?;
            thread.sample.header.time_ns = clock::now_ns();
            records.push(thread.record().to_vec());
        }
        Ok(records)
    }

    /// A thread that never leaves its CPU would otherwise go uncounted.
    fn settle_each_cpu(&self) -> Result<()> {
        for cpu in cpus::online()? {
            match bpf::run_on_cpu(self.settle.as_fd(), cpu) {
                // It has just gone offline, and its last thread has been settled.
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {}
                outcome => {
                    outcome.with_context(|| format!("cannot read the counters of CPU {cpu}"))?
                }
            }
        }
        Ok(())
    }
}
