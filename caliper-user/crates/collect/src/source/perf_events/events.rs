//! The perf events of a run: on each CPU, and for a tree of processes also for each thread that it
//! started with. The threads that come later inherit them.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_common::statistics::clock_time;
use caliper_model::Unit;
use caliper_plan::{EventSpec, Plan, Sampler};
use caliper_sys::perf::{PerfEvent, Reading, Watched, unless_offline};
use caliper_sys::{clock, cpus};
use perf_event_open_sys::bindings::perf_event_attr;

use super::attributes::{Attributes, encoding_on};
use super::rings::{Ring, Stream, period_of};
use crate::source::cgroup_rules::Scope;
use crate::source::perf_records::Layout;

/// An event that has been enabled for this much less than the rest was on a CPU that went offline.
const LAG_NS: u64 = 500_000_000;

pub struct Events {
    pub attributes: Attributes,
    pub rings: Vec<Arc<Ring>>,
    pub samplers: Vec<SamplerEvents>,
    counters: Vec<EventSpec>,
    side_band: Vec<PerfEvent>,
    /// For events of whole CPUs: a cgroup that covers the target, so that others are not interrupted.
    pub scope: Option<Scope>,
    /// The CPUs that have such events, and since when.
    online: (Vec<u32>, u64),
    /// The anchors of a scope, and the groups that are read at context switches.
    others: Vec<PerfEvent>,
}

pub struct SamplerEvents {
    pub sampler: Sampler,
    pub period: u64,
    open: Vec<PerfEvent>,
    /// The sum of the events that have been closed.
    closed: Reading,
    /// Since when it has been on, and how long its earlier turns were.
    enabled_ns: Option<u64>,
    earlier_ns: u64,
}

impl Events {
    pub fn new(plan: &Plan, attributes: Attributes, rings: Vec<Arc<Ring>>) -> Result<Self> {
        let online = cpus::online()?;
        let samplers = plan.samplers().map(|sampler| SamplerEvents {
            sampler: sampler.clone(),
            period: period_of(sampler, plan, online.len()),
            open: Vec::new(),
            closed: Reading::default(),
            enabled_ns: None,
            earlier_ns: 0,
        });
        Ok(Self {
            attributes,
            rings,
            samplers: samplers.collect(),
            counters: plan.counters.clone(),
            side_band: Vec::new(),
            scope: None,
            online: (online, 0),
            others: Vec::new(),
        })
    }

    pub fn cpus(&self) -> &[u32] {
        &self.online.0
    }

    /// The side band comes last, so that a thread whose fork it reports has inherited all the rest.
    pub fn watch_thread(&mut self, tid: u32) -> io::Result<()> {
        let watched = Watched::Thread(tid);
        for ring in self.rings.iter().rev() {
            if let Stream::Sampler(index) = ring.stream {
                self.samplers[index].open_on(ring, watched, &self.attributes)?;
            } else {
                let event = open(self.attributes.side_band(), watched, ring)?;
                event.enable()?;
                self.side_band.push(event);
            }
        }
        Ok(())
    }

    /// Replaces any earlier events by ones on the CPUs that are online now. They cover the whole host
    /// if the kernel cannot scope them.
    pub fn watch_cpus(&mut self) -> Result<()> {
        self.online = (cpus::online()?, clock::now_ns());
        let mut opened = self.open_on_cpus();
        if opened.is_err() && self.scope.take().is_some() {
            opened = self.open_on_cpus();
        }
        opened.map_err(|error| {
            failure(
                format!("cannot open the perf events of a CPU: {error}"),
                "`caliper info` says what this host and user can do; with -m, count fewer hardware events",
            )
        })
    }

    fn open_on_cpus(&mut self) -> io::Result<()> {
        self.side_band.clear();
        self.others.clear();
        self.samplers.iter_mut().for_each(SamplerEvents::close);
        let (scope, all) = (
            self.scope.as_ref().map(|of| of.folder.as_fd()),
            Watched::All(None),
        );
        for ring in self
            .rings
            .iter()
            .filter(|ring| self.online.0.contains(&ring.cpu))
        {
            let cpu = ring.cpu;
            let mut open_here = || {
                match ring.stream {
                    // A process may map a file while it is outside the scope.
                    Stream::SideBand => {
                        self.side_band
                            .push(open(self.attributes.side_band(), all, ring)?);
                        let anchor = scope.map(|scope| PerfEvent::cgroup_anchor(cpu, scope));
                        self.others.extend(anchor.transpose()?);
                    }
                    Stream::Sampler(index) => {
                        self.samplers[index].open_on(
                            ring,
                            Watched::All(scope),
                            &self.attributes,
                        )?;
                    }
                    _ => {
                        let leader = open(self.attributes.switches(), all, ring)?;
                        for event in &self.counters {
                            let encoding = encoding_on(event, cpu);
                            let member = encoding.map(|code| self.attributes.counting(event, code));
                            // The records have a count for each counter, on every type of core.
                            let member = member.unwrap_or_else(caliper_sys::perf::dummy);
                            self.others.push(leader.open_member(member, cpu)?);
                        }
                        leader.enable()?;
                        self.others.push(leader);
                    }
                }
                Ok(())
            };
            unless_offline(open_here())?;
        }
        self.side_band.iter().try_for_each(PerfEvent::enable)
    }

    /// Whether a CPU has come or gone since the events of whole CPUs were opened.
    pub fn have_cpus_changed(&self) -> bool {
        let (online, since_ns) = &self.online;
        let due_ns = (clock::now_ns() - since_ns).saturating_sub(LAG_NS);
        let lags = |event: &PerfEvent| event.read().is_ok_and(|read| read.enabled_ns < due_ns);
        cpus::online().is_ok_and(|now| now != *online) || self.side_band.iter().any(lags)
    }

    /// Ends all counting. The side band goes on.
    pub fn stop(&mut self) {
        self.samplers.iter_mut().for_each(SamplerEvents::disable);
        self.others.iter().for_each(|event| drop(event.disable()));
    }
}

/// A disabled event that writes to the ring.
fn open(mut attr: perf_event_attr, watched: Watched, ring: &Ring) -> io::Result<PerfEvent> {
    attr.read_format |= PerfEvent::READ_FORMAT;
    let event = PerfEvent::open_for(attr, watched, Some(ring.cpu))?;
    ring.receive_from(&event, Layout::of(&attr))?;
    Ok(event)
}

impl SamplerEvents {
    fn open_on(&mut self, ring: &Ring, watched: Watched, of_run: &Attributes) -> io::Result<()> {
        let Some(encoding) = encoding_on(&self.sampler.event, ring.cpu) else {
            return Ok(());
        };
        let attr = of_run.sampling(
            &self.sampler,
            encoding,
            (self.period, ring.shape.copy_bytes),
        );
        let event = open(attr, watched, ring)?;
        if self.enabled_ns.is_some() {
            event.enable()?;
        }
        self.open.push(event);
        Ok(())
    }

    pub fn close(&mut self) {
        self.stop_events();
        self.closed = self.read();
        self.open.clear();
    }

    pub fn enable(&mut self) -> io::Result<()> {
        self.enabled_ns.get_or_insert_with(clock::now_ns);
        self.open.iter().try_for_each(PerfEvent::enable)
    }

    pub fn disable(&mut self) {
        self.stop_events();
        self.earlier_ns = self.active_ns();
        self.enabled_ns = None;
    }

    fn stop_events(&self) {
        // It fails only for a CPU that is offline, where the event has stopped anyway.
        self.open.iter().for_each(|event| drop(event.disable()));
    }

    pub fn active_ns(&self) -> u64 {
        self.earlier_ns + self.enabled_ns.map_or(0, |since| clock::now_ns() - since)
    }

    /// With all that have inherited the events.
    pub fn read(&self) -> Reading {
        let is_clock = self.sampler.event.unit == Unit::Ns;
        let readings = self.open.iter().filter_map(|event| event.read().ok());
        readings.fold(self.closed, |sum, read| Reading {
            count: sum.count
                + if is_clock {
                    clock_time(read.count, read.running_ns)
                } else {
                    read.count
                },
            enabled_ns: sum.enabled_ns + read.enabled_ns,
            running_ns: sum.running_ns + read.running_ns,
        })
    }
}
