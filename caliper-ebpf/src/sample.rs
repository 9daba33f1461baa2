//! The program that runs each time a sampling event fires.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::bpf_perf_event_value;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use bytemuck::{Pod, Zeroable};
use caliper_common::config::{cookie, unwind as mode};
use caliper_common::ledger::{Due, Fate, Ledger};
use caliper_common::record::{CopyContext, MAX_KERNEL_FRAMES, Sample, flag, kind};
use caliper_common::status::StackStatus;
use caliper_common::walk::{Cursor, MAX_FRAMES, StackTops};

use crate::cgroup::Cgroup;
use crate::kernel::{config, field, fresh, header, read_into};
use crate::maps::{LEDGERS, MEMBERS, MUTED, lookup, own_slot, sample_ring, send};
use crate::task::{PF_EXITING, PF_KTHREAD, Task};
use crate::{copy, unwind};

/// A copy wakes user space, which can then load what the kernel lacks, but not more often than this.
const WAKE_INTERVAL_NS: u64 = 2_000_000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub sample: Sample,
    pub frames: [u64; MAX_KERNEL_FRAMES + MAX_FRAMES],
}

/// The state of one sample. It lives in a map, whose contents the verifier does not track, so that
/// loops over it converge.
#[repr(C)]
pub struct Scratch {
    pub record: Record,
    pub user: CopyContext,
    pub cursor: Cursor,
    pub tops: StackTops,
    pub needs_copy: u64,
    woken_ns: u64,
}

#[map]
static SAMPLE_SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

impl Record {
    /// Adds a user frame, if there is room.
    #[inline(always)]
    pub fn push(&mut self, address: u64) -> bool {
        let count = self.sample.user_frames as usize;
        let index = self.sample.kernel_frames as usize + count;
        let Some(slot) = self.frames.get_mut(index).filter(|_| count < MAX_FRAMES) else {
            return false;
        };
        *slot = address;
        self.sample.user_frames += 1;
        true
    }

    #[inline(always)]
    pub fn stop(&mut self, status: StackStatus) {
        self.sample.status = status as u8;
    }
}

#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    // SAFETY: the helper is given the program's context.
    let cookie = unsafe { helper::bpf_get_attach_cookie(context.as_ptr()) };
    let source = cookie & cookie::SOURCE_MASK;
    let (Some(ledger), Some(scratch)) = (
        own_slot(&LEDGERS, source as u32),
        own_slot(&SAMPLE_SCRATCH, 0),
    ) else {
        return 0;
    };
    let due = settle(&context, ledger, cookie);
    let mut fate = identify(&mut scratch.record.sample);
    if fate == Fate::Sent {
        let interrupted = field!(context_address(&context), context_registers);
        read_into(&mut scratch.user.registers, interrupted);
        let unwanted = if scratch.user.registers.in_user_mode() {
            cookie::NOT_USER
        } else {
            cookie::NOT_KERNEL
        };
        if cookie & unwanted != 0 {
            fate = Fate::Filtered;
        }
    }
    if fate == Fate::Sent {
        scratch.record.sample.weight = due.weight;
        scratch.record.sample.source = source as u8;
        capture(&context, scratch, cookie & cookie::STACKS != 0);
        if !submit(scratch) {
            fate = Fate::Lost;
            debug!(&context, "the ring buffer is full: a sample is lost");
        }
    }
    ledger.book(fate, due);
    // Anything else would have perf write a sample of its own.
    0
}

/// The period that the context reports is the one that the event was opened with, so the current
/// one is read from the event itself.
#[inline(always)]
fn settle(context: &PerfEventContext, ledger: &mut Ledger, cookie: u64) -> Due {
    let mut value = bpf_perf_event_value {
        counter: 0,
        enabled: 0,
        running: 0,
    };
    let size = size_of_val(&value) as u32;
    // SAFETY: the helper is given the program's context, and writes `size` bytes.
    unsafe { helper::bpf_perf_prog_read_value(context.as_ptr().cast(), &raw mut value, size) };
    let count = if cookie & cookie::CLOCK != 0 {
        value.running
    } else {
        value.counter
    };
    let event: u64 = field!(context_address(context), context_event);
    ledger.settle(field!(event, event_id), count, field!(event, event_period))
}

/// The context's address as a plain number, to read the kernel's own form of it.
#[inline(always)]
fn context_address(context: &PerfEventContext) -> u64 {
    let pointer = context.as_ptr() as u64;
    crate::kernel::read(&raw const pointer as u64)
}

/// Says whose sample this is. Gives [`Fate::Sent`] if it is one to send.
#[inline(never)]
fn identify(sample: &mut Sample) -> Fate {
    if aya_ebpf::helpers::bpf_get_current_pid_tgid() == 0 {
        return Fate::Idle;
    }
    let task = Task::current();
    let follows_tree = config!(follows_tree) == 1;
    let task_flags: u32 = field!(task.0, task_flags);
    let mut pid = task.pid();
    if pid == 0 || (follows_tree && lookup(&MEMBERS, &pid).is_none()) {
        let dying = (task_flags & PF_EXITING != 0).then(|| task.dying_pid());
        pid = match dying.flatten() {
            Some(pid) => pid,
            None if follows_tree => return Fate::Filtered,
            None => return Fate::Outside,
        };
    }
    let cgroup = Cgroup::of(task);
    if !follows_tree && !cgroup.is_admitted() {
        return Fate::Filtered;
    }
    sample.image = task.image(pid);
    sample.flags = 0;
    if task.is_in_execve() {
        sample.flags |= flag::IN_EXEC;
    }
    if MUTED.get_ptr(sample.image).is_some() {
        return Fate::Filtered;
    }
    if task_flags & PF_KTHREAD != 0 {
        sample.flags |= flag::KERNEL_THREAD;
    }
    sample.header = header(kind::SAMPLE);
    sample.cgroup = cgroup.id();
    sample.main_stack = if task_flags & (PF_EXITING | PF_KTHREAD) == 0 {
        task.main_stack()
    } else {
        0
    };
    sample.tid = task.tid();
    task.read_name(&mut sample.thread_name);
    Fate::Sent
}

#[inline(always)]
fn capture(context: &PerfEventContext, scratch: &mut Scratch, stacks: bool) {
    let Scratch { record, user, .. } = scratch;
    record.sample.generation = 0;
    record.sample.kernel_frames = 0;
    record.sample.user_frames = 0;
    record.stop(StackStatus::Complete);
    if !stacks {
        record.frames[0] = user.registers.pc;
        if user.registers.in_user_mode() {
            record.sample.user_frames = 1;
        } else {
            record.sample.kernel_frames = 1;
        }
        return record.stop(StackStatus::NotWalked);
    }
    if !user.registers.in_user_mode() {
        let (buffer, size) = (record.frames.as_mut_ptr(), MAX_KERNEL_FRAMES as u32 * 8);
        // SAFETY: the helper is given the program's context, and `frames` has `size` bytes.
        let bytes = unsafe { helper::bpf_get_stack(context.as_ptr(), buffer.cast(), size, 0) };
        if bytes < 8 {
            record.frames[0] = user.registers.pc;
        }
        record.sample.kernel_frames = bytes.max(8) as u32 / 8;
        // SAFETY: the second helper is given a task that the first vouches for.
        let saved = unsafe { helper::bpf_task_pt_regs(helper::bpf_get_current_task_btf()) };
        read_into(&mut user.registers, saved as u64);
    }
    capture_user(scratch);
}

#[inline(never)]
fn capture_user(scratch: &mut Scratch) {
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
    if user.registers.is_new_child() {
        record.sample.flags |= flag::NEW_CHILD;
    }
    user.thread_pointer = field!(Task::current().0, task_thread_pointer);
    scratch.cursor = Cursor::at(&user.registers);
    scratch.tops = StackTops {
        main: record.sample.main_stack,
        thread: user.thread_pointer,
    };
    scratch.needs_copy = 0;
    match config!(unwind) {
        mode::AUTO => unwind::with_tables(scratch),
        mode::FRAME_POINTER => unwind::with_frame_pointers(scratch),
        _ => scratch.needs_copy = 1,
    }
    if fresh(&scratch.needs_copy) != 0 {
        copy::send_stack(scratch);
    }
}

#[inline(never)]
fn submit(scratch: &mut Scratch) -> bool {
    let sample = &scratch.record.sample;
    let mut words = sample.kernel_frames as usize + sample.user_frames as usize;
    let mut urgent = false;
    if sample.flags & flag::COPIED != 0 {
        words += size_of::<CopyContext>() / 8;
        let due = sample.header.time_ns - scratch.woken_ns > WAKE_INTERVAL_NS;
        urgent = due && config!(unwind) == mode::AUTO;
        if urgent {
            scratch.woken_ns = sample.header.time_ns;
        }
    }
    let length = core::hint::black_box(size_of::<Sample>() + words * 8);
    let Some(bytes) = bytemuck::bytes_of(&scratch.record).get(..length) else {
        return false;
    };
    let ring = sample_ring(sample.header.cpu);
    send(ring, config!(ring_bytes), bytes, urgent)
}
