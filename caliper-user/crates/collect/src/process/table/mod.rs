//! Applies forks, execs, exits and mappings to the images, and fills in from `/proc` what no event
//! told.

mod mappings;

use std::sync::Arc;

use caliper_base::text;
use caliper_common::record::ImageKey;
use caliper_model::{Handling, Origin, ProcessId};
use caliper_plan::Plan;
use caliper_sys::clock::Epoch;
use caliper_sys::procfs::Stat;

use crate::event::{Exec, Past, ProcessEvent, Task, Usage};
use crate::process::cgroups::Cgroups;
use crate::process::image::{Image, ImageRow};
use crate::process::images::{Change, Ended, Images};
use crate::process::liveness::LivenessCheck;
use crate::process::procfs::Procfs;
use crate::process::pruning::Pruning;
use crate::process::shedding::Shed;

/// How long an exited process is kept for its last samples and its final CPU time.
const KEEP_EXITED_NS: u64 = 2_000_000_000;

pub struct ProcessTable {
    plan: Arc<Plan>,
    /// Our child, until its exec.
    launched: Option<u32>,
    procfs: Box<dyn Procfs>,
    epoch: Epoch,
    images: Images,
    /// Out of the table, with rows that are still to be taken.
    removed: Vec<Image>,
    liveness: LivenessCheck,
    pruning: Pruning,
    shed: Shed,
    processes_seen: u64,
    changes: Vec<Change>,
}

impl ProcessTable {
    pub fn new(
        plan: Arc<Plan>,
        launched: Option<u32>,
        procfs: Box<dyn Procfs>,
        epoch: Epoch,
    ) -> Self {
        Self {
            liveness: LivenessCheck::new(procfs.now_ns()),
            plan,
            launched,
            procfs,
            epoch,
            images: Images::default(),
            removed: Vec::new(),
            pruning: Pruning::default(),
            shed: Shed::default(),
            processes_seen: 0,
            changes: Vec::new(),
        }
    }

    pub fn images(&self) -> &Images {
        &self.images
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn processes_seen(&self) -> u64 {
        self.processes_seen
    }

    /// What the calls since the last one have changed, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// Enters the processes that the run starts with, each with its cgroup.
    pub fn add_running(&mut self, mut found: Vec<(u32, Stat, Option<u64>)>) {
        // Parents before their children.
        found.sort_by_key(|(pid, stat, _)| (stat.start_ticks, *pid));
        for (pid, stat, cgroup) in found {
            let origin = if self.plan.target.pids.contains(&pid) {
                Origin::Root
            } else if stat.is_fork {
                Origin::Fork
            } else {
                Origin::Exec
            };
            let serial = self.next_serial(origin);
            let (name, parent) = (text::from_bytes(&stat.name), self.images.of_pid(stat.ppid));
            let start = self.epoch.micros_of_ticks(stat.start_ticks);
            let mut image = Image::new(serial, pid, name, origin, parent, start);
            image.locate(stat.ppid, stat.main_stack, cgroup);
            image.start_cpu_at(self.procfs.cpu_ns(pid).unwrap_or(0));
            let id = self.insert(image);
            self.scan(id);
            self.apply_filter(id);
            if self.launched == Some(pid) {
                self.images[id].make_launcher();
            }
        }
    }

    pub fn apply(&mut self, event: ProcessEvent, time_ns: u64) {
        self.prune(time_ns);
        let follows_tree = !self.plan.target.system_wide;
        if follows_tree && event.task().is_some_and(|task| task.is_outside) {
            self.changes.push(Change::Escaped { since_ns: time_ns });
        }
        match event {
            ProcessEvent::Fork { child, parent } => self.fork(&child, parent, time_ns),
            ProcessEvent::ExecBegan { pid, name } => drop(self.begin_exec(pid, name, time_ns)),
            ProcessEvent::Exec(task, exec) => self.exec(&task, &exec, time_ns),
            ProcessEvent::Exit(task, status, usage) => self.exit(&task, status, usage, time_ns),
            ProcessEvent::Freed { key, cpu_ns } => {
                if let Some(id) = self.images.take_ended(Ended::exited(key)) {
                    self.images[id].set_cpu_ns(cpu_ns);
                    self.remove(id);
                }
            }
            // Its later events will not come, so it is looked up again if it returns.
            ProcessEvent::Moved(task, _) if task.is_outside && !follows_tree => {
                if let Some(id) = self.id_of(task.key.pid) {
                    self.remove(id);
                }
            }
            ProcessEvent::Moved(task, past) => {
                let id = self.find_live(task.key, &task, time_ns);
                self.images[id].move_to(task.cgroup);
                self.recall(id, *past, time_ns);
            }
            // An unknown process has all of its mappings read when it is first sampled.
            ProcessEvent::Mmap { pid, mapping, .. } => {
                if let Some(id) = self.id_of(pid) {
                    self.map(id, mapping, time_ns);
                }
            }
            ProcessEvent::Lost => {
                self.request_scans();
                self.liveness.hasten(self.procfs.now_ns());
            }
        }
    }

    /// The image that a thread's event is about, which may have exited just now.
    pub fn find(&mut self, task: &Task, time_ns: u64) -> ProcessId {
        let superseded = (!task.in_exec).then_some(Ended::Superseded(task.key));
        let mut names = superseded.into_iter().chain([Ended::exited(task.key)]);
        if let Some(id) = names.find_map(|name| self.images.revisit_ended(name, time_ns)) {
            return id;
        }
        let id = self.find_live(task.key, task, time_ns);
        // The event of its exec was lost.
        if self.images[id].is_in_exec() && !task.in_exec {
            self.images[id].set_main_stack(task.main_stack);
            self.scan(id);
            self.end_exec(id);
        }
        id
    }

    /// For a kernel thread, which is named only after its fork.
    pub fn rename(&mut self, id: ProcessId, name: String) {
        self.images[id].rename(name);
        self.images[id].apply_filter(&self.plan.processes);
    }

    pub fn require_row(&mut self, id: ProcessId) {
        self.images[id].require_row();
    }

    /// Call it when the events have reached this time. It lets go of the processes that are gone.
    pub fn expire(&mut self, time_ns: u64) {
        self.prune(time_ns);
        let missing = self.liveness.poll(time_ns, &self.images, &*self.procfs);
        let (ids, checked_ns) = missing.unwrap_or_default();
        for id in ids {
            let pid = self.images.get(id).map(|image| image.row().pid);
            if let Some(pid) = pid.filter(|&pid| self.id_of(pid) == Some(id)) {
                self.images[id].end(self.epoch.micros(checked_ns), None);
                self.changes.push(Change::Vanished { pid });
                self.remove(id);
            }
        }
        self.remove_ended_before(time_ns.saturating_sub(KEEP_EXITED_NS));
    }

    /// At the end of the run, no exec will get any further.
    pub fn end_execs(&mut self) {
        for id in self.images.live_ids() {
            self.end_exec(id);
        }
    }

    /// Brings the rows of the live images up to date. Reading a peak costs more, so that is done
    /// only for those that have run, unless this is the `last` time.
    pub fn read_usage(&mut self, last: bool) {
        for id in self.images.live_ids() {
            let image = &mut self.images[id];
            if let Some(cpu_ns) = self.procfs.cpu_ns(image.row().pid)
                && (image.set_cpu_ns(cpu_ns) || last)
            {
                image.set_max_rss(self.procfs.max_rss(image.row().pid));
            }
        }
    }

    /// Those that have changed.
    pub fn take_rows(&mut self, cgroups: &mut Cgroups) -> Vec<ImageRow> {
        let mut removed = std::mem::take(&mut self.removed);
        let images = removed.iter_mut().chain(self.images.all_mut());
        let rows = images.filter_map(|image| image.take_row(|id, pid| cgroups.row(id, pid)));
        rows.collect()
    }

    /// Call it once the rows have been taken. CPU times start again from zero.
    pub fn cut(&mut self, epoch: Epoch) {
        self.epoch = epoch;
        self.shed = Shed::default();
        self.images.all_mut().for_each(Image::cut);
    }

    fn fork(&mut self, task: &Task, parent_key: ImageKey, time_ns: u64) {
        // The first scan may have found it already. The events tell its story better.
        let early = self.images.of_pid(task.key.pid);
        if let Some(id) = early
            .filter(|early| early.was_found_after(time_ns))
            .map(Image::id)
        {
            self.images.remove(id);
            self.changes
                .extend([Change::Unmapped(id), Change::Removed(id)]);
        }
        let parent_id = self
            .id_of(parent_key.pid)
            .map(|_| self.find_live(parent_key, task, time_ns));
        let serial = self.next_serial(Origin::Fork);
        let (parent, start) = (
            parent_id.map(|id| &self.images[id]),
            self.epoch.micros(time_ns),
        );
        let mut child = Image::new(
            serial,
            task.key.pid,
            task.name(),
            Origin::Fork,
            parent,
            start,
        );
        child.identify(task, parent_key.pid);
        if let Some(parent) = parent {
            child.inherit(parent, self.plan.record_args);
        }
        let id = self.insert(child);
        if parent_id.is_none() {
            self.scan(id);
            let (parent, mappings) = (parent_key, Vec::new());
            self.recall(id, Past { parent, mappings }, time_ns);
        }
        self.apply_filter(id);
    }

    fn begin_exec(&mut self, pid: u32, name: String, time_ns: u64) -> ProcessId {
        let launched = self.launched.take_if(|launched| *launched == pid);
        let (serial, start) = (self.next_serial(Origin::Exec), self.epoch.micros(time_ns));
        let old = self.images.of_pid(pid);
        let mut new = Image::new(serial, pid, name, Origin::Exec, old, start);
        new.begin_exec(old, launched.map(|_| self.plan.describe().target.command));
        if let Some(old) = old.map(Image::id) {
            self.images[old].end(start, None);
            self.close(old);
            self.mark_ended(old, Ended::Replaced(pid), time_ns);
        }
        self.insert(new)
    }

    fn exec(&mut self, task: &Task, exec: &Exec, time_ns: u64) {
        let pid = task.key.pid;
        let begun = self.images.of_pid(pid);
        let begun = begun.filter(|image| image.awaits_exec_of(task));
        let begun = begun.map(Image::id);
        let id = begun.unwrap_or_else(|| self.begin_exec(pid, task.name(), time_ns));
        if let Some(old) = self.images.take_ended(Ended::Replaced(pid)) {
            if let Some(usage) = exec.usage {
                self.images[old].set_usage(usage);
                if !self.images[old].is_launcher() {
                    self.images[id].start_cpu_at(usage.cpu_ns);
                }
            }
            match self.images[old].key() {
                Some(key) if key != task.key => {
                    self.mark_ended(old, Ended::Superseded(key), time_ns)
                }
                _ => self.remove(old),
            }
        }
        self.images[id].identify(task, exec.ppid);
        if begun.is_none() {
            self.scan(id);
        }
        self.images[id].describe_exec(exec, self.plan.record_args);
        self.end_exec(id);
        self.report_if_rejected(id);
    }

    fn exit(&mut self, task: &Task, status: Option<i32>, usage: Option<Usage>, time_ns: u64) {
        let process = Ended::exited(task.key);
        // The last two threads may both report it.
        if self.images.revisit_ended(process, time_ns).is_none() {
            let id = self.find_live(task.key, task, time_ns);
            self.images[id].end(self.epoch.micros(time_ns), status);
            if let Some(usage) = usage {
                self.images[id].set_usage(usage);
            }
            self.close(id);
            self.images.take_ended(Ended::Superseded(task.key));
            self.mark_ended(id, process, time_ns);
        }
    }

    /// The image that the kernel calls `key`. If the events did not lead to it, it is looked up in
    /// `/proc`, and takes the place of any other with its PID.
    fn find_live(&mut self, key: ImageKey, task: &Task, time_ns: u64) -> ProcessId {
        let mut predecessor = None;
        if let Some(id) = self.id_of(key.pid) {
            let image = &mut self.images[id];
            let had_key = image.key().is_some();
            if image.claim(key, task) {
                if !had_key {
                    self.report_if_rejected(id);
                }
                return id;
            }
            if image.is_later_than(key) {
                return self.find_superseded(key, task, time_ns);
            }
            image.end(self.epoch.micros(time_ns), None);
            predecessor = image.is_of_process(key).then_some(id);
        }
        let stat = self.procfs.stat(key.pid);
        let ppid = stat.as_ref().map_or(0, |stat| stat.ppid);
        let (origin, parent, start_ns) = match (predecessor, stat) {
            (Some(id), _) => (Origin::Exec, Some(id), time_ns),
            (None, Some(stat)) if stat.is_fork => (Origin::Fork, self.id_of(ppid), key.start_ns),
            (None, _) => (Origin::Exec, self.id_of(ppid), key.start_ns),
        };
        let (serial, start) = (self.next_serial(origin), self.epoch.micros(start_ns));
        let parent = parent.map(|id| &self.images[id]);
        let mut image = Image::new(serial, key.pid, task.name(), origin, parent, start);
        image.identify(&Task { key, ..*task }, ppid);
        image.start_cpu_at(self.procfs.cpu_ns(key.pid).unwrap_or(0));
        let id = self.insert(image);
        self.scan(id);
        self.apply_filter(id);
        id
    }

    /// The image of an event that has come after those of its successor.
    fn find_superseded(&mut self, key: ImageKey, task: &Task, time_ns: u64) -> ProcessId {
        let name = Ended::Superseded(key);
        self.images.revisit_ended(name, time_ns).unwrap_or_else(|| {
            let (serial, time) = (self.next_serial(Origin::Exec), self.epoch.micros(time_ns));
            let mut image = Image::new(serial, key.pid, task.name(), Origin::Exec, None, time);
            image.identify(&Task { key, ..*task }, 0);
            image.end(time, None);
            image.apply_filter(&self.plan.processes);
            let id = image.id();
            self.images.insert_ended(image, name, time_ns);
            id
        })
    }

    fn mark_ended(&mut self, id: ProcessId, name: Ended, time_ns: u64) {
        if let Some(earlier) = self.images.mark_ended(id, name, time_ns) {
            self.remove(earlier);
        }
    }

    fn remove_ended_before(&mut self, time_ns: u64) {
        for id in self.images.take_ended_before(time_ns) {
            self.remove(id);
        }
    }

    fn id_of(&self, pid: u32) -> Option<ProcessId> {
        self.images.of_pid(pid).map(Image::id)
    }

    fn next_serial(&mut self, origin: Origin) -> u64 {
        self.processes_seen += u64::from(origin != Origin::Exec);
        self.images.next_serial()
    }

    fn insert(&mut self, image: Image) -> ProcessId {
        let id = image.id();
        if let Some(earlier) = self.images.insert(image) {
            self.remove(earlier);
        }
        id
    }

    fn apply_filter(&mut self, id: ProcessId) {
        self.images[id].apply_filter(&self.plan.processes);
        self.report_if_rejected(id);
    }

    fn report_if_rejected(&mut self, id: ProcessId) {
        let image = &self.images[id];
        let rejected = image
            .key()
            .filter(|_| image.row().handling != Handling::Measure);
        self.changes.extend(rejected.map(Change::Rejected));
    }

    pub fn end_exec(&mut self, id: ProcessId) {
        if self.images[id].end_exec(&self.plan.processes) {
            self.changes.push(Change::ExecEnded(id));
        }
    }

    /// Lets go of what only a running image needs.
    fn close(&mut self, id: ProcessId) {
        self.end_exec(id);
        self.images[id].unmap_all();
        self.changes.push(Change::Unmapped(id));
    }

    fn remove(&mut self, id: ProcessId) {
        self.close(id);
        self.removed.extend(self.images.remove(id));
        self.changes.push(Change::Removed(id));
    }
}
