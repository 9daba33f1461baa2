//! What the scheduler knows of a thread.

use crate::kernel::{Pointer, config, field};
use crate::task::Task;

/// The bits of `task_struct.__state`.
pub mod state {
    use caliper_common::record::flag;

    const UNINTERRUPTIBLE: u32 = 0x2;
    const NO_LOAD: u32 = 0x400;
    pub const DEAD: u32 = 0x80;
    pub const WAKING: u32 = 0x200;
    pub const NEW: u32 = 0x800;

    #[inline(always)]
    pub fn is_runnable(state: u32) -> bool {
        state & !WAKING == 0
    }

    #[inline(always)]
    pub fn adds_to_load(state: u32) -> bool {
        state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE
    }

    #[inline(always)]
    pub fn flag(state: u32) -> u16 {
        if is_runnable(state) {
            flag::RUNNABLE
        } else {
            flag::BLOCKED
        }
    }
}

impl<P: Pointer> Task<P> {
    #[inline(always)]
    pub fn state(self) -> u32 {
        field!(self.0, task_state)
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        field!(self.0, task_cpu)
    }

    /// It is off its CPU, and neither unborn nor dead.
    #[inline(always)]
    pub fn is_waiting(self) -> bool {
        let on_cpu: u8 = field!(self.0, task_on_cpu);
        on_cpu == 0 && self.state() & (state::DEAD | state::NEW) == 0
    }

    #[inline(always)]
    pub fn waits_for_io(self) -> bool {
        self.has_bit(config!(offsets.task_in_iowait_bit))
    }

    #[inline(always)]
    pub fn is_killed(self) -> bool {
        const SIGKILL: u32 = 9;
        let pending: u64 = field!(self.0, task_signals);
        pending >> (SIGKILL - 1) & 1 == 1
    }

    /// How often it has left a CPU.
    #[inline(always)]
    pub fn switches(self) -> u64 {
        let yielded: u64 = field!(self.0, task_yields);
        let preempted: u64 = field!(self.0, task_preemptions);
        yielded.wrapping_add(preempted)
    }

    #[inline(always)]
    pub fn has_run_since(self, switches: u64) -> bool {
        !self.is_waiting() || self.switches() != switches
    }
}
