//! Which cgroups a system-wide run measures, and the one that its perf events can be scoped to, so
//! that other work is not interrupted.

use std::fs::File;
use std::path::Path;

use caliper_plan::Plan;
use caliper_sys::procfs::{self, Stat};

use crate::process::Cgroups;

/// The kernel's ID of the root of a hierarchy.
pub const ROOT: u64 = 1;

/// They go by path, which outlasts an ID when a service restarts.
pub struct CgroupRules(Vec<Rule>);

struct Rule {
    path: String,
    includes: bool,
    /// The cgroup that had the path last.
    id: u64,
}

pub struct Scope {
    pub id: u64,
    pub path: String,
    pub folder: File,
}

impl CgroupRules {
    pub fn new(plan: &Plan, cgroups: &mut Cgroups) -> Self {
        if plan.target.system_wide {
            cgroups.scan();
        }
        let rule = |(id, includes)| {
            let path = cgroups.path(id)?.to_owned();
            Some(Rule { path, includes, id })
        };
        Self(Self::by_id(plan).filter_map(rule).collect())
    }

    /// Each cgroup that the filters name, with whether they include it.
    pub fn by_id(plan: &Plan) -> impl Iterator<Item = (u64, bool)> {
        let included = plan.cgroups.include.iter().map(|&id| (id, true));
        included.chain(plan.cgroups.exclude.iter().map(|&id| (id, false)))
    }

    pub fn matches(&self, path: Option<&str>) -> bool {
        let is_under = |includes| {
            let mut tops = self.0.iter().filter(|top| top.includes == includes);
            tops.any(|top| path.is_some_and(|path| Path::new(path).starts_with(&top.path)))
        };
        (is_under(true) || !self.0.iter().any(|rule| rule.includes)) && !is_under(false)
    }

    /// The processes that match, each with its cgroup. `found` hears of each before it is read.
    pub fn running(
        &self,
        cgroups: &mut Cgroups,
        mut found: impl FnMut(u32),
    ) -> Vec<(u32, Stat, Option<u64>)> {
        let describe = |pid| {
            let cgroup = cgroups.of_process(pid);
            (self.matches(cgroup.and_then(|id| cgroups.path(id)))).then(|| found(pid))?;
            Some((pid, procfs::living_thread(pid)?.1, cgroup))
        };
        procfs::pids().into_iter().filter_map(describe).collect()
    }

    pub fn scope(&self, plan: &Plan) -> Option<Scope> {
        let included = self.0.iter().filter(|rule| rule.includes);
        common_ancestor(plan, included.map(|rule| Some(rule.path.as_str())))
    }

    /// Gives a new cgroup the rule of its path. Gives the ID that had it, and whether it includes.
    pub fn renew(&mut self, id: u64, path: &str) -> Option<(u64, bool)> {
        let rule = self.0.iter_mut().find(|rule| rule.path == path)?;
        Some((std::mem::replace(&mut rule.id, id), rule.includes))
    }
}

/// The lowest cgroup above all of these, if they are all known and perf events can be scoped to it.
pub fn common_ancestor<'a>(
    plan: &Plan,
    mut paths: impl Iterator<Item = Option<&'a str>>,
) -> Option<Scope> {
    let hierarchy = plan.cgroups.hierarchy.as_ref();
    let hierarchy = hierarchy.filter(|hierarchy| hierarchy.has_perf_event())?;
    let first = Path::new(paths.next()??);
    let top = paths.try_fold(first, |top, path| {
        let path = Path::new(path?);
        top.ancestors().find(|above| path.starts_with(above))
    })?;
    let path = top.to_str()?.to_owned();
    Some(Scope {
        id: hierarchy.id_of(&path).filter(|&id| id != ROOT)?,
        folder: hierarchy.open(&path).ok()?,
        path,
    })
}
