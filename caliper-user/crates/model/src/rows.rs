//! The rows of sampled and counted measurements.

pub use caliper_common::status::StackStatus;

use crate::tally::Tally;
use crate::{Language, named_values};

pub type CgroupId = u32;
pub type DataId = u32;
pub type FrameId = u32;
pub type ModuleId = u32;
pub type ProcessId = u32;
pub type StackId = u32;
pub type ThreadId = u32;

/// The CPU of a sample that was not taken on one, or that is the sum of several.
pub const NO_CPU: u32 = u32::MAX;

/// Microseconds since the Unix epoch, UTC.
pub type Micros = i64;

named_values!(ThreadState: Running = "running", Runnable = "runnable", Blocked = "blocked");
named_values!(Origin: Root = "root", Fork = "fork", Exec = "exec");
named_values!(Handling: Measure = "measure", Track = "track", Ignore = "ignore");
named_values!(WaitReason: Disk = "disk", Lock = "lock", Network = "network", Pipe = "pipe",
    Sleep = "sleep", Runqueue = "runqueue", Other = "other");
named_values!(DataKind: Global = "global", Heap = "heap", Stack = "stack", Mapping = "mapping",
    Unmapped = "unmapped", Futex = "futex", File = "file", Device = "device", Pipe = "pipe",
    ClientSocket = "client_socket", ServerSocket = "server_socket", Socket = "socket",
    AnonymousFile = "anonymous_file", Process = "process");

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub time: Micros,
    /// Index into [`Run::events`].
    pub event: u8,
    /// What the sample stands for, in the event's [`Unit`].
    pub weight: u64,
    pub cpu_ns: Option<u64>,
    pub state: ThreadState,
    pub cpu: u32,
    pub thread: ThreadId,
    /// `None` where no cgroup file system is visible.
    pub cgroup: Option<CgroupId>,
    pub stack: StackId,
    /// For an event of [`EventKind::Waits`]: `time` is then the wait's start, and `weight` its length,
    /// unless it was [sampled](Wait::sampled).
    pub wait: Option<Wait>,
    /// For an event with [`RunEvent::data_addresses`].
    pub data: Option<DataId>,
}

impl Sample {
    pub fn tally(&self) -> Tally {
        let sampled = self.wait.and_then(|wait| wait.sampled);
        Tally {
            samples: sampled.map_or(1, |sampled| sampled.waits.into()),
            weight: self.weight,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub reason: WaitReason,
    /// The process and thread that ended it. `None` for a timer, an interrupt, a wait that did not
    /// end, or a thread outside Caliper's PID namespace.
    pub waker: Option<(u32, u32)>,
    /// It began before the run or ended after it, and only the part within is counted.
    pub clipped: bool,
    /// No signal could have ended it.
    pub is_uninterruptible: bool,
    /// It ended only because its thread was killed.
    pub was_killed: bool,
    /// What it was for.
    pub object: Option<DataId>,
    /// The name of the process that ended it, measured or not.
    pub waker_process: Option<DataId>,
    pub waker_stack: Option<StackId>,
    /// If the waker had itself waited for the same futex meanwhile: for how long it can have held that.
    pub held_ns: Option<u64>,
    /// For a short wait that stands for others as well.
    pub sampled: Option<SampledWait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampledWait {
    pub length_ns: u32,
    /// How many it stands for.
    pub waits: u32,
}

impl Wait {
    /// Of the wait whose row has this weight.
    pub fn length_ns(&self, weight: u64) -> u64 {
        (self.sampled).map_or(weight, |sampled| sampled.length_ns.into())
    }
}

/// Stored by number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitReason {
    Disk = 0,
    Lock = 1,
    Network = 2,
    Pipe = 3,
    Sleep = 4,
    Runqueue = 5,
    #[default]
    Other = 6,
}

/// Stored by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadState {
    Running = 0,
    Runnable = 1,
    Blocked = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub id: StackId,
    /// Leaf first, so kernel frames come before user frames. Never empty.
    pub frames: Vec<FrameId>,
    /// Unless the walk is complete, the module of the last frame is where it stopped.
    pub status: StackStatus,
    /// The thread was running a runtime's code, but those frames could not be read.
    pub lacks_runtime_frames: bool,
}

/// One code address with its names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub id: FrameId,
    pub module: ModuleId,
    /// The address that `objdump` and `addr2line` use for the module; for kernel and JIT code, the
    /// address in memory. A caller's frame has an address inside its call instruction.
    pub address: u64,
    /// Start of the enclosing function that is not inlined, in the same address space.
    pub function_start: Option<u64>,
    /// False when the function's name is the `MODULE+0xSTART` stand-in.
    pub named: bool,
    /// The innermost inlined call first and the enclosing function last. Never empty.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Demangled, with no symbol version and no `_[k]` suffix.
    pub function: String,
    /// What tells the function from others of its name in its module, such as the file of a static
    /// one. It is empty where the name is enough, and begins with [`UNSURE`] if it is a guess.
    pub definition: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Marks the [`Symbol::definition`] of a compiler's copy of a function, which the symbols do not say.
/// By itself it stands for one that is not known at all, as in format 1.
pub const UNSURE: &str = "?";

impl Symbol {
    /// A function whose name is enough, at no known place in the source.
    pub fn named(function: String) -> Self {
        Self {
            function,
            definition: String::new(),
            file: None,
            line: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub id: ModuleId,
    /// A file's base name, or `[kernel]`, `[MODULE]`, `[bpf]`, `[vdso]`, `[jit]`, `[unknown]`.
    /// A runtime's frames are in a module named for their language, such as `[python]`.
    pub name: String,
    pub path: Option<String>,
    /// Lower-case hexadecimal.
    pub build_id: Option<String>,
    pub language: Language,
    /// The language that this native file runs, if it is an interpreter or a virtual machine.
    pub runtime: Option<Language>,
}

/// The machine code of one hot function, keyed by module and start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub module: ModuleId,
    pub start: u64,
    pub bytes: Vec<u8>,
    /// Source positions, by rising address; each holds until the next.
    pub lines: Vec<(u64, Symbol)>,
    /// Names of the addresses outside the function that it calls or jumps to.
    pub targets: Vec<(u64, String)>,
}

/// One process image: an exec starts a new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: ProcessId,
    /// The image that forked this one, or that this one replaced by an exec.
    pub parent: Option<ProcessId>,
    pub pid: u32,
    pub ppid: u32,
    pub name: String,
    pub path: Option<String>,
    pub argv0: Option<String>,
    /// Only for the launched command, or with `--record-args`.
    pub args: Option<Vec<String>>,
    pub origin: Origin,
    pub handling: Handling,
    pub start: Micros,
    /// `None` if it outlived the run.
    pub end: Option<Micros>,
    /// As a shell gives it, 128+N for signal N. `None` if it ended in an exec or outlived the run,
    /// or if the collector could not learn it.
    pub exit_status: Option<i32>,
    /// CPU time during the run, from the scheduler's accounts.
    pub cpu_ns: Option<u64>,
    /// Peak resident memory in bytes.
    pub max_rss: Option<u64>,
    pub cgroup: Option<CgroupId>,
}

impl Process {
    /// A measured one of which nothing else is known.
    pub fn root(id: ProcessId, pid: u32, name: String, start: Micros) -> Self {
        Self {
            id,
            parent: None,
            pid,
            ppid: 0,
            name,
            path: None,
            argv0: None,
            args: None,
            origin: Origin::Root,
            handling: Handling::Measure,
            start,
            end: None,
            exit_status: None,
            cpu_ns: None,
            max_rss: None,
            cgroup: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The launched program or a process named to attach to; with `-w`, one with no known parent.
    Root,
    Fork,
    Exec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handling {
    Measure,
    /// Its children are followed, but it is not sampled.
    Track,
    /// Dropped, with its descendants.
    Ignore,
}

/// A thread under one name: renaming it gives a new row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: ThreadId,
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    pub id: CgroupId,
    /// As `/proc/PID/cgroup` prints it for Caliper.
    pub path: String,
    pub container: Option<String>,
    pub pod: Option<String>,
    pub namespace: Option<String>,
}

/// What a page fault touched, what a thread waited for, or the process that woke it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    pub id: DataId,
    pub kind: DataKind,
    /// A variable's name, a mapped file's path, or `[heap]`, `[stack]`, `[anonymous]` and the like.
    pub name: String,
    /// The base name of the file that defines a variable.
    pub module: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DataKind {
    Global,
    Heap,
    Stack,
    Mapping,
    Unmapped,
    /// A lock, a condition variable or the like.
    Futex,
    File,
    Device,
    Pipe,
    /// A connection that the process has made.
    ClientSocket,
    /// It listens, or has been accepted.
    ServerSocket,
    Socket,
    /// An `eventfd` or the like.
    AnonymousFile,
    Process,
}

/// The total of one event in one image. A later row with the same keys replaces an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter {
    pub process: ProcessId,
    /// Index into [`Run::counters`].
    pub event: u8,
    /// Scaled up to the whole time, if `running_share` is between 0 and 1.
    pub count: u64,
    /// The part of the image's time on a CPU during which the event had a counter.
    pub running_share: f64,
}
