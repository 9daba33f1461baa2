//! Tells the cgroups of processes and samples, and whether a system-wide run measures them.

use caliper_plan::Plan;

use crate::process::Cgroups;
use crate::source::cgroup_rules::{CgroupRules, ROOT};

pub struct CgroupFilter {
    /// Apart from the event processor's, which is on another thread and may be behind.
    cgroups: Cgroups,
    rules: CgroupRules,
    has_rules: bool,
    /// Whether a sample has stated a cgroup other than the root.
    states_cgroups: bool,
}

impl CgroupFilter {
    pub fn new(plan: &Plan, rules: CgroupRules) -> Self {
        Self {
            cgroups: Cgroups::new(plan.cgroups.hierarchy.clone(), plan.limits().cgroups),
            rules,
            has_rules: plan.target.system_wide && CgroupRules::by_id(plan).next().is_some(),
            states_cgroups: false,
        }
    }

    /// The cgroup that a sample states, or 0. Until some controller is first enabled below the root of
    /// cgroup v2, as systemd does at boot, the kernel states the root for every process.
    pub fn stated(&mut self, id: u64) -> u64 {
        self.states_cgroups |= id > ROOT;
        if self.states_cgroups { id } else { 0 }
    }

    /// 0 if the process is gone.
    pub fn cgroup_of(&mut self, pid: u32) -> u64 {
        self.cgroups.of_process(pid).unwrap_or(0)
    }

    /// `pid` is or was in that cgroup.
    pub fn matches(&mut self, id: u64, pid: u32) -> bool {
        if self.has_rules && id != 0 {
            self.cgroups.look_up(id, pid);
        }
        !self.has_rules || self.rules.matches(self.cgroups.path(id))
    }
}
