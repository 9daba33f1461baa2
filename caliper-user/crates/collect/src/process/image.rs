//! One process image: what a process is between one exec and the next.

use caliper_base::text;
use caliper_common::record::ImageKey;
use caliper_model::{CgroupId, Handling, Micros, Origin, Process, ProcessId};
use caliper_plan::{Candidate, ProcessFilter};

use super::address_space::AddressSpace;
use super::procfs::{Procfs, Program};
use crate::event::{Arguments, Exec, Task, Usage};
use crate::files::Mapping;

/// An address outside all known mappings makes Caliper read them again, but not more often than this.
const RESCAN_NS: u64 = 1_000_000_000;

/// An image as it is handed on. Its CPU time is that since the last cut.
#[derive(Clone, Debug)]
pub struct ImageRow {
    /// Never reused, however long the run. The ID in `process` is the lower half of it.
    pub serial: u64,
    pub parent_serial: Option<u64>,
    pub process: Process,
}

pub struct Image {
    serial: u64,
    parent_serial: Option<u64>,
    row: Process,
    row_state: RowState,
    state: State,
    /// The kernel's name for it. One that was found in `/proc` has none until its first event.
    key: Option<ImageKey>,
    /// The fork time of the process, which an exec does not change.
    start_ns: Option<u64>,
    /// 0 if unknown.
    main_stack: u64,
    cgroup: Option<u64>,
    arg1: Option<String>,
    /// It is a root, or descends from one by forks alone.
    in_root_forks: bool,
    has_ignored_ancestor: bool,
    /// The process's CPU time when this image or the run began, or at the last cut.
    cpu_before_ns: u64,
    space: AddressSpace,
    /// Mappings may be missing, until `/proc` has been read.
    needs_scan: bool,
    scanned_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Caliper's own child, before it becomes the launched program. It is not part of the run.
    Launcher,
    /// Its name and arguments are not known yet.
    InExec,
    Running,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowState {
    Changed,
    Sent,
    SentBeforeCut,
}

impl Image {
    /// A fork or an exec of `parent` made it, if that is known.
    pub fn new(
        serial: u64,
        pid: u32,
        name: String,
        origin: Origin,
        parent: Option<&Self>,
        start: Micros,
    ) -> Self {
        let parent = parent.filter(|parent| !parent.is_launcher());
        let origin = parent.map_or(Origin::Root, |_| origin);
        Self {
            serial,
            parent_serial: parent.map(|parent| parent.serial),
            row: Process {
                id: serial as ProcessId,
                parent: parent.map(Self::id),
                pid,
                ppid: 0,
                name,
                path: None,
                argv0: None,
                args: None,
                origin,
                handling: Handling::Measure,
                start,
                end: None,
                exit_status: None,
                cpu_ns: None,
                max_rss: None,
                cgroup: None,
            },
            row_state: RowState::Changed,
            state: State::Running,
            key: None,
            start_ns: None,
            main_stack: 0,
            cgroup: None,
            arg1: None,
            in_root_forks: origin == Origin::Root
                || (origin == Origin::Fork && parent.is_some_and(|parent| parent.in_root_forks)),
            has_ignored_ancestor: parent
                .is_some_and(|parent| parent.row.handling == Handling::Ignore),
            cpu_before_ns: 0,
            space: AddressSpace::default(),
            needs_scan: false,
            scanned_ns: 0,
        }
    }

    pub fn id(&self) -> ProcessId {
        self.row.id
    }

    pub fn row(&self) -> &Process {
        &self.row
    }

    pub fn key(&self) -> Option<ImageKey> {
        self.key
    }

    pub fn space(&self) -> &AddressSpace {
        &self.space
    }

    pub fn space_mut(&mut self) -> &mut AddressSpace {
        &mut self.space
    }

    /// The kernel's ID of its cgroup.
    pub fn cgroup(&self) -> Option<u64> {
        self.cgroup
    }

    pub fn main_stack(&self) -> u64 {
        self.main_stack
    }

    /// Roughly, with its entries in other tables and the part of its address space that is its own.
    pub fn memory(&self) -> usize {
        let row = &self.row;
        let texts = row.path.iter().chain(&row.argv0).chain(&self.arg1);
        let texts = texts.chain(row.args.iter().flatten());
        2 * size_of::<Self>() + texts.map(|text| text.len() + 32).sum::<usize>()
    }

    /// Whether an event that names `key` is of an image that came before this one under its PID.
    pub fn is_later_than(&self, key: ImageKey) -> bool {
        (self.key).is_some_and(|own| (own.start_ns, own.exec_id) > (key.start_ns, key.exec_id))
    }

    pub fn is_launcher(&self) -> bool {
        self.state == State::Launcher
    }

    pub fn is_in_exec(&self) -> bool {
        self.state == State::InExec
    }

    pub fn is_measured(&self) -> bool {
        self.state == State::Running && self.row.handling == Handling::Measure
    }

    pub fn is_of_process(&self, key: ImageKey) -> bool {
        self.start_ns.is_none_or(|start| start == key.start_ns)
    }

    /// Whether the end of this task's exec is the end of the one that made the image.
    pub fn awaits_exec_of(&self, task: &Task) -> bool {
        self.is_in_exec() && self.is_of_process(task.key) && !self.is_superseded_for(task)
    }

    /// Events were lost during its exec, and the task has another name, so it may be past a later one.
    fn is_superseded_for(&self, task: &Task) -> bool {
        self.is_in_exec() && self.needs_scan && self.row.name != task.name()
    }

    /// Whether only `/proc` has told of it, and after this time.
    pub fn was_found_after(&self, time_ns: u64) -> bool {
        self.key.is_none() && self.scanned_ns > time_ns
    }

    /// Whether an event that names `key` is about this image, which then takes that name. A task
    /// that is inside an exec may still have the old one.
    pub fn claim(&mut self, key: ImageKey, task: &Task) -> bool {
        let has_same_stack =
            task.main_stack == 0 || [0, task.main_stack].contains(&self.main_stack);
        let is_same = self.key.map_or(has_same_stack, |own| own == key);
        let is_same = is_same && !self.is_superseded_for(task);
        if !self.is_of_process(key) || !(is_same || task.in_exec) {
            return false;
        }
        self.start_ns = Some(key.start_ns);
        if !task.in_exec {
            self.key = Some(key);
        }
        true
    }

    /// Takes what an event says of its own task.
    pub fn identify(&mut self, task: &Task, ppid: u32) {
        self.key = Some(task.key);
        self.start_ns = Some(task.key.start_ns);
        self.locate(ppid, task.main_stack, Some(task.cgroup));
    }

    pub fn locate(&mut self, ppid: u32, main_stack: u64, cgroup: Option<u64>) {
        self.row.ppid = ppid;
        self.main_stack = main_stack;
        self.cgroup = cgroup;
    }

    pub fn move_to(&mut self, cgroup: u64) {
        self.cgroup = Some(cgroup);
        self.row_state = RowState::Changed;
    }

    pub fn rename(&mut self, name: String) {
        self.row.name = name;
    }

    pub fn make_launcher(&mut self) {
        self.state = State::Launcher;
    }

    pub fn apply_filter(&mut self, filter: &ProcessFilter) {
        self.row_state = RowState::Changed;
        self.row.handling = if self.has_ignored_ancestor {
            Handling::Ignore
        } else {
            filter.handling_of(&Candidate {
                name: &self.row.name,
                arg0: self.row.argv0.as_deref(),
                arg1: self.arg1.as_deref(),
                origin: self.row.origin,
                in_root_forks: self.in_root_forks,
            })
        };
    }

    /// Takes what a fork has of its parent.
    pub fn inherit(&mut self, parent: &Self, keeps_args: bool) {
        self.row.name.clone_from(&parent.row.name);
        self.row.path.clone_from(&parent.row.path);
        self.row.argv0.clone_from(&parent.row.argv0);
        self.row.args = parent.row.args.as_ref().filter(|_| keeps_args).cloned();
        self.arg1.clone_from(&parent.arg1);
        self.space = parent.space.clone();
        self.needs_scan = parent.needs_scan;
    }

    /// It is replacing `old`. With a `command`, it is the program that Caliper has launched.
    pub fn begin_exec(&mut self, old: Option<&Self>, command: Option<Vec<String>>) {
        self.state = State::InExec;
        if command.is_some() {
            self.row.origin = Origin::Root;
            self.in_root_forks = true;
            self.row.args = command;
        }
        if let Some(old) = old {
            self.start_ns = old.start_ns;
            self.cpu_before_ns = old.cpu_before_ns;
            self.locate(old.row.ppid, 0, old.cgroup);
        }
    }

    /// Takes the name and the arguments that an exec was given.
    pub fn describe_exec(&mut self, exec: &Exec, keeps_args: bool) {
        self.set_name(&exec.path);
        let command = self
            .row
            .args
            .take()
            .filter(|_| self.row.origin == Origin::Root);
        self.set_arguments(&exec.arguments, keeps_args);
        self.row.args = command.or(self.row.args.take());
    }

    /// Gives whether it was in one.
    pub fn end_exec(&mut self, filter: &ProcessFilter) -> bool {
        let was_in_exec = self.is_in_exec();
        if was_in_exec {
            self.state = State::Running;
            self.apply_filter(filter);
        }
        was_in_exec
    }

    pub fn end(&mut self, time: Micros, exit_status: Option<i32>) {
        self.row.end = Some(time);
        self.row.exit_status = exit_status;
        self.row_state = RowState::Changed;
    }

    /// If all arguments are kept and some are missing, the list ends in `...`.
    fn set_arguments(&mut self, Arguments { bytes, is_cut }: &Arguments, keeps_all: bool) {
        if bytes.is_empty() {
            return;
        }
        let bytes = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        let arguments = bytes.split(|&byte| byte == 0).map(text::from_bytes);
        self.row.argv0 = arguments.clone().next();
        self.arg1 = arguments.clone().nth(1);
        let ellipsis = is_cut.then(|| "...".to_owned());
        self.row.args = keeps_all.then(|| arguments.chain(ellipsis).collect());
    }

    /// Names it after the path that exec was given, unless that names no file of its own.
    fn set_name(&mut self, given: &[u8]) {
        let base_name =
            |path: &[u8]| text::from_bytes(path.rsplit(|&b| b == b'/').next().unwrap_or(path));
        let name = base_name(given);
        let is_link = name == "exe" || name.parse::<u32>().is_ok();
        let is_indirect =
            is_link && (given.starts_with(b"/proc/") || given.starts_with(b"/dev/fd/"));
        match &self.row.path {
            Some(path) if is_indirect || name.is_empty() => {
                self.row.name = base_name(path.as_bytes())
            }
            _ if name.is_empty() => {}
            _ => self.row.name = name,
        }
    }

    /// Fills in its name, path and arguments from those of a process in `/proc`, as far as they can
    /// be read.
    pub fn read_program(&mut self, procfs: &dyn Procfs, pid: u32, keeps_args: bool) {
        if let Some(Program {
            path,
            given,
            arguments,
        }) = procfs.program(pid, self.main_stack)
        {
            self.row.path = Some(path);
            self.set_name(&given);
            self.set_arguments(&arguments, keeps_args);
        }
        self.request_scan();
        self.scanned_ns = procfs.now_ns();
    }

    /// Gives true if it takes the place of other code.
    pub fn map(&mut self, mapping: Mapping, time_ns: u64) -> bool {
        // The kernel maps the program before its interpreter.
        if let (State::InExec, None, Some(file)) = (self.state, &self.row.path, &mapping.file) {
            let path = file.mapped.path().as_os_str();
            self.row.path = Some(text::from_bytes(path.as_encoded_bytes()));
        }
        self.space.map(mapping, time_ns)
    }

    pub fn unmap_all(&mut self) {
        self.space = AddressSpace::default();
        self.needs_scan = false;
    }

    /// Has `/proc` read before its next stack is walked.
    pub fn request_scan(&mut self) {
        self.needs_scan = self.main_stack != 0 || self.is_in_exec();
    }

    pub fn needs_scan_for(&self, leaf: u64, time_ns: u64) -> bool {
        self.needs_scan || (time_ns > self.scanned_ns + RESCAN_NS && self.space.at(leaf).is_none())
    }

    /// Without the right to trace the process, only its events tell this.
    pub fn set_main_stack(&mut self, main_stack: u64) {
        self.main_stack = main_stack;
    }

    /// `/proc` is being read at this time.
    pub fn note_scan(&mut self, time_ns: u64) {
        self.needs_scan = false;
        self.scanned_ns = time_ns;
    }

    /// The process's CPU time so far is not this image's.
    pub fn start_cpu_at(&mut self, of_process: u64) {
        self.cpu_before_ns = of_process;
    }

    /// Gives whether it has had more CPU time.
    pub fn set_cpu_ns(&mut self, of_process: u64) -> bool {
        let own = of_process.saturating_sub(self.cpu_before_ns);
        let before = self.row.cpu_ns.replace(own);
        if before != Some(own) {
            self.row_state = RowState::Changed;
        }
        own > before.unwrap_or(0)
    }

    pub fn set_max_rss(&mut self, bytes: Option<u64>) {
        if std::mem::replace(&mut self.row.max_rss, bytes) != bytes {
            self.row_state = RowState::Changed;
        }
    }

    pub fn set_usage(&mut self, usage: Usage) {
        self.set_cpu_ns(usage.cpu_ns);
        self.set_max_rss(usage.max_rss);
    }

    /// Another row refers to it, so its own must be sent between the same two cuts.
    pub fn require_row(&mut self) {
        if self.row_state == RowState::SentBeforeCut {
            self.row_state = RowState::Changed;
        }
    }

    /// `None` unless it has changed.
    pub fn take_row(
        &mut self,
        cgroup_row: impl FnOnce(u64, u32) -> Option<CgroupId>,
    ) -> Option<ImageRow> {
        if self.row_state != RowState::Changed || self.is_launcher() {
            return None;
        }
        self.row_state = RowState::Sent;
        Some(ImageRow {
            serial: self.serial,
            parent_serial: self.parent_serial,
            process: Process {
                cgroup: self.cgroup.and_then(|id| cgroup_row(id, self.row.pid)),
                ..self.row.clone()
            },
        })
    }

    /// Call it once its row has been taken.
    pub fn cut(&mut self) {
        self.row_state = RowState::SentBeforeCut;
        self.cpu_before_ns += self.row.cpu_ns.as_mut().map_or(0, std::mem::take);
    }
}
