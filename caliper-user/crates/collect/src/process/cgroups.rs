//! The paths of cgroups, and their rows.

use std::num::NonZero;
use std::time::{Duration, Instant};

use caliper_model::{Cgroup, CgroupId};
use caliper_sys::cgroup::{Hierarchy, Workloads};
use lru::LruCache;

const MAX_REMEMBERED: NonZero<usize> = NonZero::new(65536).unwrap();
/// After a cut, this many are remembered that no longer exist.
const MAX_REMOVED: usize = 1024;
const RESCAN_INTERVAL: Duration = Duration::from_secs(5);

pub struct Cgroups {
    hierarchy: Option<Hierarchy>,
    /// By the kernel's ID: the path, and its row once it has one.
    known: LruCache<u64, (String, Option<CgroupId>)>,
    scanned: Option<Instant>,
    /// How many the last scan found.
    existing: usize,
    workloads: Workloads,
    last_id: CgroupId,
    new_rows: Vec<Cgroup>,
}

impl Cgroups {
    pub fn new(hierarchy: Option<Hierarchy>) -> Self {
        Self {
            hierarchy,
            known: LruCache::sparse(MAX_REMEMBERED),
            scanned: None,
            existing: 0,
            workloads: Workloads::new(),
            last_id: 0,
            new_rows: Vec::new(),
        }
    }

    /// Learns the paths of all cgroups, unless it has just done so.
    pub fn scan(&mut self) {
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
    pub fn cut(&mut self) {
        if self.known.len() > self.existing + 2 * MAX_REMOVED {
            self.scanned = None;
            self.scan();
            while self.known.len() > self.existing + MAX_REMOVED {
                self.known.pop_lru();
            }
        }
        self.known.iter_mut().for_each(|(_, known)| known.1 = None);
        self.last_id = 0;
    }

    /// The kernel's ID of a running process's cgroup.
    pub fn of_process(&mut self, pid: u32) -> Option<u64> {
        let hierarchy = self.hierarchy.as_ref()?;
        let path = hierarchy.path_of(pid)?;
        let id = hierarchy.id_of(&path)?;
        self.known.get_or_insert(id, || (path, None));
        Some(id)
    }

    pub fn path(&self, id: u64) -> Option<&str> {
        Some(&self.known.peek(&id)?.0)
    }

    /// Learns of a new cgroup, and gives its path.
    pub fn add(&mut self, id: u64, parent: u64, name: &str) -> Option<&str> {
        let Some((parent, _)) = self.known.get(&parent) else {
            // The next sample in it starts a scan.
            self.scanned = None;
            return None;
        };
        let path = format!("{}/{name}", parent.trim_end_matches('/'));
        Some(&self.known.get_or_insert(id, || (path, None)).0)
    }

    pub fn take_rows(&mut self) -> Vec<Cgroup> {
        std::mem::take(&mut self.new_rows)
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
