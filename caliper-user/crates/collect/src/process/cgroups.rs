//! The paths of cgroups, and their rows.

use std::time::{Duration, Instant};

use caliper_model::{Cgroup, CgroupId};
use caliper_sys::cgroup::{Hierarchy, Workloads};
use lru::LruCache;

/// For an entry, besides its path.
const ENTRY_BYTES: usize = 128;
const RESCAN_INTERVAL: Duration = Duration::from_secs(5);

pub struct Cgroups {
    hierarchy: Option<Hierarchy>,
    /// By the kernel's ID: the path, and its row once it has one.
    known: LruCache<u64, (String, Option<CgroupId>)>,
    scanned: Option<Instant>,
    bytes: usize,
    most_bytes: usize,
    workloads: Workloads,
    last_id: CgroupId,
    new_rows: Vec<Cgroup>,
}

impl Cgroups {
    pub fn new(hierarchy: Option<Hierarchy>, most_bytes: usize) -> Self {
        Self {
            hierarchy,
            known: LruCache::unbounded(),
            scanned: None,
            bytes: 0,
            most_bytes,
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
        for (id, path) in self
            .hierarchy
            .as_ref()
            .map(Hierarchy::scan)
            .unwrap_or_default()
        {
            self.remember(id, path);
        }
    }

    /// Those that were used longest ago make room. One that is needed again is looked up again.
    fn remember(&mut self, id: u64, path: String) {
        if self.known.get(&id).is_some() {
            return;
        }
        self.bytes += ENTRY_BYTES + path.len();
        while self.bytes > self.most_bytes
            && let Some((_, (old, _))) = self.known.pop_lru()
        {
            self.bytes -= ENTRY_BYTES + old.len();
        }
        self.known.put(id, (path, None));
    }

    /// Forgets the rows so far.
    pub fn cut(&mut self) {
        self.known.iter_mut().for_each(|(_, known)| known.1 = None);
        self.last_id = 0;
    }

    /// The kernel's ID of a running process's cgroup.
    pub fn of_process(&mut self, pid: u32) -> Option<u64> {
        let hierarchy = self.hierarchy.as_ref()?;
        let path = hierarchy.path_of(pid)?;
        let id = hierarchy.id_of(&path)?;
        self.remember(id, path);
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
        self.remember(id, path);
        self.path(id)
    }

    pub fn take_rows(&mut self) -> Vec<Cgroup> {
        std::mem::take(&mut self.new_rows)
    }

    /// Learns the path of a cgroup that this process is or was in, if that is still to be had.
    pub fn look_up(&mut self, id: u64, pid: u32) {
        if !self.known.contains(&id) && self.of_process(pid) != Some(id) {
            self.scan();
        }
    }

    /// The row of a cgroup that this process is or was in. `None` if it is not visible to us.
    pub fn row(&mut self, id: u64, pid: u32) -> Option<CgroupId> {
        self.look_up(id, pid);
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
