//! The records that Caliper has a use for, as plain data.

use caliper_common::detail::Count;
use caliper_sys::procfs::Region;

use crate::files::Thread;

pub enum Record {
    Sample(Box<RawSample>),
    Mmap(Box<Mmap>),
    /// A thread has a new name, from an exec or of its own choice.
    Name {
        thread: Thread,
        name: Vec<u8>,
        is_exec: bool,
    },
    /// Of a thread or a process.
    Fork {
        child: Thread,
        parent: Thread,
    },
    Exit(Thread),
    /// What a thread had counted when it ended.
    Read(Thread, Count),
    /// So many records found no room in their ring.
    Lost(u64),
    Throttle,
    Other,
}

pub struct Mmap {
    pub thread: Thread,
    pub mode: Mode,
    pub is_code: bool,
    /// With a build ID it has no device and no inode.
    pub region: Region,
    pub build_id: Option<Vec<u8>>,
}

/// Whose code the CPU was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    User,
    Kernel,
    /// That of a virtual machine or a hypervisor.
    Foreign,
}

/// What the event did not ask for is zero or empty.
#[derive(Clone, Default)]
pub struct RawSample {
    pub mode: Mode,
    pub ip: u64,
    pub thread: Thread,
    pub data_address: u64,
    pub cpu: u32,
    pub period: u64,
    /// The totals so far of the event's group, each with the ID of its event.
    pub counts: Vec<(u64, Count)>,
    /// Leaf first, with a marker before the frames of each mode.
    pub call_chain: Vec<u64>,
    pub user: Option<Box<UserState>>,
    pub cgroup: u64,
}

#[derive(Clone)]
pub struct UserState {
    pub is_64_bit: bool,
    /// By perf's numbers for them.
    pub registers: [u64; 64],
    /// From the stack pointer on.
    pub stack: Vec<u8>,
    /// There was more stack than room for it.
    pub is_cut: bool,
}
