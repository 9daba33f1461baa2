//! Captures a thread's stack.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use caliper_common::config::unwind as mode;
use caliper_common::record::{MAX_KERNEL_FRAMES, flag};
use caliper_common::status::StackStatus;
use caliper_common::walk::{Cursor, StackTops};

use crate::kernel::{config, field, read_into, read_volatile};
use crate::runtime::Workspace;
use crate::scratch::{Scratch, needs_copy};
use crate::user::User;
use crate::{copy, unwind};

const KERNEL_BYTES: u32 = MAX_KERNEL_FRAMES as u32 * 8;

#[inline(never)]
pub fn capture_user(scratch: &mut Scratch, work: &mut Workspace, thread: impl User) {
    let Scratch { record, user, .. } = scratch;
    // The kernel's workers inside a process, such as those of io_uring, have no program counter.
    if record.sample.main_stack == 0
        || record.sample.flags & flag::IN_EXEC != 0
        || user.registers.pc == 0
    {
        return;
    }
    if !user.registers.is_64_bit() {
        record.push(user.registers.pc);
        return record.stop(StackStatus::Unsupported);
    }
    if thread.is_locked() {
        record.push(user.registers.pc);
        return record.stop(StackStatus::UnreadableStack);
    }
    if user.registers.is_new_child() {
        record.sample.flags |= flag::NEW_CHILD;
    }
    let main = record.sample.main_stack;
    let thread_pointer = field!(thread.typed().0, task_thread_pointer);
    let is_first = record.sample.tid == record.sample.image.pid;
    user.cursor = Cursor::at(&user.registers);
    user.tops = StackTops {
        main,
        thread: thread_pointer,
        own: if is_first { main } else { thread_pointer },
        goroutine: user.registers.goroutine(),
    };
    scratch.needs_copy = 0;
    scratch.block.forget();
    scratch.rules.forget_mapping();
    if config!(runtimes) != 0 {
        work.begin(scratch);
    }
    match config!(unwind) {
        mode::AUTO => unwind::with_tables(scratch, work, thread),
        mode::FRAME_POINTER => unwind::with_frame_pointers(scratch, thread),
        _ => scratch.needs_copy = needs_copy::FROM_LEAF,
    }
    if read_volatile(&scratch.needs_copy) != 0 {
        work.save_for_copy(scratch, thread);
        copy::send_stack(scratch, thread);
    }
    if config!(runtimes) != 0 {
        work.finish(scratch, thread);
    }
}

/// The kernel frames of a thread that is off its CPU, or has just got it. The scheduler's own are left out.
#[inline(always)]
pub fn capture_kernel(scratch: &mut Scratch, thread: impl User) {
    let (task, buffer) = (thread.typed().0.0, scratch.record.frames.as_mut_ptr());
    // SAFETY: the verifier vouches for the task, and `frames` has that many bytes.
    let bytes = unsafe { helper::bpf_get_task_stack(task as _, buffer.cast(), KERNEL_BYTES, 0) };
    scratch.record.sample.kernel_frames = bytes.max(0) as u16 / 8;
}

/// The kernel frames that have led to this program.
#[inline(always)]
pub fn capture_own_kernel(scratch: &mut Scratch, context: &impl EbpfContext) {
    let buffer = scratch.record.frames.as_mut_ptr();
    // SAFETY: the helper is given the program's context, and `frames` has that many bytes.
    let bytes = unsafe { helper::bpf_get_stack(context.as_ptr(), buffer.cast(), KERNEL_BYTES, 0) };
    scratch.record.sample.kernel_frames = bytes.max(0) as u16 / 8;
}

/// The user frames, from the registers that the thread entered the kernel with.
#[inline(always)]
pub fn capture_saved(scratch: &mut Scratch, work: &mut Workspace, thread: impl User) {
    read_into(&mut scratch.user.registers, thread.saved_registers());
    capture_user(scratch, work, thread);
}
