//! Learns from `/proc` what no record told: what was running before the run, what came into its
//! cgroups later, and what was in records that were lost.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::text;
use caliper_binary::deadline;
use caliper_common::config::MAX_MEMBERS;
use caliper_common::record::ImageKey;
use caliper_model::{Origin, ProcessId};
use caliper_sys::clock;
use caliper_sys::procfs::{self, Stat};
use rustc_hash::FxHashMap;

use super::event::c_string;
use super::image::{Image, Stage};
use super::kernel::args_limit;
use super::opener::{Opener, without_deleted};
use super::processes::{Processes, Sighting};
use super::space::Mapping;

/// A process can hold the lock on its mappings for as long as its file server is silent.
const LIMIT: Duration = Duration::from_secs(2);

/// Runs `read` on a thread of the process, if that is still the image with this stack afterwards.
fn read_image<T: Send + 'static>(
    image: &Image,
    read: impl FnOnce(u32) -> Option<T> + Send + 'static,
) -> Option<T> {
    let (pid, main_stack) = (image.row.pid, image.main_stack);
    let job = move || {
        let (tid, _) = procfs::living_thread(pid)?;
        let found = read(tid)?;
        (procfs::stat(tid)?.main_stack == main_stack).then_some(found)
    };
    (main_stack != 0).then(|| deadline::run(LIMIT, job))??
}

fn mappings(opener: &Opener, tid: u32) -> Option<Vec<Mapping>> {
    let regions = procfs::executable_regions(tid)?;
    Some(regions.iter().map(|r| opener.found(tid, r)).collect())
}

impl Processes {
    /// Enters the processes that the run starts with. Gives the cgroup to scope the events to.
    pub fn survey(&mut self) -> Result<Option<File>> {
        if self.context.plan.target.system_wide {
            self.survey_host();
            return Ok(self.cgroups.scope_of_filters());
        }
        let mut found = self.context.plan.target.pids.clone();
        found.extend(self.context.launched);
        let mut members: FxHashMap<u32, Stat> = FxHashMap::default();
        // The kernel follows a member's forks from the moment that it is enrolled. Those before
        // then are in the next listing.
        while !found.is_empty() {
            for pid in found.drain(..) {
                self.context.opener.follow(pid);
                self.members.insert(pid, 1, 0).map_err(|_| {
                    let message = format!("the tree has more than {MAX_MEMBERS} processes");
                    failure(message, "measure it with --cgroup")
                })?;
                match procfs::living_thread(pid) {
                    Some((_, stat)) => drop(members.insert(pid, stat)),
                    None => drop(self.members.remove(&pid)),
                }
            }
            if self.context.launched.is_none() {
                let is_new = |pid: &u32| {
                    *pid != std::process::id()
                        && self.members.get(pid, 0).is_err()
                        && procfs::living_thread(*pid)
                            .is_some_and(|(_, stat)| members.contains_key(&stat.ppid))
                };
                found.extend(procfs::pids().into_iter().filter(is_new));
            }
        }
        let cgroups = self.enter_found(members.into_iter().collect());
        self.cgroups.scope_of_tree(&cgroups)
    }

    fn survey_host(&mut self) {
        let mut found = Vec::new();
        for pid in procfs::pids() {
            let cgroup = self.cgroups.of_process(pid);
            if self.cgroups.admits(cgroup) {
                self.context.opener.follow(pid);
                found.extend(procfs::living_thread(pid).map(|(_, stat)| (pid, stat)));
            }
        }
        self.enter_found(found);
    }

    /// Gives their cgroups.
    fn enter_found(&mut self, mut found: Vec<(u32, Stat)>) -> Vec<Option<u64>> {
        // Parents before their children.
        found.sort_by_key(|(pid, stat)| (stat.start_ticks, *pid));
        let mut cgroups = Vec::new();
        for (pid, stat) in found {
            let is_named = self.context.plan.target.pids.contains(&pid);
            let parent = self.live.remove(&stat.ppid);
            let origin = match stat.is_fork {
                _ if is_named => Origin::Root,
                true => Origin::Fork,
                false => Origin::Exec,
            };
            let mut image = self.new_image(pid, origin, parent.as_ref(), 0);
            self.live.extend(parent.map(|parent| (stat.ppid, parent)));
            image.row.start = self.context.epoch.micros_of_ticks(stat.start_ticks);
            image.row.ppid = stat.ppid;
            image.row.name = text::from_bytes(&stat.name);
            image.main_stack = stat.main_stack;
            image.cpu_before_ns = clock::process_cpu_ns(pid).unwrap_or(0);
            let cgroup = self.cgroups.of_process(pid);
            image.row.cgroup = cgroup.and_then(|id| self.cgroups.row(id));
            cgroups.push(cgroup);
            self.look_up(&mut image);
            image.judge(&self.context.plan.processes);
            if self.context.launched == Some(pid) {
                image.stage = Stage::Launcher;
            }
            self.live.insert(pid, image);
        }
        cgroups
    }

    /// An image that no record has led to. `earlier` is an image of the same process.
    pub fn discover(&mut self, key: ImageKey, seen: Sighting, earlier: Option<&Image>) -> Image {
        let stat = procfs::living_thread(key.pid).map(|(_, stat)| stat);
        let ppid = stat.as_ref().map_or(0, |stat| stat.ppid);
        let parent = earlier.is_none().then(|| self.live.remove(&ppid)).flatten();
        let is_fork = earlier.is_none() && stat.as_ref().is_some_and(|stat| stat.is_fork);
        let origin = if is_fork { Origin::Fork } else { Origin::Exec };
        let start_ns = earlier.map_or(key.start_ns, |_| seen.time_ns);
        let mut image = self.new_image(key.pid, origin, earlier.or(parent.as_ref()), start_ns);
        self.live.extend(parent.map(|parent| (ppid, parent)));
        image.set_key(key);
        image.main_stack = seen.main_stack;
        image.row.ppid = ppid;
        image.row.name = text::from_bytes(c_string(&seen.name));
        image.row.cgroup = self.cgroups.row(seen.cgroup);
        image.cpu_before_ns = clock::process_cpu_ns(key.pid).unwrap_or(0);
        self.look_up(&mut image);
        image.judge(&self.context.plan.processes);
        self.mute_if_rejected(&image);
        image
    }

    /// Fills in the name, path, arguments and mappings of an image, as far as they can be read.
    pub fn look_up(&mut self, image: &mut Image) {
        let limit = args_limit(&self.context.plan);
        let identity = read_image(image, move |tid| {
            let arguments = procfs::arguments(tid, limit);
            Some((procfs::executable(tid)?, procfs::exec_path(tid), arguments))
        });
        if let Some((path, given, arguments)) = identity {
            let path = without_deleted(&path).into_os_string();
            image.row.path = Some(text::from_bytes(path.as_encoded_bytes()));
            image.set_name(&given.unwrap_or_default());
            let keep_all = self.context.plan.record_args;
            image.set_arguments(&arguments, arguments.len() == limit, keep_all);
        }
        (image.needs_scan, image.scanned_ns) = (image.main_stack != 0, clock::now_ns());
        if !self.context.opener.files().is_half_full() {
            self.read_mappings(image);
        }
    }

    /// If the process is gone, the image keeps the mappings that it has.
    pub fn read_mappings(&mut self, image: &mut Image) {
        let opener = Arc::clone(&self.context.opener);
        let now_ns = clock::now_ns();
        (image.needs_scan, image.scanned_ns) = (false, now_ns);
        if let Some(current) = read_image(image, move |tid| mappings(&opener, tid)) {
            image.space.refresh(current, now_ns);
            if let Some(key) = image.key {
                let target = (key, &image.space, &mut image.published);
                self.publisher.renew(target, now_ns);
            }
        }
    }

    /// The images whose process no longer exists, by PID and ID.
    pub fn vanished(&self) -> Vec<(u32, ProcessId)> {
        let gone = self
            .live
            .iter()
            .filter(|(pid, _)| clock::process_cpu_ns(**pid).is_none());
        gone.map(|(&pid, image)| (pid, image.row.id)).collect()
    }

    /// Ends those of them whose exit has not been reported since, and so never will be.
    pub fn give_up(&mut self, vanished: &[(u32, ProcessId)], time_ns: u64) {
        for &(pid, id) in vanished {
            if let Entry::Occupied(entry) = self.live.entry(pid)
                && entry.get().row.id == id
            {
                let mut image = entry.remove();
                self.context.opener.forget(pid);
                image.row.end = Some(self.context.epoch.micros(time_ns));
                image.is_dirty = true;
                self.retire(image);
            }
        }
    }
}
