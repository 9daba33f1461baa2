//! Follows processes and threads through perf's records, which name them only by their IDs. It gives
//! each image the key that eBPF would, and works out when an exec or a process has ended.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use caliper_base::text;
use caliper_common::record::ImageKey;
use caliper_sys::procfs::Region;
use lru::LruCache;
use rustc_hash::FxHashMap;

use super::record::{Mode, RawSample};
use super::stack::Walk;
use super::tops::Top;
use crate::event::{Arguments, Event, Exec, Kind, ProcessEvent, Sample, Task, Usage};
use crate::files::Thread;

/// How long a process is kept after its exit, for its last samples and counts.
const KEEP_EXITED_NS: u64 = 1_000_000_000;
const KEPT_THREADS: NonZero<usize> = NonZero::new(4096).unwrap();
/// An exec maps its program, an interpreter and the vDSO, so one with more than this is over.
const MOST_EXEC_MAPPINGS: usize = 16;

type Name = [u8; 16];

pub struct Process {
    /// Its thread ID is 0, and its name that of the program.
    pub task: Task,
    ppid: u32,
    /// Each with its name and the top of its stack.
    threads: FxHashMap<u32, (Name, Top)>,
    exec: Option<PendingExec>,
    has_exited: bool,
}

/// No record marks the end of an exec. It is over once the new program is seen to run.
#[derive(Default)]
struct PendingExec {
    code: Vec<Range<u64>>,
    program: PathBuf,
    /// The vDSO is the last thing that the kernel maps.
    has_vdso: bool,
    /// The path that it was given, and the arguments.
    command: Option<(Vec<u8>, Arguments)>,
}

pub struct Tasks {
    processes: FxHashMap<u32, Process>,
    /// Oldest first, each with the time of its exit.
    exited: VecDeque<(ImageKey, u64)>,
    names_of_exited: LruCache<Thread, Name>,
    events: Vec<Event>,
}

fn short_name(name: &[u8]) -> Name {
    std::array::from_fn(|index| name.get(index).copied().filter(|_| index < 15).unwrap_or(0))
}

impl Process {
    /// One that no record has announced.
    pub fn new(pid: u32, ppid: u32, start_ns: u64, name: &[u8]) -> Self {
        let key = ImageKey {
            start_ns,
            pid,
            exec_id: 0,
        };
        Self {
            task: Task {
                key,
                name: short_name(name),
                ..Task::default()
            },
            ppid,
            threads: FxHashMap::default(),
            exec: None,
            has_exited: false,
        }
    }

    pub fn add_thread(&mut self, tid: u32, name: &[u8]) {
        self.threads.entry(tid).or_default().0 = short_name(name);
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited
    }

    /// Where its new program's code is, while its exec has yet to be described.
    pub fn undescribed_exec(&self) -> Option<&Range<u64>> {
        let exec = self.exec.as_ref()?;
        exec.code.first().filter(|_| exec.command.is_none())
    }

    pub fn describe_exec(&mut self, main_stack: u64, path: Vec<u8>, arguments: Arguments) {
        if let Some(exec) = &mut self.exec {
            self.task.main_stack = main_stack;
            exec.command = Some((path, arguments));
        }
    }
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            processes: FxHashMap::default(),
            exited: VecDeque::new(),
            names_of_exited: LruCache::new(KEPT_THREADS),
            events: Vec::new(),
        }
    }
}

impl Tasks {
    /// Those since the last call, in order.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    pub fn emit(&mut self, time_ns: u64, kind: Kind) {
        self.events.push(Event { time_ns, kind });
    }

    pub fn insert(&mut self, process: Process) {
        self.processes.insert(process.task.key.pid, process);
    }

    /// Tells the process table of a process that has been inserted, as if it had just been forked.
    pub fn announce(&mut self, pid: u32, time_ns: u64) {
        if let Some(&Process {
            task: child, ppid, ..
        }) = self.processes.get(&pid)
        {
            let parent = ImageKey {
                pid: ppid,
                ..ImageKey::default()
            };
            self.emit(time_ns, Kind::Process(ProcessEvent::Fork { child, parent }));
        }
    }

    pub fn remove(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// It may have exited just now.
    pub fn get(&mut self, pid: u32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    pub fn is_running(&self, pid: u32) -> bool {
        (self.processes.get(&pid)).is_some_and(|process| !process.has_exited)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub fn task(&self, thread @ (pid, tid): Thread) -> Option<Task> {
        let process = self.processes.get(&pid)?;
        let name = process.threads.get(&tid).map(|(name, _)| name);
        let name = name.or_else(|| self.names_of_exited.peek(&thread));
        Some(Task {
            tid,
            name: *name.unwrap_or(&process.task.name),
            in_exec: process.exec.is_some(),
            ..process.task
        })
    }

    /// Does nothing unless the parent is known.
    pub fn fork(&mut self, (pid, tid): Thread, parent: Thread, time_ns: u64) {
        self.end_exec(parent.0, time_ns);
        let Some(forking) = self.task(parent) else {
            return;
        };
        if pid != parent.0 {
            let mut child = Process::new(pid, parent.0, time_ns, &forking.name);
            child.task = Task {
                key: ImageKey {
                    exec_id: forking.key.exec_id,
                    ..child.task.key
                },
                tid: 0,
                ..forking
            };
            let fork = ProcessEvent::Fork {
                child: child.task,
                parent: forking.key,
            };
            self.emit(time_ns, Kind::Process(fork));
            self.insert(child);
        }
        self.rename((pid, tid), &forking.name);
    }

    pub fn rename(&mut self, (pid, tid): Thread, name: &[u8]) {
        if let Some(process) = self.get(pid) {
            process.add_thread(tid, name);
        }
    }

    pub fn begin_exec(&mut self, pid: u32, name: &[u8], time_ns: u64) {
        self.end_exec(pid, time_ns);
        let Some(process) = self.get(pid) else {
            return;
        };
        let task = &mut process.task;
        task.key.exec_id = task.key.exec_id.wrapping_add(1);
        task.main_stack = 0;
        task.name = short_name(name);
        task.is_kernel_thread = false;
        process.threads.clear();
        process.add_thread(pid, name);
        process.exec = Some(PendingExec::default());
        let name = text::from_bytes(name);
        self.emit(
            time_ns,
            Kind::Process(ProcessEvent::ExecBegan { pid, name }),
        );
    }

    /// Call it before the event of a mapping of code.
    pub fn note_mapping(&mut self, pid: u32, region: &Region, time_ns: u64) {
        let Some(exec) = self.get(pid).and_then(|process| process.exec.as_mut()) else {
            return;
        };
        if exec.has_vdso || exec.code.len() == MOST_EXEC_MAPPINGS {
            return self.end_exec(pid, time_ns);
        }
        // A program may ask for a stack that can hold code, which is mapped before it.
        if exec.code.is_empty() && region.path.as_os_str().as_bytes().starts_with(b"[") {
            return;
        }
        if exec.code.is_empty() {
            exec.program.clone_from(&region.path);
        }
        exec.code.push(region.range.clone());
        exec.has_vdso = region.path == *"[vdso]";
    }

    pub fn end_exec(&mut self, pid: u32, time_ns: u64) {
        let Some(process) = self.get(pid) else {
            return;
        };
        let Some(exec) = process.exec.take() else {
            return;
        };
        let (mut path, arguments) = exec.command.unwrap_or_default();
        // A thread's name has only 15 bytes of the program's.
        let (file, name) = (exec.program.file_name(), &process.task.name[..15]);
        if path.is_empty() && file.is_some_and(|file| file.as_bytes().starts_with(name)) {
            path = exec.program.as_os_str().as_bytes().to_vec();
        }
        let exec = Exec {
            ppid: process.ppid,
            path,
            arguments,
            usage: None,
            has_new_leader: false,
        };
        let event = ProcessEvent::Exec(process.task, Box::new(exec));
        self.emit(time_ns, Kind::Process(event));
    }

    /// Gives the process's task if this was its last thread. `ending` then says how it ended.
    pub fn exit(
        &mut self,
        thread @ (pid, tid): Thread,
        time_ns: u64,
        ending: impl FnOnce() -> (Option<i32>, Option<Usage>),
    ) -> Option<Task> {
        self.end_exec(pid, time_ns);
        let process = self.processes.get_mut(&pid)?;
        let (name, _) = process.threads.remove(&tid)?;
        self.names_of_exited.put(thread, name);
        if !process.threads.is_empty() || std::mem::replace(&mut process.has_exited, true) {
            return None;
        }
        let (task, (status, usage)) = (process.task, ending());
        self.exited.push_back((task.key, time_ns));
        self.emit(
            time_ns,
            Kind::Process(ProcessEvent::Exit(task, status, usage)),
        );
        Some(task)
    }

    /// Lets go of one process that exited well before this time.
    pub fn expire(&mut self, time_ns: u64) -> Option<ImageKey> {
        let is_due = |(_, exit_ns): &mut (_, u64)| *exit_ns + KEEP_EXITED_NS <= time_ns;
        let (key, _) = self.exited.pop_front_if(is_due)?;
        if self
            .get(key.pid)
            .is_some_and(|process| process.task.key == key)
        {
            self.remove(key.pid);
        }
        Some(key)
    }

    /// `None` unless its process is known.
    pub fn sample(
        &mut self,
        raw: RawSample,
        (sampler, mut walk): (u8, Walk),
        time_ns: u64,
    ) -> Option<(Task, Box<Sample>)> {
        let (pid, tid) = raw.thread;
        if let Some(exec) = &self.get(pid)?.exec {
            let is_new = |pc| exec.code.iter().any(|code| code.contains(&pc));
            if raw.mode == Mode::User || raw.user_pc().is_some_and(is_new) {
                self.end_exec(pid, time_ns);
            }
        }
        let task = self.task(raw.thread)?;
        let process = self.get(pid)?;
        if walk == Walk::Whole && (task.in_exec || process.has_exited) {
            walk = Walk::KernelOnly;
        }
        let mut unknown = Top::default();
        let top = (process.threads.get_mut(&tid)).map_or(&mut unknown, |(_, top)| top);
        Some((task, Box::new(raw.into_sample(sampler, walk, &task, top))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell() -> Tasks {
        let mut tasks = Tasks::default();
        tasks.insert(Process::new(1, 0, 5, b"sh"));
        tasks.rename((1, 1), b"sh");
        tasks
    }

    fn map(tasks: &mut Tasks, path: &str, start: u64) {
        let region = Region {
            range: start..start + 10,
            offset: 0,
            device: (0, 0),
            inode: 0,
            path: path.into(),
        };
        tasks.note_mapping(1, &region, 20);
    }

    fn kernel_sample_from(pc: u64) -> RawSample {
        RawSample {
            mode: Mode::Kernel,
            thread: (1, 1),
            call_chain: vec![perf_event_open_sys::bindings::PERF_CONTEXT_USER, pc],
            ..RawSample::default()
        }
    }

    #[test]
    fn a_process_ends_with_its_last_thread_and_is_kept_for_a_while() {
        let mut tasks = shell();
        tasks.fork((1, 2), (1, 1), 10);
        tasks.rename((1, 2), b"worker");
        assert!(tasks.exit((1, 1), 20, || (None, None)).is_none());
        assert!(tasks.exit((1, 2), 30, || (None, None)).is_some());
        assert_eq!(tasks.task((1, 2)).unwrap().name(), "worker");
        assert!(tasks.expire(40).is_none());
        assert!(tasks.expire(30 + KEEP_EXITED_NS).is_some() && tasks.get(1).is_none());
    }

    #[test]
    fn a_reused_pid_outlives_the_expiry_of_its_predecessor() {
        let mut tasks = shell();
        tasks.fork((2, 2), (1, 1), 10);
        tasks.exit((2, 2), 20, || (None, None));
        tasks.fork((2, 2), (1, 1), 30);
        tasks.expire(u64::MAX);
        assert_eq!(tasks.task((2, 2)).unwrap().key.start_ns, 30);
    }

    #[test]
    fn a_sample_in_an_exec_has_no_user_frames_until_the_new_program_runs() {
        let mut tasks = shell();
        tasks.begin_exec(1, b"a-very-long-nam", 10);
        map(&mut tasks, "/bin/a-very-long-name", 100);
        let mut leaf = |pc| {
            let (_, sample) = tasks.sample(kernel_sample_from(pc), (0, Walk::Whole), 30)?;
            sample.user_stack.leaf()
        };
        assert_eq!(
            (leaf(500), leaf(105), leaf(500)),
            (None, Some(105), Some(500))
        );
        let Some(Kind::Process(ProcessEvent::Exec(task, exec))) =
            tasks.take_events().pop().map(|event| event.kind)
        else {
            panic!("the exec has not ended");
        };
        assert_eq!(
            (task.key.exec_id, &exec.path[..]),
            (1, &b"/bin/a-very-long-name"[..])
        );
    }

    #[test]
    fn a_mapping_after_the_vdso_ends_an_exec() {
        let mut tasks = shell();
        tasks.begin_exec(1, b"ls", 10);
        for (path, is_in_exec) in [("/bin/ls", true), ("[vdso]", true), ("/lib/libc.so", false)] {
            map(&mut tasks, path, 100);
            assert_eq!(tasks.task((1, 1)).unwrap().in_exec, is_in_exec);
        }
    }
}
