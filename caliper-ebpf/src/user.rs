//! The memory of the thread whose stack is being walked.

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated as helper;
use caliper_common::arch::Registers;
use caliper_common::runtime::Reader;

use crate::kernel::{Pointer, Typed, config, field, plain_address, read_user};
use crate::task::Task;

pub trait User: Reader + Copy {
    fn task(self) -> Task;

    fn typed(self) -> Task<Typed>;

    /// Whether a read could wait for long, as somebody sleeps with the process's memory locked.
    #[inline(always)]
    fn is_locked(self) -> bool {
        false
    }

    /// The address of the registers with which the thread entered the kernel.
    #[inline(always)]
    fn saved_registers(self) -> u64 {
        // SAFETY: the verifier vouches for the task.
        plain_address(unsafe { helper::bpf_task_pt_regs(self.typed().0.address() as _) } as _)
    }

    #[inline(always)]
    fn word(self, address: u64) -> Option<u64> {
        let mut word = 0;
        self.read(bytemuck::bytes_of_mut(&mut word), address)
            .then_some(word)
    }
}

/// The thread that the program runs in. Only its resident pages can be read.
#[derive(Clone, Copy)]
pub struct Current;

impl Current {
    /// Those with which it entered the kernel. Only single fields can be read.
    #[inline(always)]
    pub fn registers() -> &'static Registers {
        // SAFETY: the verifier vouches for the task, and checks each load against the kernel's type.
        unsafe { &*(helper::bpf_task_pt_regs(Task::typed().0.0 as _) as *const Registers) }
    }
}

impl User for Current {
    #[inline(always)]
    fn task(self) -> Task {
        Task::current()
    }

    #[inline(always)]
    fn typed(self) -> Task<Typed> {
        Task::typed()
    }
}

impl Reader for Current {
    #[inline(always)]
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        read_user(bytes, address)
    }
}

/// A thread that the verifier vouches for. Only a program that may sleep can read its memory.
#[derive(Clone, Copy)]
pub struct Other(pub *mut task_struct);

impl User for Other {
    #[inline(always)]
    fn task(self) -> Task {
        Task(plain_address(self.0.cast()))
    }

    #[inline(always)]
    fn typed(self) -> Task<Typed> {
        Task(Typed(self.0 as u64))
    }

    #[inline(always)]
    fn is_locked(self) -> bool {
        /// Of a semaphore's count: a writer has it, or somebody waits for it.
        const BLOCKS_READERS: u64 = 0b11;
        const OWNER_FLAGS: u64 = 0b111;
        let mm: u64 = field!(self.task().0, task_mm);
        let (count, owner): (u64, u64) = (field!(mm, mm_lock_count), field!(mm, mm_lock_owner));
        let state: u32 = field!(owner & !OWNER_FLAGS, task_state);
        config!(offsets.mm_lock_owner) != 0 && count & BLOCKS_READERS != 0 && state != 0
    }
}

impl Reader for Other {
    #[inline(always)]
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        let (buffer, size) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
        // SAFETY: the helper checks the source, and writes `size` bytes.
        unsafe { helper::bpf_copy_from_user_task(buffer, size, address as _, self.0, 0) == 0 }
    }
}
