//! Tells the kernel whom to measure: the members of a tree, or the rules on cgroups. It also finds
//! the cgroup that the perf events can be scoped to, so that other work is not interrupted.

use std::fs::File;
use std::path::Path;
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

/// The kernel's ID of the root of a hierarchy.
const ROOT: u64 = 1;

pub struct Target {
    members: HashMap<MapData, u32, u8>,
    rules: HashMap<MapData, u64, u8>,
    /// By path, which outlasts an ID when a service restarts.
    filters: Vec<Filter>,
    followed: Followed,
}

struct Filter {
    path: String,
    includes: bool,
    /// The cgroup that had the path last.
    id: u64,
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
            filters: Vec::new(),
            followed: Followed((!is_whole_host).then(Arc::default)),
        };
        if plan.target.system_wide {
            cgroups.scan();
        }
        let included = include.iter().map(|&id| (id, true));
        for (id, includes) in included.chain(exclude.iter().map(|&id| (id, false))) {
            target
                .rules
                .insert(id, u8::from(includes), 0)
                .map_err(|_| {
                    let message = format!("the filters name more than {MAX_CGROUP_RULES} cgroups");
                    usage(message, "name a cgroup above them")
                })?;
            let path = cgroups.path(id).map(str::to_owned);
            target
                .filters
                .extend(path.map(|path| Filter { path, includes, id }));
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
            for pid in procfs::pids() {
                let cgroup = cgroups.of_process(pid);
                if self.matches(cgroup.and_then(|id| cgroups.path(id))) {
                    self.followed.insert(pid);
                    found.extend(procfs::living_thread(pid).map(|(_, stat)| (pid, stat, cgroup)));
                }
            }
            let included = self.filters.iter().filter(|filter| filter.includes);
            common_ancestor(plan, included.map(|filter| Some(filter.path.as_str())))
        } else {
            let members = self.enroll_tree(&plan.target.pids, launched)?.into_iter();
            found.extend(members.map(|(pid, stat)| (pid, stat, cgroups.of_process(pid))));
            let scope = common_ancestor(plan, found.iter().map(|(.., id)| cgroups.path((*id)?)));
            // With this rule, the kernel reports any member that leaves the scope.
            self.rules
                .insert(scope.as_ref().map_or(ROOT, |(id, _)| *id), 1, 0)?;
            scope
        };
        table.add_running(found);
        Ok(scope.map(|(_, folder)| folder))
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

    /// What the kernel's rules say of a cgroup in a system-wide run.
    fn matches(&self, path: Option<&str>) -> bool {
        let is_under = |includes| {
            let mut tops = self.filters.iter().filter(|top| top.includes == includes);
            tops.any(|top| path.is_some_and(|path| Path::new(path).starts_with(&top.path)))
        };
        (is_under(true) || !self.filters.iter().any(|filter| filter.includes)) && !is_under(false)
    }

    /// Stops the reports of members that are outside the scope.
    pub fn drop_scope(&mut self) {
        // Without the rule, the kernel only keeps reporting them.
        let _ = self.rules.insert(ROOT, 1, 0);
    }

    /// Gives a new cgroup the rule of its path. Gives true if it is one to measure.
    pub fn follow_cgroup(&mut self, id: u64, path: &str) -> bool {
        let Some(filter) = self.filters.iter_mut().find(|filter| filter.path == path) else {
            return false;
        };
        // An agent sees a service restart more often than the kernel's map has room for.
        let _ = self.rules.remove(&std::mem::replace(&mut filter.id, id));
        if let Err(error) = self.rules.insert(id, u8::from(filter.includes), 0) {
            log::warn!("cannot follow the new cgroup {path}: {error}");
        }
        filter.includes
    }
}

/// The lowest cgroup above all of these, if they are all known and perf events can be scoped to it.
fn common_ancestor<'a>(
    plan: &Plan,
    mut paths: impl Iterator<Item = Option<&'a str>>,
) -> Option<(u64, File)> {
    let hierarchy = plan
        .cgroups
        .hierarchy
        .as_ref()
        .filter(|hierarchy| hierarchy.has_perf_event())?;
    let first = Path::new(paths.next()??);
    let top = paths.try_fold(first, |top, path| {
        let path = Path::new(path?);
        top.ancestors().find(|above| path.starts_with(above))
    })?;
    let top = top.to_str()?;
    let id = hierarchy.id_of(top).filter(|&id| id != ROOT)?;
    Some((id, hierarchy.open(top).ok()?))
}
