//! What a run hands to the database.
//!
//! IDs are unique within one run and never reused. A row may refer to one of an earlier
//! [`Segment`] or of its own. A [`Frame`], [`Module`], [`Process`] or [`Code`] that comes again
//! under the same key replaces the earlier one. Equal stacks, frames, threads, cgroups or modules
//! can come under several IDs, because the collector's caches are bounded: group by value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use caliper_common::status::StackStatus;

pub type CgroupId = u32;
pub type FrameId = u32;
pub type ModuleId = u32;
pub type ProcessId = u32;
pub type StackId = u32;
pub type ThreadId = u32;

/// Microseconds since the Unix epoch, UTC.
pub type Micros = i64;

/// Gives an enum the names that its values have in tables.
macro_rules! named_values {
    ($type:ty: $($value:ident = $name:literal),*) => {
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name),*
                }
            }
        }
    };
}

named_values!(ThreadState: Running = "running", Runnable = "runnable", Blocked = "blocked");
named_values!(Origin: Root = "root", Fork = "fork", Exec = "exec");
named_values!(Handling: Measure = "measure", Track = "track", Ignore = "ignore");
named_values!(Unit: Events = "events", Ns = "ns");

/// The rows that are new since the previous segment.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub samples: Vec<Sample>,
    pub stacks: Vec<Stack>,
    pub frames: Vec<Frame>,
    pub modules: Vec<Module>,
    pub code: Vec<Code>,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub cgroups: Vec<Cgroup>,
}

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, with no symbol version and no `_[k]` suffix.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub id: ModuleId,
    /// A file's base name, or `[kernel]`, `[MODULE]`, `[bpf]`, `[vdso]`, `[jit]`, `[unknown]`.
    pub name: String,
    pub path: Option<String>,
    /// Lower-case hexadecimal.
    pub build_id: Option<String>,
    pub kernel: bool,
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
    /// As a shell gives it, 128+N for signal N. `None` if it ended in an exec or outlived the run.
    pub exit_status: Option<i32>,
    /// CPU time during the run, from the scheduler's accounts.
    pub cpu_ns: Option<u64>,
    /// Peak resident memory in bytes.
    pub max_rss: Option<u64>,
    pub cgroup: Option<CgroupId>,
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

/// The run so far. Each commit replaces the previous description.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub host: String,
    pub kernel: String,
    pub arch: String,
    pub caliper_version: String,
    pub measurement: String,
    pub target: RunTarget,
    pub start: Micros,
    pub end: Micros,
    /// False while the run lasts, and so for good if Caliper was killed.
    pub finished: bool,
    /// The `--unwind` mode, or `None` if the measurement takes no stacks.
    pub unwind: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub events: Vec<RunEvent>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunTarget {
    /// The launched command, or nothing.
    pub command: Vec<String>,
    /// The launched command's exit status, if it ended during the run.
    pub exit_status: Option<i32>,
    /// The processes attached to.
    pub pids: Vec<u32>,
    pub system_wide: bool,
    /// The cgroup, process and thread filters, each as it was typed (`--cgroup /a`).
    pub filters: Vec<String>,
}

/// One sampled event, and what became of each time it fired.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunEvent {
    pub name: String,
    pub unit: Unit,
    /// The mean period asked for, and the most that a drawn one differs from it.
    pub period: u64,
    pub variation: u64,
    pub active_ns: u64,
    pub cpus: u32,
    /// The event's own count over all CPUs. The weights of the tallies below add up to it, but for
    /// less than one period each time the event was opened on a CPU.
    pub count: u64,
    /// Stored as samples.
    pub kept: Tally,
    /// Taken, but the ring buffer was full.
    pub lost: Tally,
    /// Due while the target ran, but never delivered by the kernel.
    pub missed: Tally,
    pub idle: Tally,
    /// Of processes or threads that the filters reject.
    pub filtered: Tally,
    /// Of processes outside Caliper's PID namespace.
    pub outside: Tally,
    /// Kept samples whose stack was walked wholly in the kernel.
    pub kernel_walked: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub samples: u64,
    pub weight: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Events,
    #[default]
    Ns,
}

/// Something lost, cut short, scaled or substituted, which every report shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// A stable name in snake case, such as `debug_file_mismatch`.
    pub kind: String,
    /// What happened and what to do about it. May hold untrusted names.
    pub message: String,
    /// Warnings also go to stderr when they arise.
    pub warning: bool,
}

impl Note {
    pub fn info(kind: &str, message: impl Into<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            message: message.into(),
            warning: false,
        }
    }

    pub fn warning(kind: &str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::info(kind, message)
        }
    }
}
