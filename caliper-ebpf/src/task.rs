//! A thread, as the kernel's `task_struct` describes it.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_get_current_task_btf};
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use caliper_common::record::ImageKey;

use crate::kernel::{Loop, Pointer, Typed, config, field, read};

pub const PF_EXITING: u32 = 0x4;
pub const PF_KTHREAD: u32 = 0x20_0000;

/// Processes between their exit and their release, which still run kernel code. By then they are
/// not members, and may have no PID in any namespace, so the key holds the host's.
#[map]
pub static DYING: LruHashMap<ImageKey, u32> = LruHashMap::with_max_entries(8192, 0);

#[derive(Clone, Copy)]
pub struct Task<P = u64>(pub P);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no argument.
        Self(unsafe { bpf_get_current_task() })
    }
}

impl Task<Typed> {
    /// Quicker to read than [`Task::current`], but no key for a map.
    #[inline(always)]
    pub fn typed() -> Self {
        // SAFETY: the helper takes no argument.
        Self(Typed(unsafe { bpf_get_current_task_btf() } as u64))
    }
}

impl<P: Pointer> Task<P> {
    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(field!(self.0, task_leader))
    }

    #[inline(always)]
    pub fn is_leader(self) -> bool {
        let (tid, tgid): (u32, u32) = (field!(self.0, task_tid), field!(self.0, task_tgid));
        tid == tgid
    }

    /// The process's ID in Caliper's namespace, or 0 if it is outside.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        if config!(pid_namespace) == 0 {
            field!(self.0, task_tgid)
        } else {
            id_in_namespace(self.leader().0.address())
        }
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        if config!(pid_namespace) == 0 {
            field!(self.0, task_tid)
        } else {
            id_in_namespace(self.0.address())
        }
    }

    #[inline(always)]
    pub fn image(self, pid: u32) -> ImageKey {
        let exec_id: u64 = field!(self.0, task_exec_id);
        ImageKey {
            start_ns: field!(self.leader().0, task_start),
            pid,
            exec_id: exec_id as u32,
        }
    }

    /// The key in [`DYING`].
    #[inline(always)]
    pub fn dying_key(self) -> ImageKey {
        ImageKey {
            exec_id: 0,
            ..self.image(field!(self.0, task_tgid))
        }
    }

    #[inline(always)]
    pub fn dying_pid(self) -> Option<u32> {
        // SAFETY: the value is copied at once.
        unsafe { DYING.get(self.dying_key()) }.copied()
    }

    #[inline(always)]
    pub fn read_name(self, name: &mut [u8; 16]) {
        let words: [u64; 2] = field!(self.0, task_name);
        *name = bytemuck::cast(words);
    }

    #[inline(always)]
    pub fn is_in_execve(self) -> bool {
        self.has_bit(config!(offsets.task_in_execve_bit))
    }

    /// A bit field, by its offset in bits.
    #[inline(always)]
    pub fn has_bit(self, bit: u32) -> bool {
        self.0.field::<u8>(bit / 8) >> (bit % 8) & 1 == 1
    }

    /// 0 for a task with no user memory.
    #[inline(always)]
    pub fn main_stack(self) -> u64 {
        let mm: P = field!(self.0, task_mm);
        if mm.address() == 0 {
            0
        } else {
            field!(mm, mm_start_stack)
        }
    }
}

/// A task has an ID in each PID namespace from the initial one down to its own.
#[inline(never)]
fn id_in_namespace(task: u64) -> u32 {
    const MAX_LEVELS: u32 = 33;
    struct Search {
        numbers: u64,
        found: u64,
    }
    impl Loop for Search {
        #[inline(always)]
        fn round(&mut self, level: u32) -> bool {
            // A `struct upid` is the ID, then a pointer to the namespace.
            let [id, namespace]: [u64; 2] = read(self.numbers + u64::from(level) * 16);
            let inode: u32 = field!(namespace, namespace_inode);
            if inode == config!(pid_namespace) {
                self.found = id;
                return false;
            }
            true
        }
    }
    let pid: u64 = field!(task, task_pid);
    let level: u32 = field!(pid, pid_level);
    let mut search = Search {
        numbers: pid + u64::from(config!(offsets.pid_numbers)),
        found: 0,
    };
    search.repeat(level.wrapping_add(1).min(MAX_LEVELS));
    search.found as u32
}
