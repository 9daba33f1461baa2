//! Tells the kernel whom to measure: the members of a tree, or the rules on cgroups.

use std::fs::File;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use caliper_base::error::{failure, usage};
use caliper_base::threads::lock;
use caliper_common::config::{MAX_CGROUP_RULES, MAX_MEMBERS};
use caliper_plan::Plan;
use caliper_sys::procfs::{self, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::object::take;
use crate::process::{Cgroups, ProcessTable};
use crate::source::cgroup_rules::{CgroupRules, ROOT, common_ancestor};

pub struct Target {
    members: HashMap<MapData, u32, u8>,
    rules: HashMap<MapData, u64, u8>,
    filters: CgroupRules,
    followed: Followed,
}

/// The PIDs whose mappings matter. `None` if all do.
#[derive(Clone)]
pub struct Followed(Option<Arc<Mutex<FxHashSet<u32>>>>);

impl Followed {
    pub fn contains(&self, pid: u32) -> bool {
        self.0.as_ref().is_none_or(|pids| lock(pids).contains(&pid))
    }

    pub fn insert(&self, pid: u32) {
        if let Some(pids) = &self.0 {
            lock(pids).insert(pid);
        }
    }

    /// Gives whether it was there.
    pub fn remove(&self, pid: u32) -> bool {
        self.0.as_ref().is_none_or(|pids| lock(pids).remove(&pid))
    }
}

impl Target {
    pub fn new(ebpf: &mut Ebpf, plan: &Plan, cgroups: &mut Cgroups) -> Result<Self> {
        let (include, exclude) = (&plan.cgroups.include, &plan.cgroups.exclude);
        let is_whole_host = plan.target.system_wide && include.is_empty() && exclude.is_empty();
        let mut target = Self {
            members: take(ebpf, "MEMBERS")?,
            rules: take(ebpf, "CGROUP_RULES")?,
            filters: CgroupRules::new(plan, cgroups),
            followed: Followed((!is_whole_host).then(Arc::default)),
        };
        for (id, includes) in CgroupRules::by_id(plan) {
            target
                .rules
                .insert(id, u8::from(includes), 0)
                .map_err(|_| {
                    let message = format!("the filters name more than {MAX_CGROUP_RULES} cgroups");
                    usage(message, "name a cgroup above them")
                })?;
        }
        Ok(target)
    }

    pub fn followed(&self) -> Followed {
        self.followed.clone()
    }

    /// Enters the processes that the run starts with. Gives the cgroup to scope the events to.
    pub fn scan(
        &mut self,
        plan: &Plan,
        launched: Option<u32>,
        table: &mut ProcessTable,
        cgroups: &mut Cgroups,
    ) -> Result<Option<File>> {
        let mut found = Vec::new();
        let scope = if plan.target.system_wide {
            found = self
                .filters
                .running(cgroups, |pid| self.followed.insert(pid));
            self.filters.scope(plan)
        } else {
            let members = self.enroll_tree(&plan.target.pids, launched)?.into_iter();
            found.extend(members.map(|(pid, stat)| (pid, stat, cgroups.of_process(pid))));
            let scope = common_ancestor(plan, found.iter().map(|(.., id)| cgroups.path((*id)?)));
            // With this rule, the kernel reports any member that leaves the scope.
            self.rules
                .insert(scope.as_ref().map_or(ROOT, |scope| scope.id), 1, 0)?;
            scope
        };
        table.add_running(found);
        Ok(scope.map(|scope| scope.folder))
    }

    fn enroll_tree(
        &mut self,
        roots: &[u32],
        launched: Option<u32>,
    ) -> Result<FxHashMap<u32, Stat>> {
        let mut found = Vec::from_iter(roots.iter().copied().chain(launched));
        let mut members = FxHashMap::default();
        // The kernel follows a member's forks from the moment that it is enrolled. Those before
        // then are in the next listing.
        while !found.is_empty() {
            for pid in found.drain(..) {
                self.followed.insert(pid);
                self.members.insert(pid, 1, 0).map_err(|_| {
                    let message = format!("the tree has more than {MAX_MEMBERS} processes");
                    failure(message, "measure it with --cgroup")
                })?;
                match procfs::living_thread(pid) {
                    Some((_, stat)) => drop(members.insert(pid, stat)),
                    None => drop(self.members.remove(&pid)),
                }
            }
            if launched.is_none() {
                let is_new = |pid: &u32| {
                    *pid != std::process::id()
                        && self.members.get(pid, 0).is_err()
                        && procfs::living_thread(*pid)
                            .is_some_and(|(_, stat)| members.contains_key(&stat.ppid))
                };
                found.extend(procfs::pids().into_iter().filter(is_new));
            }
        }
        Ok(members)
    }

    /// Stops the reports of members that are outside the scope.
    pub fn drop_scope(&mut self) {
        // Without the rule, the kernel only keeps reporting them.
        let _ = self.rules.insert(ROOT, 1, 0);
    }

    /// Gives a new cgroup the rule of its path. Gives true if it is one to measure.
    pub fn follow_cgroup(&mut self, id: u64, path: &str) -> bool {
        let Some((earlier, includes)) = self.filters.renew(id, path) else {
            return false;
        };
        // An agent sees a service restart more often than the kernel's map has room for.
        let _ = self.rules.remove(&earlier);
        if let Err(error) = self.rules.insert(id, u8::from(includes), 0) {
            log::warn!("cannot follow the new cgroup {path}: {error}");
        }
        includes
    }
}
