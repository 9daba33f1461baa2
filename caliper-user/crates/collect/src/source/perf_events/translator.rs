//! Turns the kernel's records into events. It decides whose records matter, opens their files, and asks
//! `/proc` for what perf does not record, while the process is still there.

use std::sync::Arc;

use caliper_model::Note;
use caliper_plan::Plan;
use caliper_sys::clock::{self, Epoch};
use caliper_sys::process::shell_status;
use caliper_sys::procfs::{self, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{Account, TreeAccount};
use super::cgroup_filter::CgroupFilter;
use super::counters::Counters;
use super::data_mappings::DataMappings;
use super::interpreters::Interpreters;
use super::outsiders::Outsiders;
use super::rings::{Stream, Timed};
use super::switches::Switches;
use crate::event::{Event, Kind, ProcessEvent, ThreadEvent, Usage};
use crate::files::Thread;
use crate::process::{HostProcfs, Procfs, Program, read_image};
use crate::source::perf_records::{Mmap, Mode, Process, RawSample, Record, Tasks, Walk};

/// The ID of a thread that has given up its own, just before its last instructions.
const NO_ID: u32 = u32::MAX;
const SECOND_NS: u64 = 1_000_000_000;

/// What only a run of a tree of processes has.
pub struct TreeState {
    pub counters: Counters,
    pub account: TreeAccount,
    /// How many processes have shed their events by gaining rights.
    pub escaped: u64,
}

pub struct Translator {
    pub tasks: Tasks,
    /// By sampler.
    pub accounts: Vec<Account>,
    pub tree: Option<TreeState>,
    pub switches: Switches,
    plan: Arc<Plan>,
    procfs: HostProcfs,
    cgroups: CgroupFilter,
    /// By PID: when its cgroup was last read, if samples do not state theirs.
    cgroup_read_ns: FxHashMap<u32, u64>,
    data: Option<DataMappings>,
    interpreters: Arc<Interpreters>,
    outsiders: Outsiders,
    in_pid_namespace: bool,
    /// Those that were gone at the last sweep, and may only have been ahead of their records.
    vanished: FxHashSet<u32>,
}

impl Translator {
    pub fn new(
        plan: Arc<Plan>,
        procfs: HostProcfs,
        cgroups: CgroupFilter,
        interpreters: Arc<Interpreters>,
        tree: Option<TreeState>,
    ) -> Self {
        let has_data = plan.samplers().any(|sampler| sampler.data_addresses);
        Self {
            tasks: Tasks::default(),
            accounts: vec![Account::default(); plan.samplers().count()],
            tree,
            switches: Switches::default(),
            plan,
            procfs,
            cgroups,
            cgroup_read_ns: FxHashMap::default(),
            data: has_data.then(DataMappings::default),
            interpreters,
            outsiders: Outsiders::default(),
            in_pid_namespace: procfs::pid_namespace() != 0,
            vanished: FxHashSet::default(),
        }
    }

    /// Starts to follow a process that `/proc` has shown.
    pub fn add_running(&mut self, pid: u32, stat: &Stat, cgroup: u64) {
        let start_ns = Epoch::now().ns_of_ticks(stat.start_ticks);
        let mut process = Process::new(pid, stat.ppid, start_ns, &stat.name);
        process.task.main_stack = stat.main_stack;
        process.task.is_kernel_thread = stat.is_kernel_thread;
        process.task.cgroup = cgroup;
        // A first thread that has ended stays in the list until the others have.
        let has_first = procfs::stat(pid).is_some_and(|first| !first.is_zombie);
        for tid in procfs::threads(pid)
            .into_iter()
            .filter(|&tid| has_first || tid != pid)
        {
            process.add_thread(tid, &procfs::thread_name(pid, tid).unwrap_or_default());
        }
        self.tasks.insert(process);
        self.tree
            .iter_mut()
            .for_each(|tree| tree.account.note_start(pid));
        if let Some(data) = &mut self.data {
            data.forget(pid);
            let regions = read_image(pid, stat.main_stack, procfs::regions);
            regions
                .iter()
                .flatten()
                .for_each(|region| data.add(pid, region));
        }
    }

    /// For one that no record has announced. The process table finds it in the same way.
    fn follow(&mut self, (pid, tid): Thread, cgroup: u64, time_ns: u64) {
        let parent = self
            .outsiders
            .twin_of(pid)
            .filter(|&parent| self.tasks.get(parent).is_none());
        // An exec gives up the stack before the mark of a fork.
        let is_twin = |own: &Stat| own.is_fork && own.main_stack != 0;
        let own = procfs::living_thread(pid).filter(|(_, own)| is_twin(own) || parent.is_none());
        if let Some((_, stat)) = own.or_else(|| procfs::living_thread(parent?)) {
            let ppid = parent.unwrap_or(stat.ppid);
            self.add_running(pid, &Stat { ppid, ..stat }, cgroup);
            self.tasks.rename(
                (pid, tid),
                &self.tasks.task((pid, tid)).unwrap_or_default().name,
            );
            // The table then takes the parent's mappings if it comes too late for the child's.
            if parent.is_some() {
                self.tasks.announce(pid, time_ns);
            }
            return;
        }
        let mut process = Process::new(pid, 0, time_ns, b"[unknown]");
        process.task.cgroup = cgroup;
        process.add_thread(tid, b"[unknown]");
        self.tasks.insert(process);
    }

    pub fn translate(&mut self, (time_ns, stream, record): Timed) {
        match (stream, record) {
            (Stream::Sampler(index), Record::Sample(raw)) => self.sample(index, *raw, time_ns),
            (Stream::Sampler(index), Record::Throttle) => self.accounts[index].throttles += 1,
            (Stream::Switches, Record::Sample(raw)) => {
                let is_measured = ![0, NO_ID].contains(&raw.thread.0) && self.admit(&raw, time_ns);
                self.switches.add(&raw, is_measured);
            }
            (Stream::Switches, Record::Lost(records)) => self.switches.skip(records),
            (Stream::Counter(number), Record::Read(thread, count)) => {
                if let Some(tree) = &mut self.tree {
                    (tree.counters).add(number, (thread, count), time_ns, &mut self.tasks);
                }
            }
            (Stream::SideBand, record) => self.side_band(record, time_ns),
            _ => {}
        }
    }

    fn side_band(&mut self, record: Record, time_ns: u64) {
        match record {
            Record::Lost(_) => self.tasks.emit(time_ns, Event::lost(time_ns).kind),
            Record::Fork { child, parent } => self.fork(child, parent, time_ns),
            Record::Name {
                thread: thread @ (1.., _),
                name,
                is_exec: true,
            } => self.begin_exec(thread, &name, time_ns),
            Record::Name { thread, name, .. } => self.tasks.rename(thread, &name),
            Record::Mmap(mmap) if self.tasks.is_running(mmap.thread.0) => self.map(&mmap, time_ns),
            Record::Exit(thread) => self.exit(thread, time_ns),
            _ => {}
        }
    }

    fn fork(&mut self, child: Thread, parent: Thread, time_ns: u64) {
        if child.0 != parent.0 {
            // What had the PID before is gone, whether or not this process is followed.
            self.tasks.remove(child.0);
            self.forget(child.0);
        }
        if !self.tasks.is_running(parent.0) {
            if child.0 != parent.0 {
                self.outsiders.note_fork(child.0, parent.0, time_ns);
            }
            return;
        }
        self.describe_exec(parent.0);
        self.tasks.fork(child, parent, time_ns);
        if child.0 != parent.0 {
            self.data
                .iter_mut()
                .for_each(|data| data.inherit(child.0, parent.0));
            if let Some(tree) = &mut self.tree {
                tree.counters.note_fork(child.0);
                tree.account.note_start(child.0);
            }
        }
    }

    /// A program often joins a cgroup just before its exec.
    fn begin_exec(&mut self, thread @ (pid, _): Thread, name: &[u8], time_ns: u64) {
        self.outsiders.note_exec(pid, time_ns);
        let cgroup = self.cgroups.cgroup_of(pid);
        if !self.tasks.is_running(pid) && self.cgroups.matches(cgroup, pid) {
            self.follow(thread, cgroup, time_ns);
        }
        if let Some(process) = self.tasks.get(pid).filter(|process| !process.has_exited()) {
            process.task.cgroup = if cgroup == 0 {
                process.task.cgroup
            } else {
                cgroup
            };
            self.switches.flush(time_ns, &mut self.tasks);
            self.tasks.begin_exec(pid, name, time_ns);
            self.forget(pid);
        }
    }

    /// Reads the path and the arguments of an exec, unless the process has yet to finish it, or is
    /// already past another.
    fn describe_exec(&mut self, pid: u32) -> Option<()> {
        let process = self.tasks.get(pid)?;
        let code = process.undescribed_exec()?;
        let now = procfs::progress(pid).filter(|now| code.contains(&now.code_start))?;
        let Program {
            given, arguments, ..
        } = self.procfs.program(pid, now.main_stack)?;
        process.describe_exec(now.main_stack, given, arguments);
        Some(())
    }

    fn map(
        &mut self,
        Mmap {
            thread,
            region,
            is_code,
            ..
        }: &Mmap,
        time_ns: u64,
    ) {
        let pid = thread.0;
        self.data.iter_mut().for_each(|data| data.add(pid, region));
        if !is_code {
            return;
        }
        let (mapping, identity) = self.procfs.opener.just_mapped(*thread, region, time_ns);
        self.describe_exec(pid);
        self.tasks.note_mapping(pid, region, time_ns);
        let event = ProcessEvent::Mmap {
            pid,
            mapping,
            identity,
        };
        self.tasks.emit(time_ns, Kind::Process(event));
    }

    fn exit(&mut self, thread @ (pid, _): Thread, time_ns: u64) {
        let (mut has_clock_reading, mut runs_on) = (false, false);
        let ending = || {
            let (now, cpu_ns) = (procfs::progress(pid), clock::process_cpu_ns(pid));
            (has_clock_reading, runs_on) =
                (cpu_ns.is_some(), now.is_some_and(|now| !now.is_exiting));
            let status = now.filter(|now| now.is_exiting && now.is_visible);
            let max_rss = None;
            (
                status.map(|now| shell_status(now.wait_status)),
                cpu_ns.map(|cpu_ns| Usage { cpu_ns, max_rss }),
            )
        };
        if let Some(task) = self.tasks.exit(thread, time_ns, ending)
            && let Some(tree) = &mut self.tree
        {
            tree.counters.note_exit(task, has_clock_reading);
            tree.account.note_exit(pid);
            tree.escaped += u64::from(runs_on);
        }
    }

    fn forget(&mut self, pid: u32) {
        self.data.iter_mut().for_each(|data| data.forget(pid));
        self.cgroup_read_ns.remove(&pid);
        self.interpreters.remove(pid);
    }

    /// Whether the sample's cgroup is measured. If so, its process is followed from here on.
    fn admit(&mut self, raw: &RawSample, time_ns: u64) -> bool {
        let pid = raw.thread.0;
        let known = self.tasks.get(pid).map(|process| process.task.cgroup);
        let mut cgroup = self.cgroups.stated(raw.cgroup);
        if cgroup == 0 && self.plan.cgroups.hierarchy.is_some() {
            let read_ns = self.cgroup_read_ns.entry(pid).or_default();
            if known.is_none() || *read_ns + SECOND_NS <= time_ns {
                (*read_ns, cgroup) = (time_ns, self.cgroups.cgroup_of(pid));
            }
            cgroup = if cgroup == 0 {
                known.unwrap_or(0)
            } else {
                cgroup
            };
        }
        if !self.cgroups.matches(cgroup, pid) {
            return false;
        }
        match self.tasks.get(pid) {
            Some(process) if process.has_exited() && raw.mode == Mode::Kernel => {}
            Some(process) if !process.has_exited() => process.task.cgroup = cgroup,
            _ => self.follow(raw.thread, cgroup, time_ns),
        }
        true
    }

    fn sample(&mut self, index: usize, raw: RawSample, time_ns: u64) {
        let (pid, weight) = (raw.thread.0, raw.period);
        // Processes outside our PID namespace have the idle task's ID.
        let is_outside = self.in_pid_namespace && pid == 0 && raw.user_pc().is_some();
        if raw.mode == Mode::Foreign || is_outside {
            return self.accounts[index].outside.count(weight);
        } else if pid == 0 {
            return self.accounts[index].idle.count(weight);
        } else if pid == NO_ID {
            return;
        } else if !self.admit(&raw, time_ns) {
            return self.accounts[index].filtered.count(weight);
        }
        self.describe_exec(pid);
        let Some(sampler) = self.plan.samplers().nth(index) else {
            return;
        };
        // A runtime's function is found only by a walk.
        let walks =
            sampler.stacks || (raw.mode == Mode::User && self.interpreters.has_runtime(pid));
        let walk = if walks { Walk::Whole } else { Walk::Leaf };
        let data = self.data.as_ref().filter(|_| sampler.data_addresses);
        let fault = data.map(|data| Box::new(data.touched(&raw)));
        let Some((task, mut sample)) = self.tasks.sample(raw, (index as u8, walk), time_ns) else {
            return;
        };
        sample.fault = fault;
        if sample.user_stack.leaf().is_some()
            && let Some(runtime) = sample.user_stack.runtime().filter(|_| walks)
        {
            *runtime = self.interpreters.take(&task, time_ns);
        }
        self.accounts[index].delivered_weight += weight;
        self.tree
            .iter_mut()
            .for_each(|tree| tree.account.note_sample(pid));
        self.tasks
            .emit(time_ns, Kind::Thread(task, ThreadEvent::Sample(sample)));
    }

    /// Call it when the records have reached this time. With `u64::MAX` for `until_ns`, all that have
    /// exited are let go.
    pub fn settle(&mut self, time_ns: u64, until_ns: u64) {
        self.switches.flush(time_ns, &mut self.tasks);
        self.interpreters.forget_before(time_ns);
        while let Some(key) = self.tasks.expire(until_ns) {
            if self.tasks.get(key.pid).is_none() {
                self.forget(key.pid);
            }
            if let Some(tree) = &mut self.tree {
                tree.counters.expire(key, time_ns, &mut self.tasks);
            }
        }
    }

    /// Lets go of the processes whose exits were lost, or came before they were followed.
    pub fn sweep(&mut self) {
        let is_gone =
            |&pid: &u32| self.tasks.is_running(pid) && clock::process_cpu_ns(pid).is_none();
        let gone = FxHashSet::from_iter(self.tasks.pids().filter(is_gone));
        for pid in &gone & &self.vanished {
            self.tasks.remove(pid);
            self.forget(pid);
        }
        self.vanished = gone;
        self.cgroup_read_ns.clear();
    }

    pub fn escape_note(&self) -> Option<Note> {
        let escaped = self
            .tree
            .as_ref()
            .map(|tree| tree.escaped)
            .filter(|&count| count > 0)?;
        let message = format!(
            "processes that were measured only until they ran a set-user-ID or unreadable program, at which \
             the kernel drops their events: {escaped}; eBPF, or --cgroup with sudo, follows them"
        );
        Some(Note::warning("processes_escaped", message))
    }
}
