//! The records that the eBPF programs write to their ring buffers. Each begins with a [`Header`].

use bytemuck::{Pod, Zeroable};

use crate::arch::{PAGE_SIZE, Registers};
use crate::walk::{Cursor, StackTops};

/// The kernel's default for `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;
pub const MAX_PATH_BYTES: usize = 4096;
/// The most bytes of a process's arguments that an exec record carries.
pub const MAX_ARGS_BYTES: usize = 16384;

/// Names one process image for good, whatever becomes of its PID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct ImageKey {
    /// When the process was forked, on the kernel's monotonic clock.
    pub start_ns: u64,
    /// In Caliper's PID namespace.
    pub pid: u32,
    /// The kernel's count of execs in this line of descent.
    pub exec_id: u32,
}

pub mod kind {
    /// A [`Sample`](super::Sample), its kernel frames, its user frames, any
    /// [`CopyContext`](super::CopyContext), any [`Part`](crate::runtime::Part) of runtime frames, and
    /// any [`detail`](crate::detail).
    pub const SAMPLE: u32 = 1;
    /// A [`StackPage`](super::StackPage) of the next sample on that CPU.
    pub const STACK_PAGE: u32 = 2;
    /// These five are a [`Lifecycle`](super::Lifecycle).
    pub const FORK: u32 = 3;
    /// Followed by the path that exec was given, and the arguments.
    pub const EXEC: u32 = 4;
    /// The last thread is exiting.
    pub const EXIT: u32 = 5;
    /// The process is gone, and its CPU time final.
    pub const FREED: u32 = 6;
    /// The process has moved to another cgroup.
    pub const MOVED: u32 = 7;
    pub const CGROUP_MADE: u32 = 8;
    /// A [`Part`](crate::runtime::Part) of the runtime frames of the next sample on that CPU.
    pub const RUNTIME_FRAMES: u32 = 9;
    /// A [`NewFunction`](crate::runtime::NewFunction).
    pub const NEW_FUNCTION: u32 = 10;
    /// A [`BlockChange`](crate::heap::BlockChange).
    pub const BLOCK: u32 = 11;
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: u32,
    pub cpu: u32,
    /// On the kernel's monotonic clock, as are perf's side-band records.
    pub time_ns: u64,
}

pub mod flag {
    /// User space is to walk the stack, from a copy.
    pub const COPIED: u16 = 1;
    /// The copy does not reach the top of the stack.
    pub const COPY_CUT: u16 = 2;
    /// The thread is inside `execve`, where its image is in doubt.
    pub const IN_EXEC: u16 = 4;
    pub const KERNEL_THREAD: u16 = 8;
    /// The frames come from frame pointers alone, and nothing has checked them.
    pub const UNCHECKED: u16 = 16;
    /// The thread has just been cloned: if it has a new stack, there are no callers.
    pub const NEW_CHILD: u16 = 32;
    /// With neither of these two, the thread is running.
    pub const RUNNABLE: u16 = 1 << 6;
    pub const BLOCKED: u16 = 1 << 7;
    /// No sample: the stack of what has ended a wait. Its image is zeros if it is not measured.
    pub const WAKING: u16 = 1 << 8;
    /// No sample: the user stack of a [`SlowCall`](crate::latency::SlowCall).
    pub const SLOW_CALL: u16 = 1 << 9;
    /// No sample yet: only the user stack of a wait that has begun.
    pub const BEGUN: u16 = 1 << 10;
    /// The user stack was in the thread's last `BEGUN` record.
    pub const CONTINUED: u16 = 1 << 11;
    /// No sample either: what the thread has counted.
    pub const COUNTS: u16 = 1 << 12;
    /// With `COUNTS`: the record is a [`FirstHit`](crate::probe::FirstHit).
    pub const FIRST_HIT: u16 = 1 << 13;
    /// Some of its runtime frames have gone ahead.
    pub const RUNTIME_AHEAD: u16 = 1 << 14;
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub header: Header,
    pub image: ImageKey,
    pub cgroup: u64,
    pub weight: u64,
    /// See [`StackTops::main`](crate::walk::StackTops::main). Tells images apart in `/proc` too.
    pub main_stack: u64,
    /// Of the [`Mappings`](crate::table::Mappings) that the kernel walked with, or 0.
    pub generation: u64,
    pub thread_name: [u8; 16],
    pub tid: u32,
    pub kernel_frames: u16,
    pub detail_words: u16,
    pub user_frames: u16,
    pub runtime_words: u16,
    pub flags: u16,
    pub sampler: u8,
    /// A [`StackStatus`](crate::status::StackStatus).
    pub status: u8,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CopyContext {
    pub registers: Registers,
    pub tops: StackTops,
    /// Where the walk goes on, if the sample has user frames.
    pub cursor: Cursor,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackPage {
    pub header: Header,
    pub address: u64,
    pub bytes: [u8; PAGE_SIZE as usize],
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lifecycle {
    pub header: Header,
    pub image: ImageKey,
    /// The process that forked it.
    pub parent: ImageKey,
    pub cgroup: u64,
    /// Of the whole process so far.
    pub cpu_ns: u64,
    pub max_rss_pages: u64,
    pub main_stack: u64,
    pub name: [u8; 16],
    /// As `wait` gives it.
    pub wait_status: u32,
    /// 1 if the cgroup rules match its cgroup.
    pub cgroup_matches: u16,
    /// 1 if a thread other than the first did the exec, and so took that one's place.
    pub has_new_leader: u16,
    pub path_bytes: u32,
    /// The arguments' full length, of which the record may carry less.
    pub args_bytes: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CgroupMade {
    pub header: Header,
    pub id: u64,
    pub parent: u64,
    pub name: [u8; 256],
}

const _: () = assert!(size_of::<Sample>() == 96 && size_of::<Lifecycle>() == 112);
