//! The sampling events: one for each source and CPU, with the eBPF program linked to it.
//!
//! Events that follow a task would miss short processes, as each child starts a full period anew.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_common::config::cookie;
use caliper_common::statistics::clock_time;
use caliper_model::Unit;
use caliper_plan::{Plan, Sampler, SamplerKind};
use caliper_sys::events::Encoding;
use caliper_sys::perf::{PerfEvent, Reading, Sampled, unless_offline};
use caliper_sys::{bpf, clock, cpus};
use perf_event_open_sys::bindings as abi;

use super::accounts::Activity;

pub struct Events {
    program: OwnedFd,
    /// A cgroup that covers the target, so that others are not interrupted.
    scope: Option<File>,
    /// One for each CPU, while there are scoped events.
    anchors: Vec<PerfEvent>,
    pub sources: Vec<SourceEvents>,
    /// The length of the agent's intervals.
    pub interval: Option<Duration>,
}

pub struct SourceEvents {
    pub source: Sampler,
    /// The source's period, or a longer one that keeps within its rate.
    pub mean_period: u64,
    pub on_cpus: Vec<CpuEvent>,
    online_cpus: u32,
    /// The sum of the events that have been closed.
    closed: Reading,
    /// Since when it has been on, and how long its earlier turns were.
    enabled_ns: Option<u64>,
    earlier_ns: u64,
}

pub struct CpuEvent {
    pub cpu: u32,
    pub event: PerfEvent,
    pub period: u64,
    /// What the CPU's ledger said when the period was drawn: all runs, and the samples sent.
    pub drawn_at: (u64, u64),
    _link: OwnedFd,
}

impl Events {
    /// The events are disabled.
    pub fn open(plan: &Plan, program: OwnedFd, scope: Option<File>) -> Result<Self> {
        let cpus = cpus::online()?.len() as u64;
        let sources = plan.samplers().map(|source| {
            // On a whole host, every CPU may well be busy.
            let shortest = source.max_rate.zip(source.event.ns_per_count);
            let shortest = shortest.filter(|_| plan.target.system_wide);
            let shortest = shortest.map(|(rate, ns)| 1e9 * cpus as f64 / rate as f64 / ns);
            SourceEvents {
                source: source.clone(),
                mean_period: source.period.max(shortest.unwrap_or(0.0) as u64),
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
            sources: sources.collect(),
            interval: plan.continuous.map(|it| it.interval),
        };
        if let Err(error) = events.reopen() {
            if events.scope.take().is_none() {
                return Err(error);
            }
            log::debug!("this kernel cannot scope the events to the target's cgroup");
            events.reopen()?;
        }
        Ok(events)
    }

    /// Gives whether the events had been scoped.
    pub fn widen(&mut self) -> Result<bool> {
        let was_scoped = self.scope.take().is_some();
        if was_scoped {
            self.reopen()?;
        }
        Ok(was_scoped)
    }

    /// Replaces the events by new ones on the CPUs that are online now.
    pub fn reopen(&mut self) -> Result<()> {
        let online = cpus::online()?;
        self.anchors = self.open_anchors(&online)?;
        for index in 0..self.sources.len() {
            let fresh = online
                .iter()
                .map(|&cpu| self.open_on(index, cpu).transpose());
            let fresh = fresh.flatten().collect::<Result<Vec<_>>>()?;
            let source = &mut self.sources[index];
            source.stop_events();
            source.closed = source.read();
            // Closing an event takes a while, so the new ones start first.
            let _old = std::mem::replace(&mut source.on_cpus, fresh);
            if source.enabled_ns.is_some() {
                source.enable()?;
            }
        }
        Ok(())
    }

    fn open_anchors(&self, online: &[u32]) -> Result<Vec<PerfEvent>> {
        let has_events = |it: &SourceEvents| !matches!(it.source.kind, SamplerKind::Waits { .. });
        let scope = self.scope.as_ref();
        let Some(scope) = scope.filter(|_| self.sources.iter().any(has_events)) else {
            return Ok(Vec::new());
        };
        let mut anchors = Vec::new();
        for &cpu in online {
            let anchor = unless_offline(PerfEvent::cgroup_anchor(cpu, scope.as_fd()));
            anchors.extend(anchor.map_err(|error| cannot_sample("the cgroup", cpu, &error))?);
        }
        Ok(anchors)
    }

    /// `None` if the CPU has just gone offline, or is not one for this source.
    fn open_on(&self, index: usize, cpu: u32) -> Result<Option<CpuEvent>> {
        let events = &self.sources[index];
        let (source, period) = (&events.source, events.draw_period());
        let encoding = match source.kind {
            SamplerKind::Perf if !events.is_clock() => source.event.encoding_on(cpu),
            // On a CPU all clocks are this one. The wall clock samples the running threads with
            // it, whose stacks no sweep can read.
            SamplerKind::Perf | SamplerKind::WallClock => Some(Encoding::new(
                abi::PERF_TYPE_SOFTWARE,
                abi::PERF_COUNT_SW_CPU_CLOCK.into(),
            )),
            SamplerKind::Waits { .. } => None,
        };
        let Some(encoding) = encoding else {
            return Ok(None);
        };
        let sampled = Sampled {
            encoding,
            period,
            user: source.event.user || events.is_clock(),
            kernel: source.event.kernel || events.is_clock(),
        };
        let opened = PerfEvent::sampling(sampled, cpu, self.scope.as_ref().map(File::as_fd));
        let mut cookie = index as u64;
        if source.stacks {
            cookie |= cookie::STACKS;
        }
        if source.data_addresses {
            cookie |= cookie::DATA_ADDRESSES;
        }
        if events.is_clock() {
            cookie |= cookie::CLOCK;
            if !source.event.user {
                cookie |= cookie::NOT_USER;
            }
            if !source.event.kernel {
                cookie |= cookie::NOT_KERNEL;
            }
        }
        let linked = opened.and_then(|event| {
            let link = bpf::link_to_event(self.program.as_fd(), event.as_fd(), cookie)?;
            Ok(CpuEvent {
                cpu,
                event,
                period,
                drawn_at: (0, 0),
                _link: link,
            })
        });
        unless_offline(linked).map_err(|error| cannot_sample(&source.event.name, cpu, &error))
    }
}

fn cannot_sample(what: &str, cpu: u32, error: &io::Error) -> anyhow::Error {
    failure(
        format!("cannot sample {what} on CPU {cpu}: {error}"),
        "`caliper info` says what this host and user can do",
    )
}

impl SourceEvents {
    pub fn is_clock(&self) -> bool {
        self.source.event.unit == Unit::Ns
    }

    pub fn draw_period(&self) -> u64 {
        draw_period(&self.source, self.mean_period)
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

    fn active_ns(&self) -> u64 {
        self.earlier_ns + self.enabled_ns.map_or(0, |since| clock::now_ns() - since)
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

    pub fn activity(&self, reading: Reading) -> Activity {
        Activity {
            count: reading.count,
            active_ns: self.active_ns(),
            cpus: match self.source.kind {
                SamplerKind::Waits { .. } => self.online_cpus,
                _ => self.on_cpus.len() as u32,
            },
        }
    }
}

/// A period close to the mean would keep step with a program that the mean does, so the
/// middle quarter of the range is left out.
pub fn draw_period(source: &Sampler, mean: u64) -> u64 {
    let scale = mean as f64 / source.period as f64;
    let variation = (source.variation as f64 * scale) as u64;
    let variation = variation.min(mean - 1);
    let distance = rand::random_range(variation / 4..=variation);
    if rand::random() {
        mean + distance
    } else {
        mean - distance
    }
}
