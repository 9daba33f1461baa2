//! The pressure of the measured cgroups, and the throttling by their limits and their ancestors'.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use caliper_model::{CgroupPressure, HostReading, Pressure, Throttling};
use caliper_sys::cgroup::{Bandwidth, Hierarchy};
use caliper_sys::clock::{self, Epoch};
use caliper_sys::load;
use rustc_hash::{FxHashMap, FxHashSet};

/// This bounds the cost of a reading, however many cgroups the host has.
pub const MAX_WATCHED: usize = 128;
/// The most cgroups and processes whose activity is kept between two readings.
const MAX_ACTIVE: usize = 8 * MAX_WATCHED;

pub struct CgroupMonitor {
    /// The hierarchy that names the run's cgroups, and the one that has the limits.
    naming: Option<Hierarchy>,
    limiting: Option<Hierarchy>,
    /// By path: the totals, and when they were read.
    watched: BTreeMap<String, (Pressure, u64)>,
    /// By folder.
    limits: BTreeMap<PathBuf, Limit>,
    /// The folders that were found to have no limit since the last reading.
    unlimited: FxHashSet<PathBuf>,
    /// For how long each cgroup has wanted a CPU since then. It is kept by PID too where a cgroup's
    /// path does not tell its limits.
    active: FxHashMap<(String, u32), u64>,
}

struct Limit {
    totals: Bandwidth,
    read_ns: u64,
    applies_to: BTreeSet<String>,
}

impl CgroupMonitor {
    pub fn new(naming: Option<Hierarchy>) -> Self {
        Self {
            naming,
            limiting: Hierarchy::of_cpu_controller(),
            watched: BTreeMap::new(),
            limits: BTreeMap::new(),
            unlimited: FxHashSet::default(),
            active: FxHashMap::default(),
        }
    }

    pub fn watched(&self) -> usize {
        self.watched.len()
    }

    /// Starts to count for a cgroup that has this process, if there is room.
    pub fn watch(&mut self, path: &str, pid: u32) {
        if self.watched.len() < MAX_WATCHED
            && !self.watched.contains_key(path)
            && let Some(folder) = self.folder_of(path)
        {
            let totals = (load::cgroup_pressure(&folder), clock::now_ns());
            self.watched.insert(path.to_owned(), totals);
            self.find_limits(path, pid);
        }
    }

    pub fn note_activity(&mut self, path: &str, pid: u32, ns: u64) {
        let pid = if self.is_one_hierarchy() { 0 } else { pid };
        *self.active.entry((path.to_owned(), pid)).or_default() += ns;
        if self.active.len() > 2 * MAX_ACTIVE {
            self.active = self.take_active().into_iter().take(MAX_ACTIVE).collect();
        }
    }

    /// The busiest comes first.
    fn take_active(&mut self) -> Vec<((String, u32), u64)> {
        let mut active = Vec::from_iter(std::mem::take(&mut self.active));
        active.sort_unstable_by_key(|&(_, ns)| Reverse(ns));
        active
    }

    fn is_one_hierarchy(&self) -> bool {
        self.naming.as_ref().map(Hierarchy::id) == self.limiting.as_ref().map(Hierarchy::id)
    }

    fn folder_of(&self, path: &str) -> Option<PathBuf> {
        self.naming.as_ref()?.folder_of(path)
    }

    fn find_limits(&mut self, path: &str, pid: u32) -> Option<()> {
        let hierarchy = self.limiting.as_ref()?;
        let own = if self.is_one_hierarchy() {
            hierarchy.folder_of(path)?
        } else {
            hierarchy.folder_of(&hierarchy.path_of(pid)?)?
        };
        let is_mounted = |folder: &&Path| folder.starts_with(hierarchy.mount_point());
        for folder in own.ancestors().take_while(is_mounted) {
            if let Some(limit) = self.limits.get_mut(folder) {
                limit.applies_to.insert(path.to_owned());
            } else if self.unlimited.contains(folder) {
                continue;
            } else if let Some(totals) = Bandwidth::read(folder) {
                let limit = Limit {
                    totals,
                    read_ns: clock::now_ns(),
                    applies_to: [path.to_owned()].into(),
                };
                self.limits.insert(folder.to_owned(), limit);
            } else {
                self.unlimited.insert(folder.to_owned());
            }
        }
        Some(())
    }

    /// Adds what has happened since the last time, and turns to the cgroups that were busiest.
    /// Gives how many were active.
    pub fn fill(&mut self, reading: &mut HostReading, epoch: Epoch) -> usize {
        let active = self.take_active();
        let mut ranks = FxHashMap::default();
        for ((path, _), _) in &active {
            let next = ranks.len();
            ranks.entry(path.as_str()).or_insert(next);
        }
        self.read_pressure(reading, epoch, |path| ranks.contains_key(path));
        self.read_limits(reading, epoch);

        let is_wanted = |path: &str| ranks.get(path).is_some_and(|&rank| rank < MAX_WATCHED);
        let mut spare = MAX_WATCHED.saturating_sub(ranks.len());
        self.watched.retain(|path, _| {
            is_wanted(path) || spare.checked_sub(1).map(|left| spare = left).is_some()
        });
        self.unlimited.clear();
        for (place, ((path, pid), _)) in active.iter().enumerate() {
            if is_wanted(path) {
                self.watch(path, *pid);
            }
            // A limit can be set, and a process moved, at any time.
            if place < MAX_WATCHED {
                self.find_limits(path, *pid);
            }
        }
        self.limits.retain(|_, limit| {
            (limit.applies_to).retain(|path| self.watched.contains_key(path));
            !limit.applies_to.is_empty()
        });
        ranks.len()
    }

    fn read_pressure(
        &mut self,
        reading: &mut HostReading,
        epoch: Epoch,
        is_active: impl Fn(&str) -> bool,
    ) {
        for (path, (before, start_ns)) in std::mem::take(&mut self.watched) {
            let Some(folder) = self.folder_of(&path).filter(|folder| folder.exists()) else {
                continue;
            };
            let totals = load::cgroup_pressure(&folder);
            if is_active(&path) || totals != before {
                reading.cgroups.push(CgroupPressure {
                    start: epoch.micros(start_ns).min(reading.end),
                    cgroup: path.clone(),
                    pressure: totals.since(before),
                });
            }
            self.watched.insert(path, (totals, clock::now_ns()));
        }
    }

    fn read_limits(&mut self, reading: &mut HostReading, epoch: Epoch) {
        let Some(hierarchy) = &self.limiting else {
            return;
        };
        self.limits.retain(|folder, limit| {
            let Some(totals) = Bandwidth::read(folder) else {
                return false;
            };
            let added = totals.since(std::mem::replace(&mut limit.totals, totals));
            let start_ns = std::mem::replace(&mut limit.read_ns, clock::now_ns());
            if let Some(added) = added.filter(|added| added.periods > 0 || added.throttled_ns > 0)
                && let Some(cgroup) = hierarchy.path_of_folder(folder)
            {
                reading.throttling.push(Throttling {
                    start: epoch.micros(start_ns).min(reading.end),
                    cgroup,
                    applies_to: limit.applies_to.iter().cloned().collect(),
                    quota_ns: added.quota_ns,
                    period_ns: added.period_ns,
                    periods: added.periods,
                    throttled_periods: added.throttled_periods,
                    throttled_ns: added.throttled_ns,
                });
            }
            true
        });
    }
}
