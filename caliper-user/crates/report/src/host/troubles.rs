//! What was wrong with the host. The summary, the tables and the advice all go by this one judgement.

use std::cmp::Reverse;

use caliper_model::{Holder, Pressure};
use caliper_profile::host::{Delays, Held, HolderKey, HostTotals, Limit, Stalls};
use itertools::Itertools;

use crate::numbers::{count, span};
use crate::shorten;

/// Of a limit's periods.
const THROTTLED: f64 = 0.05;
/// Of the time that threads were runnable.
const WAITING: f64 = 0.1;
/// Of the selected time.
const STALLED: f64 = 0.1;
/// Of the time of all CPUs.
const STOLEN: f64 = 0.05;
/// Starting a program explains any share of a shorter time.
const LEAST_NS: u64 = 100_000_000;
/// A holder with fewer samples, or a smaller share of the wait, is not named.
const FEWEST_SAMPLES: u64 = 3;
const LEAST_HELD: f64 = 0.02;

pub struct Troubles<'a> {
    /// In these, the worst comes first.
    pub limits: Vec<Throttled<'a>>,
    pub stalls: Vec<Stall<'a>>,
    pub waiting: Option<Waiting<'a>>,
    pub steal: Option<f64>,
}

pub struct Throttled<'a> {
    pub cgroup: &'a str,
    pub limit: Limit,
}

pub struct Stall<'a> {
    pub resource: Resource,
    /// `None` for the whole host.
    pub cgroup: Option<&'a str>,
    pub ns: u64,
    pub length_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    Cpu,
    Memory,
    Io,
}

pub struct Waiting<'a> {
    pub delay: Delays,
    /// What the holders' times are shares of. Those are sampled, so they may pass the account.
    pub whole_ns: u64,
    /// Of the selected processes themselves, and of all that are not.
    pub own_ns: u64,
    pub others_ns: u64,
    /// Those that are worth naming, the largest first.
    pub holders: Vec<(&'a HolderKey, &'a Held)>,
}

pub fn fraction(part: u64, whole: u64) -> f64 {
    (part as f64 / whole.max(1) as f64).min(1.0)
}

pub fn whole_percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * fraction(part, whole))
}

fn matters(ns: u64, whole: u64, least: f64) -> bool {
    ns >= LEAST_NS && fraction(ns, whole) >= least
}

/// `0.25 CPUs`.
pub fn cpus(number: f64) -> String {
    let rounded = (number * 100.0).round() / 100.0;
    format!("{rounded} CPU{}", if rounded == 1.0 { "" } else { "s" })
}

pub fn cgroup_name(path: &str) -> String {
    shorten::start_cut(path, 60)
}

impl<'a> Troubles<'a> {
    pub fn of(host: &'a HostTotals) -> Self {
        let limits = (host.limits.iter()).map(|(cgroup, &limit)| Throttled { cgroup, limit });
        let limits = limits.filter(|of| of.limit.throttled_periods > 1 && of.share() >= THROTTLED);
        let limits = Vec::from_iter(limits.sorted_by_key(|of| Reverse(of.limit.throttled_ns)));
        let waiting = Waiting::of(host);
        // Pressure on the CPU is these same waits, where they were measured.
        let is_said = !limits.is_empty() || !host.delays.is_empty();
        let mut stalls = stalls(host);
        stalls.retain(|stall| stall.resource != Resource::Cpu || !is_said);
        let (stolen, total) = (host.cpu.steal_ns, host.cpu.total_ns());
        Self {
            limits,
            stalls,
            waiting,
            steal: matters(stolen, total, STOLEN).then(|| fraction(stolen, total)),
        }
    }

    /// The worst stall on each resource.
    pub fn describe_pressure(&self) -> Option<String> {
        let worst = self.stalls.iter().unique_by(|stall| stall.resource);
        (!self.stalls.is_empty()).then(|| worst.map(Stall::describe).join("; "))
    }
}

/// The host's pressure counts only if that of the selected cgroups is not known.
fn stalls(host: &HostTotals) -> Vec<Stall<'_>> {
    let cgroups = host
        .cgroups
        .iter()
        .filter(|(_, stalls)| stalls.length_ns > 0);
    let mut places = Vec::from_iter(cgroups.map(|(path, stalls)| (Some(path.as_str()), stalls)));
    if places.is_empty() {
        places.push((None, &host.pressure));
    }
    let mut found = Vec::new();
    for (
        cgroup,
        &Stalls {
            length_ns,
            pressure,
        },
    ) in places
    {
        for resource in [Resource::Cpu, Resource::Memory, Resource::Io] {
            let ns = resource.stalled_ns(pressure).unwrap_or(0);
            // A cgroup that was seldom there has had little of the selected time.
            if matters(ns, length_ns.max(host.pressure.length_ns / 10), STALLED) {
                found.push(Stall {
                    resource,
                    // The root's pressure is the host's.
                    cgroup: cgroup.filter(|&path| path != "/"),
                    ns,
                    length_ns,
                });
            }
        }
    }
    found.sort_by_key(|stall| Reverse(stall.ns));
    found
}

impl Resource {
    pub fn stalled_ns(self, pressure: Pressure) -> Option<u64> {
        match self {
            Self::Cpu => pressure.cpu_some_ns,
            Self::Memory => pressure.memory_some_ns,
            Self::Io => pressure.io_some_ns,
        }
    }
}

impl Stall<'_> {
    pub fn describe(&self) -> String {
        let resource = match self.resource {
            Resource::Cpu => "a CPU",
            Resource::Memory => "memory",
            Resource::Io => "I/O",
        };
        let place = (self.cgroup).map_or("on the host".into(), |path| {
            format!("in {}", cgroup_name(path))
        });
        let share = whole_percent(self.ns, self.length_ns);
        format!("tasks {place} waited for {resource} {share} of the time")
    }
}

impl Throttled<'_> {
    pub fn share(&self) -> f64 {
        fraction(self.limit.throttled_periods, self.limit.periods)
    }

    pub fn describe(&self) -> String {
        format!(
            "{} hit its limit of {} in {} of {} periods, and was held back for {}",
            cgroup_name(self.cgroup),
            cpus(self.limit.cpus),
            count(self.limit.throttled_periods),
            count(self.limit.periods),
            span(self.limit.throttled_ns),
        )
    }
}

impl<'a> Waiting<'a> {
    fn of(host: &'a HostTotals) -> Option<Self> {
        let delay = host.delay();
        let held_ns = |is_own: bool| {
            let holders = host.holders.iter();
            let holders = holders.filter(|(key, _)| (key.holder == Holder::Target) == is_own);
            holders.fold(0u64, |sum, (_, held)| sum.saturating_add(held.wait_ns))
        };
        let (own_ns, others_ns) = (held_ns(true), held_ns(false));
        let whole_ns = delay.wait_ns.max(own_ns.saturating_add(others_ns));
        let holders = host.holders.iter().filter(|(_, held)| {
            held.samples >= FEWEST_SAMPLES && fraction(held.wait_ns, whole_ns) >= LEAST_HELD
        });
        matters(delay.wait_ns, delay.runnable_ns(), WAITING).then(|| Self {
            delay,
            whole_ns,
            own_ns,
            others_ns,
            holders: holders
                .sorted_by_key(|(_, held)| Reverse(held.wait_ns))
                .collect(),
        })
    }

    pub fn describe_delay(&self) -> String {
        let share = whole_percent(self.delay.wait_ns, self.delay.runnable_ns());
        format!(
            "{} for a CPU, {share} of its runnable time",
            span(self.delay.wait_ns)
        )
    }

    /// `hog (PID 7) 61%, its own threads 30%`, for the largest few.
    pub fn describe_holders(&self) -> Option<String> {
        let others = self
            .holders
            .iter()
            .filter(|(key, _)| key.holder != Holder::Target);
        let others = others.take(2).map(|(key, held)| match held.pid {
            Some(pid) => (format!("{} (PID {pid})", holder_name(key)), held.wait_ns),
            None => (holder_name(key).to_owned(), held.wait_ns),
        });
        let has_own = self
            .holders
            .iter()
            .any(|(key, _)| key.holder == Holder::Target);
        let own = has_own.then(|| ("its own threads".to_owned(), self.own_ns));
        let all = others.chain(own).sorted_by_key(|&(_, ns)| Reverse(ns));
        let text = all
            .map(|(name, ns)| format!("{name} {}", whole_percent(ns, self.whole_ns)))
            .join(", ");
        (!text.is_empty()).then_some(text)
    }

    pub fn describe(&self) -> String {
        match self.describe_holders() {
            Some(holders) => format!("{}, behind {holders}", self.describe_delay()),
            None => self.describe_delay(),
        }
    }
}

pub fn holder_name(key: &HolderKey) -> &str {
    match (&key.process, key.holder) {
        (Some(name), _) => name,
        (None, Holder::Outside) => "processes outside this PID namespace",
        (None, _) => "other processes",
    }
}
