//! Applies the kernel's records of forks, execs, exits and mappings to the process table.

use caliper_base::text;
use caliper_common::record::{Lifecycle, kind};
use caliper_model::Origin;
use caliper_sys::host::page_size;

use super::event::c_string;
use super::image::{Image, Stage};
use super::processes::{Processes, Sighting};
use super::space::Mapping;

fn sighting(record: &Lifecycle) -> Sighting {
    Sighting {
        time_ns: record.header.time_ns,
        main_stack: record.main_stack,
        name: record.name,
        cgroup: record.cgroup,
        in_exec: false,
    }
}

impl Processes {
    pub fn apply(&mut self, record: &Lifecycle, text: &[u8]) {
        let follows_tree = !self.context.plan.target.system_wide;
        let is_outside = record.cgroup_matches == 0 && record.header.kind != kind::FREED;
        if is_outside && follows_tree {
            self.cgroups.escaped(record.header.time_ns);
        }
        match record.header.kind {
            kind::FORK => self.fork(record),
            kind::EXEC => self.exec(record, text),
            kind::EXIT => self.exit(record),
            kind::FREED => {
                let key = (record.image.pid, record.image.start_ns);
                if let Some((mut image, _)) = self.exited.remove(&key) {
                    image.set_cpu_ns(record.cpu_ns);
                    self.retire(image);
                }
            }
            _ if is_outside && !follows_tree => {
                // Its later records will not come, so it is looked up again if it returns.
                if let Some(image) = self.live.remove(&record.image.pid) {
                    self.retire(image);
                }
            }
            _ => {
                let mut image = self.take(record.image, sighting(record));
                image.row.cgroup = self.cgroups.row(record.cgroup);
                image.is_dirty = true;
                self.enter(image);
            }
        }
    }

    fn fork(&mut self, record: &Lifecycle) {
        let (pid, time_ns) = (record.image.pid, record.header.time_ns);
        // The first survey may have found it already. The records tell its story better.
        if self
            .live
            .get(&pid)
            .is_some_and(|early| early.key.is_none() && early.scanned_ns > time_ns)
        {
            self.live.remove(&pid);
        }
        let parent = (self.live.contains_key(&record.parent.pid))
            .then(|| self.take(record.parent, sighting(record)));
        let mut child = self.new_image(pid, Origin::Fork, parent.as_ref(), time_ns);
        child.set_key(record.image);
        child.main_stack = record.main_stack;
        child.row.ppid = record.parent.pid;
        child.row.cgroup = self.cgroups.row(record.cgroup);
        match parent {
            Some(parent) => {
                child.row.name.clone_from(&parent.row.name);
                child.row.path.clone_from(&parent.row.path);
                child.row.argv0.clone_from(&parent.row.argv0);
                if self.context.plan.record_args {
                    child.row.args.clone_from(&parent.row.args);
                }
                child.arg1.clone_from(&parent.arg1);
                child.space = parent.space.clone();
                child.needs_scan = parent.needs_scan;
                self.live.insert(parent.row.pid, parent);
            }
            None => {
                child.row.name = text::from_bytes(c_string(&record.name));
                self.look_up(&mut child);
            }
        }
        child.judge(&self.context.plan.processes);
        self.enter(child);
    }

    pub fn exec_began(&mut self, pid: u32, name: &[u8], time_ns: u64) {
        let mut old = self.live.remove(&pid);
        let mut new = self.new_image(pid, Origin::Exec, old.as_ref(), time_ns);
        if self
            .context
            .launched
            .take_if(|launched| *launched == pid)
            .is_some()
        {
            (new.row.origin, new.lineage.in_root_forks) = (Origin::Root, true);
            new.row.args = Some(self.context.plan.describe().target.command);
        }
        new.row.name = text::from_bytes(name);
        new.stage = Stage::Starting(Vec::new());
        if let Some(old) = &mut old {
            (new.start_ns, new.cpu_before_ns) = (old.start_ns, old.cpu_before_ns);
            (new.row.ppid, new.row.cgroup) = (old.row.ppid, old.row.cgroup);
            (old.row.end, old.is_dirty) = (Some(new.row.start), true);
            self.close(old);
        }
        // Its CPU time comes with the record of the exec.
        let replaced = old.map(|old| self.exited.insert(replaced_key(pid), (old, time_ns)));
        if let Some((earlier, _)) = replaced.flatten() {
            self.retire(earlier);
        }
        self.live.insert(pid, new);
    }

    fn exec(&mut self, record: &Lifecycle, text: &[u8]) {
        let (pid, time_ns) = (record.image.pid, record.header.time_ns);
        let is_awaited = |image: &Image| {
            matches!(image.stage, Stage::Starting(_))
                && image
                    .start_ns
                    .is_none_or(|start| start == record.image.start_ns)
        };
        let saw_it_begin = self.live.get(&pid).is_some_and(is_awaited);
        if !saw_it_begin {
            self.exec_began(pid, c_string(&record.name), time_ns);
        }
        let Some(mut image) = self.live.remove(&pid) else {
            return;
        };
        if let Some((mut old, _)) = self.exited.remove(&replaced_key(pid)) {
            old.set_cpu_ns(record.cpu_ns);
            old.row.max_rss = Some(record.max_rss_pages * page_size());
            if !matches!(old.stage, Stage::Launcher) {
                image.cpu_before_ns = record.cpu_ns;
            }
            self.retire(old);
        }
        image.set_key(record.image);
        image.main_stack = record.main_stack;
        image.row.ppid = record.parent.pid;
        image.row.cgroup = self.cgroups.row(record.cgroup);
        if !saw_it_begin {
            self.look_up(&mut image);
        }
        let (path, arguments) = text.split_at(text.len().min(record.path_bytes as usize));
        image.set_name(c_string(path));
        let launched_command = image
            .row
            .args
            .take()
            .filter(|_| image.row.origin == Origin::Root);
        let is_cut = arguments.len() < record.args_bytes as usize;
        image.set_arguments(arguments, is_cut, self.context.plan.record_args);
        image.row.args = launched_command.or(image.row.args.take());
        self.finish_exec(&mut image);
        self.enter(image);
    }

    fn exit(&mut self, record: &Lifecycle) {
        let (key, time_ns) = (
            (record.image.pid, record.image.start_ns),
            record.header.time_ns,
        );
        // The last two threads may both report it.
        if self.exited.contains_key(&key) {
            return;
        }
        let mut image = self.take(record.image, sighting(record));
        image.row.end = Some(self.context.epoch.micros(time_ns));
        let (signal, code) = (record.wait_status & 0x7f, record.wait_status >> 8 & 0xff);
        image.row.exit_status = Some(if signal == 0 { code } else { 128 + signal } as i32);
        image.row.max_rss = Some(record.max_rss_pages * page_size());
        image.set_cpu_ns(record.cpu_ns);
        self.close(&mut image);
        self.exited.insert(key, (image, time_ns));
    }

    pub fn mapped(&mut self, pid: u32, mut mapping: Mapping, time_ns: u64) {
        // An unknown process has all of its mappings read when it is first sampled.
        let Some(image) = self.live.get_mut(&pid) else {
            return;
        };
        image.identity = mapping.identity.take().or(image.identity.take());
        // The kernel maps the program before its interpreter.
        if let (Stage::Starting(_), None, Some(file)) =
            (&image.stage, &image.row.path, &mapping.file)
        {
            let path = file.mapped.path().as_os_str();
            image.row.path = Some(text::from_bytes(path.as_encoded_bytes()));
        }
        if image.space.map(mapping, time_ns)
            && let Some(key) = image.key
        {
            let target = (key, &image.space, &mut image.published);
            self.publisher.renew(target, time_ns);
        }
    }
}

/// Where an image waits among the exited ones while its successor's exec is under way. No process
/// was forked at this time.
fn replaced_key(pid: u32) -> (u32, u64) {
    (pid, u64::MAX)
}
