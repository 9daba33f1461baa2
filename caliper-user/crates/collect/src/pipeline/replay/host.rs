//! A model of the kernel: its processes, the events that they cause, and what `/proc` says of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use caliper_base::threads::lock;
use caliper_common::record::ImageKey;
use caliper_model::{RunEvent, StackStatus, ThreadState};
use caliper_sys::procfs::Stat;

use crate::batch::Batch;
use crate::event::{
    Arguments, Event, Exec, Kind, ProcessEvent, Sample, Task, ThreadEvent, Usage, UserStack,
};
use crate::files::{CodeFile, Mapping};
use crate::process::{Change, Images, Procfs, Program};
use crate::source::{EventSource, Feedback};
use crate::stack::FrameInterner;

/// Every program has its code here, so only the right image gives a sample the right file.
pub const CODE: u64 = 0x1000;
pub const STEP_NS: u64 = 1_000_000;

#[derive(Clone)]
pub struct Process {
    pub task: Task,
    pub program: &'static str,
    pub cpu_ns: u64,
    ppid: u32,
    is_fork: bool,
}

/// Which events of processes never arrive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loss {
    #[default]
    Nothing,
    /// The starts of execs, and mappings.
    SideBand,
    /// Forks, the ends of execs, and exits.
    Lifecycle,
    All,
}

#[derive(Default)]
pub struct Host {
    time_ns: u64,
    processes: BTreeMap<u32, Process>,
    files: BTreeMap<&'static str, Arc<CodeFile>>,
    events: Vec<Event>,
    loss: Loss,
    samples: u64,
    changes: Vec<Change>,
}

impl Host {
    pub fn process(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn sleep(&mut self, duration: Duration) {
        self.time_ns += duration.as_nanos() as u64;
        self.emit(Kind::Tick);
    }

    pub fn lose(&mut self, loss: Loss) {
        if std::mem::replace(&mut self.loss, loss) != Loss::Nothing {
            self.emit(Kind::Process(ProcessEvent::Lost));
        }
    }

    /// A process that no event tells of.
    pub fn start(&mut self, pid: u32, program: &'static str) {
        let key = ImageKey {
            pid,
            start_ns: self.time_ns,
            exec_id: 0,
        };
        let task = Task {
            key,
            ..Task::default()
        };
        self.processes.insert(
            pid,
            Process {
                task,
                program,
                cpu_ns: 0,
                ppid: 0,
                is_fork: false,
            },
        );
        self.replace_program(pid, program);
    }

    pub fn fork(&mut self, ppid: u32, pid: u32) {
        let parent = self.processes[&ppid].clone();
        let key = ImageKey {
            pid,
            start_ns: self.time_ns + STEP_NS,
            ..parent.task.key
        };
        let child = Task { key, ..parent.task };
        self.processes.insert(
            pid,
            Process {
                task: child,
                cpu_ns: 0,
                ppid,
                is_fork: true,
                ..parent
            },
        );
        let parent = parent.task.key;
        self.emit_unless(Loss::Lifecycle, ProcessEvent::Fork { child, parent });
    }

    pub fn exec(&mut self, pid: u32, program: &'static str) {
        self.begin_exec(pid, program);
        self.finish_exec(pid);
    }

    pub fn begin_exec(&mut self, pid: u32, program: &'static str) {
        self.replace_program(pid, program);
        let name = program.to_owned();
        self.emit_unless(Loss::SideBand, ProcessEvent::ExecBegan { pid, name });
        self.map(pid, program);
    }

    pub fn finish_exec(&mut self, pid: u32) {
        let process = &self.processes[&pid];
        let exec = Box::new(Exec {
            ppid: process.ppid,
            path: format!("/bin/{}", process.program).into(),
            arguments: arguments(process),
            usage: usage(process),
            has_new_leader: false,
        });
        self.emit_unless(Loss::Lifecycle, ProcessEvent::Exec(process.task, exec));
    }

    /// The process's code is now that of this file.
    pub fn map(&mut self, pid: u32, file: &'static str) {
        let (mapping, identity) = (self.mapping(file), None);
        self.emit_unless(
            Loss::SideBand,
            ProcessEvent::Mmap {
                pid,
                mapping,
                identity,
            },
        );
    }

    /// Gives what it was, for the events that may still come.
    pub fn exit(&mut self, pid: u32, status: i32) -> Process {
        let process = self.processes.remove(&pid).unwrap();
        self.report_exit(&process, status);
        process
    }

    pub fn report_exit(&mut self, process: &Process, status: i32) {
        self.emit_unless(
            Loss::Lifecycle,
            ProcessEvent::Exit(process.task, Some(status), usage(process)),
        );
    }

    pub fn free(&mut self, process: &Process, cpu_ns: u64) {
        let key = process.task.key;
        self.emit_unless(Loss::Lifecycle, ProcessEvent::Freed { key, cpu_ns });
    }

    pub fn move_outside(&mut self, pid: u32) {
        let task = Task {
            is_outside: true,
            ..self.processes[&pid].task
        };
        self.emit_unless(Loss::Lifecycle, ProcessEvent::Moved(task, Box::default()));
    }

    /// Has a process's first thread run for one step. Gives the sample's weight, which is unique.
    pub fn sample(&mut self, pid: u32) -> u64 {
        let process = self.processes.get_mut(&pid).unwrap();
        process.cpu_ns += STEP_NS;
        let task = Task {
            tid: pid,
            ..process.task
        };
        self.sample_task(task)
    }

    pub fn sample_task(&mut self, task: Task) -> u64 {
        self.samples += 1;
        let sample = Box::new(Sample {
            precise_address: None,
            sampler: 0,
            weight: self.samples,
            cpu: 0,
            state: ThreadState::Running,
            kernel_frames: Vec::new(),
            user_stack: UserStack::Walked {
                runtime: None,
                frames: vec![CODE],
                status: StackStatus::Complete,
                generation: None,
            },
            wait: None,
            fault: None,
        });
        self.emit(Kind::Thread(task, ThreadEvent::Sample(sample)));
        self.samples
    }

    fn replace_program(&mut self, pid: u32, program: &'static str) {
        self.time_ns += STEP_NS;
        let process = self.processes.get_mut(&pid).unwrap();
        process.program = program;
        process.is_fork = false;
        process.task.key.exec_id += 1;
        process.task.main_stack = self.time_ns;
        process.task.name = [0; 16];
        process.task.name[..program.len()].copy_from_slice(program.as_bytes());
    }

    fn mapping(&mut self, name: &'static str) -> Mapping {
        let open = || CodeFile::missing(format!("/bin/{name}").as_ref(), "it is made up");
        let file = self.files.entry(name).or_insert_with(open).clone();
        Mapping::new(CODE..CODE + 0x1000, 0, Some(file))
    }

    fn emit_unless(&mut self, loss: Loss, event: ProcessEvent) {
        self.emit(Kind::Process(event));
        if [loss, Loss::All].contains(&self.loss) {
            self.events.pop();
        }
    }

    fn emit(&mut self, kind: Kind) {
        self.time_ns += STEP_NS;
        let time_ns = self.time_ns;
        self.events.push(Event { time_ns, kind });
    }

    fn image(&self, pid: u32, main_stack: u64) -> Option<&Process> {
        self.process(pid)
            .filter(|process| process.task.main_stack == main_stack)
    }
}

fn arguments(process: &Process) -> Arguments {
    let bytes = format!("{}\0", process.program).into();
    Arguments {
        bytes,
        is_cut: false,
    }
}

fn usage(process: &Process) -> Option<Usage> {
    Some(Usage {
        cpu_ns: process.cpu_ns,
        max_rss: Some(4096),
    })
}

#[derive(Clone, Default)]
pub struct SharedHost(Arc<Mutex<Host>>);

impl SharedHost {
    pub fn get(&self) -> MutexGuard<'_, Host> {
        lock(&self.0)
    }
}

impl Procfs for SharedHost {
    fn now_ns(&self) -> u64 {
        self.get().time_ns
    }

    fn stat(&self, pid: u32) -> Option<Stat> {
        self.get().process(pid).map(|process| Stat {
            name: process.program.into(),
            is_zombie: false,
            ppid: process.ppid,
            is_kernel_thread: false,
            is_fork: process.is_fork,
            start_ticks: process.task.key.start_ns / STEP_NS,
            main_stack: process.task.main_stack,
        })
    }

    fn cpu_ns(&self, pid: u32) -> Option<u64> {
        Some(self.get().process(pid)?.cpu_ns)
    }

    fn max_rss(&self, pid: u32) -> Option<u64> {
        usage(self.get().process(pid)?)?.max_rss
    }

    fn program(&self, pid: u32, main_stack: u64) -> Option<Program> {
        self.get().image(pid, main_stack).map(|process| Program {
            path: format!("/bin/{}", process.program),
            given: process.program.into(),
            arguments: arguments(process),
        })
    }

    fn mappings(&self, pid: u32, main_stack: u64) -> Option<Vec<Mapping>> {
        let program = self.get().image(pid, main_stack)?.program;
        Some(vec![self.get().mapping(program)])
    }

    fn mapped_ranges(&self, pid: u32, main_stack: u64) -> Option<Vec<std::ops::Range<u64>>> {
        let mappings = self.mappings(pid, main_stack)?.into_iter();
        Some(mappings.map(|mapping| mapping.range).collect())
    }

    fn has_spare_descriptors(&self) -> bool {
        true
    }
}

/// It ends when it has no more events.
impl EventSource for SharedHost {
    fn take_events(&mut self, _: Duration) -> Option<Vec<Event>> {
        Some(std::mem::take(&mut self.get().events)).filter(|events| !events.is_empty())
    }

    fn feed_back(&mut self, feedback: Feedback, _: &Images) {
        if let Feedback::Changed(change) = feedback {
            self.get().changes.push(change);
        }
    }

    fn fill(&mut self, batch: &mut Batch, _: &Images, _: &mut FrameInterner, _: bool) {
        batch.events = vec![RunEvent::default()];
    }
}
