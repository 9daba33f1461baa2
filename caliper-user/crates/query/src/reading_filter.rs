//! Applies a selection to the readings of the host.

use caliper_model::{Cgroup, Handling, Holder, HostReading, Micros};
use caliper_plan::CgroupSelection;
use caliper_profile::Profile;
use caliper_profile::ids::RunId;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct ReadingFilter<'a> {
    profile: &'a Profile,
    cgroups: &'a CgroupSelection,
    /// Whether each of the catalog's cgroups is selected, by path.
    known: FxHashMap<&'a str, bool>,
    /// The selected processes, if anything but a cgroup or a time has left one out.
    processes: Option<FxHashSet<(RunId, u32)>>,
}

impl<'a> ReadingFilter<'a> {
    pub fn new(profile: &'a Profile, cgroups: &'a CgroupSelection) -> Self {
        let (catalog, selection) = (&profile.catalog, &profile.selection);
        let mut ids = catalog.processes.iter().map(|(id, _)| id);
        let by_process =
            selection.by_sample || ids.any(|id| profile.handling(id) != Handling::Measure);
        let mut occupied = catalog.cgroups.map(|_| !by_process);
        let processes = by_process.then(|| {
            let sampled = profile.contexts.values().map(|context| context.cgroup);
            let homes = profile.measured_processes().map(|process| process.cgroup);
            (sampled.chain(homes).flatten()).for_each(|id| occupied[id] = true);
            let processes = profile.measured_processes();
            processes
                .map(|process| (process.run, process.image.pid))
                .collect()
        });
        let mut known = FxHashMap::<_, bool>::default();
        for (id, cgroup) in catalog.cgroups.iter() {
            *known.entry(cgroup.path.as_str()).or_default() |=
                selection.cgroups[id] && occupied[id];
        }
        Self {
            profile,
            cgroups,
            known,
            processes,
        }
    }

    /// `None` if it is not of the selected time.
    pub fn apply(&self, run: RunId, mut reading: HostReading) -> Option<HostReading> {
        if !self.has_time(run, reading.start, reading.end) {
            return None;
        }
        (reading.cgroups).retain(|row| self.has_cgroup(Some(&row.cgroup)));
        reading.throttling.retain_mut(|row| {
            row.applies_to.retain(|path| self.has_cgroup(Some(path)));
            !row.applies_to.is_empty()
        });
        let has = |pid: Option<u32>, cgroup: &Option<String>| {
            let has_pid = |all: &FxHashSet<_>| pid.is_some_and(|pid| all.contains(&(run, pid)));
            self.has_cgroup(cgroup.as_deref()) && self.processes.as_ref().is_none_or(has_pid)
        };
        reading.delays.retain(|row| has(row.pid, &row.cgroup));
        reading.neighbours.retain(|row| has(row.pid, &row.cgroup));
        // What was measured with the selected processes is a neighbour to them.
        for row in &mut reading.neighbours {
            if row.holder == Holder::Target && !has(row.holder_pid, &row.holder_cgroup) {
                row.holder = Holder::Neighbour;
            }
        }
        Some(reading)
    }

    /// A reading cannot be divided. It counts if half of it is selected, or it is half of what is.
    fn has_time(&self, run: RunId, start: Micros, end: Micros) -> bool {
        let range = (self.profile.selection.time).in_run(&self.profile.catalog.runs[run].run);
        let shared = end.min(range.end).saturating_sub(start.max(range.start));
        let shorter = (end - start).min(range.end.saturating_sub(range.start));
        range.contains(&start.midpoint(end)) || shared > 0 && shared > shorter / 2
    }

    fn has_cgroup(&self, path: Option<&str>) -> bool {
        let Some(path) = path else {
            return self.profile.selection.unknown_cgroup;
        };
        self.known.get(path).copied().unwrap_or_else(|| {
            self.processes.is_none()
                && self.cgroups.matches(&Cgroup {
                    id: 0,
                    path: path.to_owned(),
                    container: None,
                    pod: None,
                    namespace: None,
                })
        })
    }
}
