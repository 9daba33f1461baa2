//! Who is waking a thread.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use caliper_common::config::slot;
use caliper_common::record::{Sample, flag, kind};
use caliper_common::statistics::Outcome;
use caliper_common::wait::Waking;

use super::thread::Waiting;
use crate::kernel::{field, header, plain_address, read_into};
use crate::maps::own_slot;
use crate::runtime;
use crate::scratch::{SCRATCH, Scratch, submit};
use crate::stack::{capture_own_kernel, capture_user};
use crate::target::identify;
use crate::task::Task;
use crate::user::{Current, User};

/// Sends the waker's stack. Of a thread that is not measured, that is only the kernel's part.
#[inline(always)]
pub fn announce(context: &RawTracePointContext, waiting: &mut Waiting) {
    let (Some(scratch), Some(work)) = (
        own_slot(&SCRATCH, slot::WAKING),
        runtime::workspace(slot::WAKING),
    ) else {
        return;
    };
    prepare(scratch, waiting);
    capture_own_kernel(scratch, context);
    let local = plain_address(context.as_ptr());
    // A packet that the thread sends to this host is delivered on an interrupt's stack.
    if is_in_system_call(scratch) || is_on_own_stack(scratch, local) {
        capture_user(scratch, work, Current);
    }
    finish(scratch, plain_address(context.as_ptr()));
}

#[inline(never)]
fn prepare(scratch: &mut Scratch, waiting: &mut Waiting) {
    let sample = &mut scratch.record.sample;
    if identify(sample, Task::typed()) != Outcome::Sent {
        *sample = Sample::zeroed();
        sample.header = header(kind::SAMPLE);
    }
    sample.flags |= flag::WAKING;
    waiting.waking_ns = sample.header.time_ns;
    waiting.waking_cpu = sample.header.cpu;
    scratch.record.reset();
    read_into(&mut scratch.user.registers, Current.saved_registers());
}

#[inline(never)]
fn finish(scratch: &mut Scratch, local: u64) {
    let (task, mut waking) = (Task::current(), Waking::zeroed());
    let host_tid: u32 = field!(task.0, task_tid);
    if host_tid != 0 {
        task.leader().read_name(&mut waking.process_name);
        waking.pid = task.pid();
        waking.tid = task.tid();
        waking.is_on_own_stack = is_on_own_stack(scratch, local).into();
        waking.acquired_ns = Waiting::acquired_ns();
    }
    scratch.record.attach(&waking);
    // User space counts a wait whose waker did not arrive.
    submit(scratch);
}

#[inline(always)]
fn is_in_system_call(scratch: &Scratch) -> bool {
    scratch.user.registers.system_call().0 != u32::MAX
}

/// An interrupt handler runs in the name of whichever thread it has interrupted, but on a stack of its
/// own, except where it interrupts user code on x86-64. `local` is an address on the stack that is in use.
#[inline(always)]
fn is_on_own_stack(scratch: &Scratch, local: u64) -> bool {
    let bottom: u64 = field!(Task::current().0, task_stack);
    (bottom..Current.saved_registers()).contains(&local)
        && (cfg!(not(bpf_target_arch = "x86_64")) || is_in_system_call(scratch))
}
