//! What an event source delivers, in the order of time.

use std::sync::Arc;

use caliper_common::detail::{Count, FaultAddress};
use caliper_common::heap::BlockChange;
use caliper_common::latency::SlowCall;
use caliper_common::probe::HitKey;
use caliper_common::record::{CopyContext, ImageKey};
use caliper_common::runtime::RuntimeFrame;
use caliper_common::wait::{self, Part};
use caliper_model::{StackStatus, Tally, ThreadState};
use caliper_unwind::copied::StackCopy;

use crate::files::{Identity, Mapping};

pub struct Event {
    /// On the kernel's monotonic clock.
    pub time_ns: u64,
    pub kind: Kind,
}

pub enum Kind {
    Thread(Task, ThreadEvent),
    Process(ProcessEvent),
    CgroupMade {
        id: u64,
        parent: u64,
        name: String,
    },
    /// Of one stack of one image. Its sample comes next, or when its wait ends.
    NewFunctions(Vec<NewFunction>),
    /// The sample of the wait that it ends comes when the thread has a CPU.
    Waking(Box<Waking>),
    Heap(HeapEvent),
    /// Nothing but that the time has come.
    Tick,
}

/// What a measurement has found out about one thread.
pub enum ThreadEvent {
    Sample(Box<Sample>),
    /// A sample that was taken in an allocator, and the address that this will return to.
    Allocation(Box<Sample>, u64),
    /// The user stack of a wait whose sample comes when it ends.
    WaitBegan(Box<UserStack>),
    /// What it has counted since its last such event, by counter.
    Counts(Vec<Count>),
    /// A call has returned that is among its function's slowest.
    SlowCall(SlowCall, Box<UserStack>),
    /// It has hit a probe from a new caller, which is at this address if callers are counted.
    FirstHit(Box<HitKey>, Option<u64>),
}

/// What a heap profile finds out besides its samples.
pub enum HeapEvent {
    Changed(BlockChange),
    /// The allocations since the last of these, up to that time, stand for so many times as much.
    Scale {
        until_ns: u64,
        scale: f64,
    },
    /// The probes have been taken out for a while.
    Gap,
    /// A process's resident memory, at the start of the run or at its end.
    Resident {
        pid: u32,
        bytes: u64,
        is_first: bool,
    },
    /// What has changed among the samples that its runtime takes.
    Reported {
        pid: u32,
        stacks: Vec<ReportedStack>,
    },
}

pub struct ReportedStack {
    pub id: u64,
    /// Leaf first.
    pub frames: Vec<u64>,
    pub status: StackStatus,
    /// Of each sample.
    pub weight: u64,
    /// The samples since the last report, and all that are live now.
    pub allocated: u64,
    pub live: u64,
}

/// The bytes that the sample of a block stands for: its size, over the chance that it is picked.
pub fn sampled_weight(bytes: u64, period: u64) -> u64 {
    if period == 1 || bytes == 0 {
        return bytes;
    }
    (bytes as f64 / -(-(bytes as f64) / period as f64).exp_m1()).round() as u64
}

/// What changes the process table.
pub enum ProcessEvent {
    Fork {
        child: Task,
        parent: ImageKey,
    },
    /// The process has dropped its old memory. The new program's mappings come next, and
    /// [`Self::Exec`] only after them.
    ExecBegan {
        pid: u32,
        name: String,
    },
    Exec(Task, Box<Exec>),
    /// Its last thread is exiting, with a status as a shell gives it. Not every source learns all that.
    Exit(Task, Option<i32>, Option<Usage>),
    /// The process is gone, and its CPU time final.
    Freed {
        key: ImageKey,
        cpu_ns: u64,
    },
    /// It has moved to another cgroup.
    Moved(Task, Box<Past>),
    Mmap {
        pid: u32,
        mapping: Mapping,
        /// Of the process, if the memory may hold generated code.
        identity: Option<Arc<Identity>>,
    },
    /// Events of these kinds were lost from here on.
    Lost,
}

/// The thread that an event is about. It is enough to find a process that no event has announced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub key: ImageKey,
    /// 0 if unknown, as is `main_stack`.
    pub tid: u32,
    /// Where the process's first stack starts, which tells its images apart in `/proc`.
    pub main_stack: u64,
    pub name: [u8; 16],
    pub cgroup: u64,
    /// That cgroup is not one of those that are being sampled.
    pub is_outside: bool,
    /// It is inside `execve`, where its image is in doubt.
    pub in_exec: bool,
    pub is_kernel_thread: bool,
    /// It has just been cloned: if it has a new stack, there are no callers.
    pub is_new_child: bool,
}

pub struct Sample {
    /// Its place among the plan's samplers.
    pub sampler: u8,
    pub weight: u64,
    pub cpu: u32,
    pub state: ThreadState,
    /// Leaf first.
    pub kernel_frames: Vec<u64>,
    pub user_stack: UserStack,
    /// Its two parts take the place of `weight` and `state`.
    pub wait: Option<Box<wait::Wait>>,
    pub fault: Option<Box<FaultAddress>>,
    /// Where the event was, if the stack is that of a later interrupt.
    pub precise_address: Option<u64>,
}

pub enum UserStack {
    /// The kernel has walked it.
    Walked {
        frames: Vec<u64>,
        status: StackStatus,
        /// Of the address space whose unwind tables it used. `None` if it used none.
        generation: Option<u64>,
        runtime: Option<Box<RuntimeStack>>,
    },
    Copied {
        context: Box<CopyContext>,
        copy: StackCopy,
        /// The copy does not reach the top of the stack.
        is_cut: bool,
        /// The frames below the copy, which the kernel has found with this generation's tables.
        walked: (Vec<u64>, u64),
        runtime: Option<Box<RuntimeStack>>,
    },
    /// It came in the thread's [`ThreadEvent::WaitBegan`] of this time.
    Earlier { time_ns: u64 },
}

/// The frames of a stack's language runtimes, each list leaf first.
pub struct RuntimeStack {
    /// Those on the machine stack.
    pub generated: Vec<RuntimeFrame>,
    pub interpreted: Vec<RuntimeFrame>,
    /// How the walk of those ended.
    pub status: StackStatus,
    /// The [`short_address`](caliper_common::runtime::short_address) of each native frame, if they need that.
    pub stack_pointers: Vec<u16>,
    /// For the walk of a copy: words of the process as they were at the sample, each after its address.
    pub saved_words: Vec<(u64, u64)>,
}

/// Stretches of a process's memory, each with its address.
pub type Pieces = Vec<(u64, Vec<u8>)>;

/// A runtime's function that the source has not seen lately.
pub struct NewFunction {
    pub image: ImageKey,
    pub frame: RuntimeFrame,
    /// What its names were read from, if the source could tell.
    pub pieces: Pieces,
}

/// Whatever has ended a wait.
pub struct Waking {
    pub cpu: u32,
    pub thread: wait::Waking,
    /// Leaf first.
    pub kernel_frames: Vec<u64>,
    /// If the thread that had the CPU is measured.
    pub user: Option<(Task, UserStack)>,
}

/// What is known of a process that the run may not have followed so far.
#[derive(Default)]
pub struct Past {
    pub parent: ImageKey,
    /// The code that it has mapped lately, oldest first.
    pub mappings: Vec<Mapping>,
}

pub struct Exec {
    pub ppid: u32,
    /// As exec was given it.
    pub path: Vec<u8>,
    pub arguments: Arguments,
    pub usage: Option<Usage>,
    /// It is known that a thread other than the first did it, and so took that one's place.
    pub has_new_leader: bool,
}

#[derive(Clone, Default)]
pub struct Arguments {
    /// Each ends in a zero.
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

/// Of a whole process so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    pub max_rss: Option<u64>,
}

impl Event {
    pub fn lost(time_ns: u64) -> Self {
        let kind = Kind::Process(ProcessEvent::Lost);
        Self { time_ns, kind }
    }
}

impl Sample {
    pub fn tally(&self) -> Tally {
        let of_part = |part: &Part| Tally {
            samples: part.waits(),
            weight: part.weight,
        };
        let (samples, weight) = (1, self.weight);
        (self.wait.as_ref()).map_or(Tally { samples, weight }, |wait| {
            wait.parts.iter().map(of_part).sum()
        })
    }
}

impl ProcessEvent {
    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Fork { child: task, .. }
            | Self::Exec(task, _)
            | Self::Exit(task, ..)
            | Self::Moved(task, _) => Some(task),
            _ => None,
        }
    }
}

impl Task {
    pub fn name(&self) -> String {
        caliper_base::text::from_bytes(until_zero(&self.name))
    }
}

impl RuntimeStack {
    /// How many frames and saved words it has.
    pub fn entries(&self) -> usize {
        self.generated.len() + self.interpreted.len() + self.saved_words.len()
    }
}

impl Default for RuntimeStack {
    fn default() -> Self {
        Self {
            generated: Vec::new(),
            interpreted: Vec::new(),
            status: StackStatus::Complete,
            stack_pointers: Vec::new(),
            saved_words: Vec::new(),
        }
    }
}

impl UserStack {
    pub fn runtime(&mut self) -> Option<&mut Option<Box<RuntimeStack>>> {
        match self {
            Self::Walked { runtime, .. } | Self::Copied { runtime, .. } => Some(runtime),
            Self::Earlier { .. } => None,
        }
    }

    pub fn leaf(&self) -> Option<u64> {
        match self {
            Self::Walked { frames, .. } => frames.first().copied(),
            Self::Copied { context, .. } => Some(context.registers.pc),
            Self::Earlier { .. } => None,
        }
    }
}

pub fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Each figure of one count, combined with the same one of the other.
pub fn combine(one: Count, other: Count, with: fn(u64, u64) -> u64) -> Count {
    Count {
        count: with(one.count, other.count),
        enabled_ns: with(one.enabled_ns, other.enabled_ns),
        running_ns: with(one.running_ns, other.running_ns),
    }
}
