//! Who is waking a thread.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::programs::RawTracePointContext;
use caliper_common::detail::OffCpu;

use crate::kernel::{field, plain_address};
use crate::task::Task;
use crate::user::{Current, User};

#[inline(always)]
pub fn describe(context: &RawTracePointContext, detail: &mut OffCpu) {
    let frames = &mut detail.waker_frames;
    let (buffer, size) = (frames.as_mut_ptr().cast(), size_of_val(frames) as u32);
    // SAFETY: the helper is given the program's context, and writes `size` bytes.
    unsafe { helper::bpf_get_stack(context.as_ptr(), buffer, size, 0) };
    let task = Task::current();
    let host_tid: u32 = field!(task.0, task_tid);
    if host_tid != 0 && !is_interrupt(plain_address(context.as_ptr())) {
        let (pid, tid) = (task.pid(), task.tid());
        detail.waker_pid = pid;
        detail.waker_tid = tid;
    }
}

/// An interrupt handler runs in the name of whichever thread it has interrupted, but on a stack of
/// its own. `local` is an address on the stack that is in use.
#[inline(always)]
fn is_interrupt(local: u64) -> bool {
    let (bottom, top): (u64, u64) = (
        field!(Task::current().0, task_stack),
        Current.saved_registers(),
    );
    !(bottom..top).contains(&local) || has_interrupted_user_code(top)
}

/// Here alone it does not change stacks. The thread is then in no system call.
#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
fn has_interrupted_user_code(saved_registers: u64) -> bool {
    let number = core::mem::offset_of!(caliper_common::arch::Registers, system_call) as u64;
    crate::kernel::read::<u64>(saved_registers + number) == u64::MAX
}

#[cfg(not(bpf_target_arch = "x86_64"))]
#[inline(always)]
fn has_interrupted_user_code(_: u64) -> bool {
    false
}
