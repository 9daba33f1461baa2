//! Host context: what the machine and the measured cgroups went through while a run lasted.
//!
//! A reading stands by itself, so cgroups go by their paths. `None` is a figure that the kernel did
//! not give. The names of the fields are part of the format: add, but never change.

use serde::{Deserialize, Serialize};

use crate::named_values;
use crate::rows::Micros;

named_values!(Holder: Target = "target", Neighbour = "neighbour", Outside = "outside");

/// All that happened between two readings of the kernel's counters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostReading {
    pub start: Micros,
    pub end: Micros,
    pub cpu: Option<CpuTimes>,
    pub pressure: Pressure,
    pub cgroups: Vec<CgroupPressure>,
    pub throttling: Vec<Throttling>,
    pub delays: Vec<Delay>,
    pub neighbours: Vec<Contention>,
}

/// Summed over the CPUs. The five times do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuTimes {
    pub cpus: u32,
    pub user_ns: u64,
    /// With interrupts.
    pub system_ns: u64,
    pub idle_ns: u64,
    pub iowait_ns: u64,
    pub steal_ns: u64,
}

/// For how long some tasks, or all that were not idle, were stalled on each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pressure {
    pub cpu_some_ns: Option<u64>,
    pub cpu_full_ns: Option<u64>,
    pub memory_some_ns: Option<u64>,
    pub memory_full_ns: Option<u64>,
    pub io_some_ns: Option<u64>,
    pub io_full_ns: Option<u64>,
}

/// It ends with its reading, but may start at another time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CgroupPressure {
    pub start: Micros,
    pub cgroup: String,
    pub pressure: Pressure,
}

/// What one cgroup's limit on CPU time did. It ends with its reading, but may start at another time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throttling {
    pub start: Micros,
    /// In the hierarchy that has the CPU controller.
    pub cgroup: String,
    /// The measured cgroups that are under this limit.
    pub applies_to: Vec<String>,
    pub quota_ns: u64,
    pub period_ns: u64,
    /// Those in which the cgroup had work to do.
    pub periods: u64,
    pub throttled_periods: u64,
    /// Summed over the CPUs.
    pub throttled_ns: u64,
}

/// The scheduler's account of a measured process's threads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    /// `None` for several processes together.
    pub pid: Option<u32>,
    pub cgroup: Option<String>,
    pub run_ns: u64,
    /// Runnable, but not on a CPU.
    pub wait_ns: u64,
}

/// Samples of a measured thread that was in a CPU's run queue while another thread had that CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contention {
    /// Of the process that waited. `None` for several together.
    pub pid: Option<u32>,
    pub cgroup: Option<String>,
    pub holder: Holder,
    pub holder_process: Option<String>,
    pub holder_pid: Option<u32>,
    pub holder_cgroup: Option<String>,
    pub samples: u64,
    pub wait_ns: u64,
}

/// Whose thread had the CPU.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    Target,
    #[default]
    Neighbour,
    /// Outside Caliper's PID namespace, so nothing else is known of it.
    Outside,
}

impl CpuTimes {
    pub fn busy_ns(&self) -> u64 {
        self.user_ns.saturating_add(self.system_ns)
    }

    pub fn total_ns(&self) -> u64 {
        let rest = [self.idle_ns, self.iowait_ns, self.steal_ns];
        rest.into_iter().fold(self.busy_ns(), u64::saturating_add)
    }

    /// Combines each of its times with the same one of `other`.
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            cpus: self.cpus,
            user_ns: with(self.user_ns, other.user_ns),
            system_ns: with(self.system_ns, other.system_ns),
            idle_ns: with(self.idle_ns, other.idle_ns),
            iowait_ns: with(self.iowait_ns, other.iowait_ns),
            steal_ns: with(self.steal_ns, other.steal_ns),
        }
    }
}

impl Pressure {
    /// Combines each of its times with the same one of `other`.
    pub fn combine(self, other: Self, with: fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self {
            cpu_some_ns: with(self.cpu_some_ns, other.cpu_some_ns),
            cpu_full_ns: with(self.cpu_full_ns, other.cpu_full_ns),
            memory_some_ns: with(self.memory_some_ns, other.memory_some_ns),
            memory_full_ns: with(self.memory_full_ns, other.memory_full_ns),
            io_some_ns: with(self.io_some_ns, other.io_some_ns),
            io_full_ns: with(self.io_full_ns, other.io_full_ns),
        }
    }

    /// What has been added to the kernel's totals since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, |now, earlier| now?.checked_sub(earlier?))
    }
}
