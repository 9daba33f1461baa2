//! Cgroups: their names, the kernel's rules on them, and the one that the events are scoped to.

use std::fs::File;
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use caliper_base::error::usage;
use caliper_base::text;
use caliper_common::config::MAX_CGROUP_RULES;
use caliper_common::record::CgroupMade;
use caliper_model::{Cgroup, CgroupId};
use caliper_plan::Plan;
use caliper_sys::cgroup::{Hierarchy, Workloads};
use lru::LruCache;

use super::event::c_string;
use super::pacer::Command;

/// The kernel's ID of the root of a hierarchy.
const ROOT: u64 = 1;
const MAX_REMEMBERED: NonZero<usize> = NonZero::new(65536).unwrap();
/// The agent keeps this many that no longer exist.
const MAX_REMOVED: usize = 1024;
const RESCAN_INTERVAL: Duration = Duration::from_secs(5);

struct Filter {
    path: String,
    verdict: u8,
    /// The cgroup that had the path last.
    id: u64,
}

pub struct Cgroups {
    hierarchy: Option<Hierarchy>,
    /// By the kernel's ID: the path, and its row once it has one.
    known: LruCache<u64, (String, Option<CgroupId>)>,
    scanned: Option<Instant>,
    /// How many the last scan found.
    existing: usize,
    workloads: Workloads,
    rules: HashMap<MapData, u64, u8>,
    /// The filters by path, which outlasts an ID when a service restarts.
    filters: Vec<Filter>,
    pacer: Sender<Command>,
    last_id: CgroupId,
    pub new_rows: Vec<Cgroup>,
}

impl Cgroups {
    pub fn new(
        plan: &Plan,
        rules: HashMap<MapData, u64, u8>,
        pacer: Sender<Command>,
    ) -> Result<Self> {
        let filter = &plan.cgroups;
        let mut cgroups = Self {
            hierarchy: filter.hierarchy.clone(),
            known: LruCache::sparse(MAX_REMEMBERED),
            scanned: None,
            existing: 0,
            workloads: Workloads::new(),
            rules,
            filters: Vec::new(),
            pacer,
            last_id: 0,
            new_rows: Vec::new(),
        };
        if plan.target.system_wide {
            cgroups.scan();
        }
        let admitted = filter.include.iter().map(|&id| (id, 1));
        for (id, verdict) in admitted.chain(filter.exclude.iter().map(|&id| (id, 0))) {
            cgroups.rules.insert(id, verdict, 0).map_err(|_| {
                let message = format!("the filters name more than {MAX_CGROUP_RULES} cgroups");
                usage(message, "name a cgroup above them")
            })?;
            let path = cgroups.known.get(&id).map(|(path, _)| path.clone());
            cgroups
                .filters
                .extend(path.map(|path| Filter { path, verdict, id }));
        }
        Ok(cgroups)
    }

    fn scan(&mut self) {
        if self
            .scanned
            .is_some_and(|at| at.elapsed() < RESCAN_INTERVAL)
        {
            return;
        }
        self.scanned = Some(Instant::now());
        self.existing = 0;
        for (id, path) in self.hierarchy.iter().flat_map(Hierarchy::scan) {
            self.known.get_or_insert(id, || (path, None));
            self.existing += 1;
        }
    }

    /// Forgets the rows so far, and the cgroups that were removed longest ago.
    pub fn renew(&mut self) {
        if self.known.len() > self.existing + 2 * MAX_REMOVED {
            self.scanned = None;
            self.scan();
            while self.known.len() > self.existing + MAX_REMOVED {
                self.known.pop_lru();
            }
        }
        self.known.iter_mut().for_each(|(_, known)| known.1 = None);
    }

    /// The kernel's ID of a running process's cgroup.
    pub fn of_process(&mut self, pid: u32) -> Option<u64> {
        let hierarchy = self.hierarchy.as_ref()?;
        let path = hierarchy.path_of(pid)?;
        let id = hierarchy.id_of(&path)?;
        self.known.get_or_insert(id, || (path, None));
        Some(id)
    }

    /// What the kernel's rules say of a cgroup in a system-wide run.
    pub fn admits(&mut self, id: Option<u64>) -> bool {
        let path = id.and_then(|id| self.known.get(&id)).map(|(path, _)| path);
        let under = |verdict| {
            let mut tops = self
                .filters
                .iter()
                .filter(|filter| filter.verdict == verdict);
            tops.any(|top| path.is_some_and(|path| Path::new(path).starts_with(&top.path)))
        };
        (under(1) || self.filters.iter().all(|filter| filter.verdict == 0)) && !under(0)
    }

    /// The lowest cgroup that covers a system-wide run, if events can be scoped to it.
    pub fn scope_of_filters(&self) -> Option<File> {
        let included = self.filters.iter().filter(|filter| filter.verdict == 1);
        Some(
            self.common_ancestor(included.map(|filter| filter.path.as_str()))?
                .1,
        )
    }

    /// The same for the cgroups of a tree's members. The kernel then reports any that leaves it.
    pub fn scope_of_tree(&mut self, members: &[Option<u64>]) -> Result<Option<File>> {
        let path = |id: &Option<u64>| Some(self.known.peek(id.as_ref()?)?.0.as_str());
        let paths: Option<Vec<&str>> = members.iter().map(path).collect();
        let (id, folder) = paths
            .and_then(|paths| self.common_ancestor(paths.into_iter()))
            .unzip();
        self.rules.insert(id.unwrap_or(ROOT), 1, 0)?;
        Ok(folder)
    }

    fn common_ancestor<'a>(&self, mut paths: impl Iterator<Item = &'a str>) -> Option<(u64, File)> {
        let hierarchy = self.hierarchy.as_ref().filter(|h| h.has_perf_event())?;
        let first = Path::new(paths.next()?);
        let top = paths.try_fold(first, |top, path| {
            top.ancestors()
                .find(|above| Path::new(path).starts_with(above))
        })?;
        let top = top.to_str()?;
        let id = hierarchy.id_of(top).filter(|&id| id != ROOT)?;
        Some((id, hierarchy.open(top).ok()?))
    }

    /// A member of the tree has left the scope.
    pub fn escaped(&mut self, since_ns: u64) {
        // Without the rule, the kernel only keeps reporting the escape.
        let _ = self.rules.insert(ROOT, 1, 0);
        self.widen(since_ns);
    }

    fn widen(&self, since_ns: u64) {
        // It fails only once the sampling has ended.
        let _ = self.pacer.send(Command::Widen { since_ns });
    }

    pub fn made(&mut self, made: &CgroupMade) {
        let Some((parent, _)) = self.known.get(&made.parent) else {
            // The next sample in it starts a scan.
            self.scanned = None;
            return;
        };
        let name = text::from_bytes(c_string(&made.name));
        let path = format!("{}/{name}", parent.trim_end_matches('/'));
        if let Some(filter) = self.filters.iter_mut().find(|filter| filter.path == path) {
            // An agent sees a service restart more often than the kernel's map has room for.
            let _ = self
                .rules
                .remove(&std::mem::replace(&mut filter.id, made.id));
            let verdict = filter.verdict;
            if let Err(error) = self.rules.insert(made.id, verdict, 0) {
                log::warn!("cannot follow the new cgroup {path}: {error}");
            }
            if verdict == 1 {
                self.widen(made.header.time_ns);
            }
        }
        self.known.get_or_insert(made.id, || (path, None));
    }

    /// The row of a cgroup. `None` if it is not visible to us.
    pub fn row(&mut self, id: u64) -> Option<CgroupId> {
        if !self.known.contains(&id) {
            self.scan();
        }
        let (path, row) = self.known.get_mut(&id)?;
        Some(*row.get_or_insert_with(|| {
            self.last_id = self.last_id.wrapping_add(1);
            let workload = self.workloads.identify(path);
            self.new_rows.push(Cgroup {
                id: self.last_id,
                path: path.clone(),
                container: workload.container,
                pod: workload.pod,
                namespace: workload.namespace,
            });
            self.last_id
        }))
    }
}
