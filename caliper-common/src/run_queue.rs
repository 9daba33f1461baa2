//! What the kernel sums up of the measured threads that wait for a CPU.

use bytemuck::{Pod, Zeroable};

/// The most sums between two readings.
pub const MAX_SUMS: u32 = 16384;
/// The most threads of one CPU's run queue that one tick looks at.
pub const MAX_QUEUED: u32 = 256;

pub mod kind {
    /// The scheduler's own account, which names no holder.
    pub const ACCOUNT: u32 = 0;
    /// The others are ticks, by whose thread had the CPU.
    pub const TARGET: u32 = 1;
    pub const NEIGHBOUR: u32 = 2;
    pub const OUTSIDE: u32 = 3;
}

/// Who waited, and who had the CPU meanwhile. A PID or a cgroup of 0 is none in particular.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct QueueKey {
    pub cgroup: u64,
    pub holder_cgroup: u64,
    pub holder_name: [u8; 16],
    pub pid: u32,
    pub holder_pid: u32,
    pub kind: u32,
    pub padding: u32,
}

/// An account has no `samples`, and the kernel gives ticks nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct QueueSums {
    pub samples: u64,
    pub run_ns: u64,
    pub wait_ns: u64,
}
