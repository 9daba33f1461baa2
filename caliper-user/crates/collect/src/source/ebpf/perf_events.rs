//! The sampling events: one for each sampler and CPU, with the eBPF program linked to it.
//!
//! Events that follow a task would miss short processes, as each child starts a full period anew.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_common::config::cookie;
use caliper_common::statistics::{SampleStatistics, clock_time};
use caliper_model::Unit;
use caliper_plan::{Plan, Sampler, SamplerKind};
use caliper_sys::events::Encoding;
use caliper_sys::perf::{PerfEvent, Reading, Sampled, unless_offline};
use caliper_sys::{bpf, clock, cpus};
use perf_event_open_sys::bindings as abi;

use super::run_queues::QueueTimers;

/// A CPU's period is drawn again after this many samples of the target, or four times as many of
/// anything. Going by time would starve a target that runs less than one period between draws.
const SAMPLES_PER_DRAW: u64 = 16;
const MAX_DRAWS_PER_SECOND: f64 = 2000.0;

pub struct PerfEvents {
    program: OwnedFd,
    /// A cgroup that covers the target, so that others are not interrupted.
    scope: Option<File>,
    /// One for each CPU, while there are scoped events.
    anchors: Vec<PerfEvent>,
    samplers: Vec<SamplerEvents>,
    queue_timers: QueueTimers,
}

pub struct SamplerEvents {
    sampler: Sampler,
    /// The sampler's period, or a longer one that keeps within its rate.
    mean_period: u64,
    on_cpus: Vec<CpuEvent>,
    online_cpus: u32,
    /// The sum of the events that have been closed.
    closed: Reading,
    /// Since when it has been on, and how long its earlier turns were.
    enabled_ns: Option<u64>,
    earlier_ns: u64,
}

struct CpuEvent {
    cpu: u32,
    event: PerfEvent,
    period: u64,
    /// What the CPU's statistics said when the period was drawn: all runs, and the samples taken.
    drawn_at: (u64, u64),
    _link: OwnedFd,
}

impl PerfEvents {
    /// The events are disabled, and the timers running.
    pub fn open(
        plan: &Plan,
        program: OwnedFd,
        scope: Option<File>,
        queue_timers: QueueTimers,
    ) -> Result<Self> {
        let cpus = cpus::online()?.len() as u64;
        let samplers = plan.samplers().map(|sampler| {
            // On a whole host, every CPU may well be busy.
            let shortest = sampler.max_rate.zip(sampler.event.ns_per_count);
            let shortest = shortest.filter(|_| plan.target.system_wide);
            let shortest = shortest.map(|(rate, ns)| 1e9 * cpus as f64 / rate as f64 / ns);
            SamplerEvents {
                sampler: sampler.clone(),
                mean_period: sampler.period.max(shortest.unwrap_or(0.0) as u64),
                on_cpus: Vec::new(),
                online_cpus: cpus as u32,
                closed: Reading::default(),
                enabled_ns: None,
                earlier_ns: 0,
            }
        });
        let mut events = Self {
            program,
            scope,
            anchors: Vec::new(),
            samplers: samplers.collect(),
            queue_timers,
        };
        events.reopen()?;
        Ok(events)
    }

    pub fn of(&mut self, sampler: usize) -> &mut SamplerEvents {
        &mut self.samplers[sampler]
    }

    /// Gives whether the events had been scoped.
    pub fn widen(&mut self) -> Result<bool> {
        let was_scoped = self.scope.take().is_some();
        if was_scoped {
            self.reopen()?;
        }
        Ok(was_scoped)
    }

    /// Replaces the events by new ones on the CPUs that are online now. They cover the whole host if
    /// their cgroup has been removed, or the kernel cannot scope them.
    pub fn reopen(&mut self) -> Result<()> {
        self.replace_all().or_else(|error| {
            log::debug!("cannot scope the events to the target's cgroup: {error}");
            self.widen()?.then_some(()).ok_or(error)
        })
    }

    fn replace_all(&mut self) -> Result<()> {
        let online = cpus::online()?;
        self.anchors = self.open_anchors(&online)?;
        let (program, scope) = (self.program.as_fd(), self.scope.as_ref().map(File::as_fd));
        for (index, events) in self.samplers.iter_mut().enumerate() {
            let fresh = online
                .iter()
                .map(|&cpu| events.open_on(cpu, index, program, scope).transpose());
            let fresh = fresh.flatten().collect::<Result<Vec<_>>>()?;
            events.stop_events();
            events.closed = events.read();
            // Closing an event takes a while, so the new ones start first.
            let _old = std::mem::replace(&mut events.on_cpus, fresh);
            if events.enabled_ns.is_some() {
                events.enable()?;
            }
        }
        self.queue_timers.reopen(&online)
    }

    fn open_anchors(&self, online: &[u32]) -> Result<Vec<PerfEvent>> {
        let has_events = !self.samplers.iter().all(SamplerEvents::has_no_events);
        let Some(scope) = self.scope.as_ref().filter(|_| has_events) else {
            return Ok(Vec::new());
        };
        let mut anchors = Vec::new();
        for &cpu in online {
            let anchor = unless_offline(PerfEvent::cgroup_anchor(cpu, scope.as_fd()));
            anchors.extend(anchor.map_err(|error| cannot_sample("the cgroup", cpu, &error))?);
        }
        Ok(anchors)
    }
}

fn cannot_sample(what: &str, cpu: u32, error: &io::Error) -> anyhow::Error {
    failure(
        format!("cannot sample {what} on CPU {cpu}: {error}"),
        "`caliper info` says what this host and user can do",
    )
}

impl SamplerEvents {
    pub fn sampler(&self) -> &Sampler {
        &self.sampler
    }

    /// Whether its program counts for itself.
    pub fn has_no_events(&self) -> bool {
        matches!(self.sampler.kind, SamplerKind::Waits { .. }) || self.sampler.event.is_tracepoint()
    }

    fn is_clock(&self) -> bool {
        self.sampler.event.unit == Unit::Ns
    }

    /// `None` if the CPU has just gone offline, or is not one for this sampler.
    fn open_on(
        &self,
        cpu: u32,
        index: usize,
        program: BorrowedFd,
        scope: Option<BorrowedFd>,
    ) -> Result<Option<CpuEvent>> {
        let (sampler, is_clock) = (&self.sampler, self.is_clock());
        let encoding = match sampler.kind {
            _ if self.has_no_events() => None,
            SamplerKind::Perf if !is_clock => sampler.event.encoding_on(cpu),
            // On a CPU all clocks are this one. The wall clock samples the running threads with
            // it, whose stacks the task iterator cannot read.
            SamplerKind::Perf | SamplerKind::WallClock => Some(Encoding::new(
                abi::PERF_TYPE_SOFTWARE,
                abi::PERF_COUNT_SW_CPU_CLOCK.into(),
            )),
            SamplerKind::Waits { .. }
            | SamplerKind::Allocations { .. }
            | SamplerKind::LiveBlocks => None,
        };
        let Some(encoding) = encoding else {
            return Ok(None);
        };
        let period = draw_period(sampler, self.mean_period);
        let sampled = Sampled {
            encoding,
            period,
            user: sampler.event.user || is_clock,
            kernel: sampler.event.kernel || is_clock,
        };
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        let cookie = index as u64
            | bit(sampler.stacks, cookie::STACKS)
            | bit(sampler.data_addresses, cookie::DATA_ADDRESSES)
            | bit(sampler.stacks && encoding.precise > 0, cookie::PRECISE)
            | bit(is_clock, cookie::CLOCK)
            | bit(is_clock && !sampler.event.user, cookie::NOT_USER)
            | bit(is_clock && !sampler.event.kernel, cookie::NOT_KERNEL);
        let linked = PerfEvent::sampling(sampled, cpu, scope).and_then(|event| {
            Ok(CpuEvent {
                _link: bpf::link_to_event(program, event.as_fd(), cookie)?,
                cpu,
                event,
                period,
                drawn_at: (0, 0),
            })
        });
        unless_offline(linked).map_err(|error| cannot_sample(&sampler.event.name, cpu, &error))
    }

    pub fn enable(&mut self) -> Result<()> {
        self.enabled_ns.get_or_insert_with(clock::now_ns);
        Ok(self.on_cpus.iter().try_for_each(|on| on.event.enable())?)
    }

    pub fn disable(&mut self) {
        self.stop_events();
        self.earlier_ns = self.active_ns();
        self.enabled_ns = None;
    }

    pub fn active_ns(&self) -> u64 {
        self.earlier_ns + self.enabled_ns.map_or(0, |since| clock::now_ns() - since)
    }

    pub fn cpus(&self) -> u32 {
        if self.has_no_events() {
            self.online_cpus
        } else {
            self.on_cpus.len() as u32
        }
    }

    fn stop_events(&self) {
        for on in &self.on_cpus {
            // It fails only for a CPU that is offline, where the event has stopped anyway.
            let _ = on.event.disable();
        }
    }

    pub fn read(&self) -> Reading {
        let readings = self.on_cpus.iter().filter_map(|on| on.event.read().ok());
        let count = |reading: Reading| {
            if self.is_clock() {
                clock_time(reading.count, reading.running_ns)
            } else {
                reading.count
            }
        };
        readings.fold(self.closed, |sum, reading| Reading {
            count: sum.count + count(reading),
            enabled_ns: sum.enabled_ns + reading.enabled_ns,
            running_ns: sum.running_ns + reading.running_ns,
        })
    }

    pub fn mean_period(&self) -> u64 {
        self.mean_period
    }

    /// Takes a new mean, which applies at once if it differs, and draws the periods that are due.
    pub fn redraw(&mut self, mean_period: u64, by_cpu: &[SampleStatistics]) {
        let at_once = std::mem::replace(&mut self.mean_period, mean_period) != mean_period;
        for on in &mut self.on_cpus {
            let Some(statistics) = by_cpu.get(on.cpu as usize) else {
                continue;
            };
            let period = draw_period(&self.sampler, mean_period);
            let now = (statistics.runs, statistics.samples_taken());
            let is_due = now.0 >= on.drawn_at.0 + 4 * SAMPLES_PER_DRAW
                || now.1 >= on.drawn_at.1 + SAMPLES_PER_DRAW;
            // The program sees a restart only as a change of the period.
            if (is_due || at_once) && period != on.period && on.event.set_period(period).is_ok() {
                on.period = period;
                on.drawn_at = now;
            }
        }
    }

    /// How often [`Self::redraw`] should be called.
    pub fn draw_interval(&self) -> Duration {
        let ns_per_count = self
            .sampler
            .event
            .ns_per_count
            .unwrap_or(self.is_clock().into());
        let needed = match self.sampler.variation {
            0 => f64::MAX,
            _ => ns_per_count * self.mean_period as f64 * SAMPLES_PER_DRAW as f64 / 1e9,
        };
        let seconds = needed.max(self.on_cpus.len() as f64 / MAX_DRAWS_PER_SECOND);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

/// A period close to the mean would keep step with a program that the mean does, so the
/// middle quarter of the range is left out.
pub fn draw_period(sampler: &Sampler, mean: u64) -> u64 {
    let scale = mean as f64 / sampler.period as f64;
    let variation = (sampler.variation as f64 * scale) as u64;
    let variation = variation.min(mean - 1);
    let distance = rand::random_range(variation / 4..=variation);
    if rand::random() {
        mean + distance
    } else {
        mean - distance
    }
}
