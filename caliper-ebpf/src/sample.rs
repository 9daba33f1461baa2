//! The program that runs each time a sampling event fires.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::bpf_perf_event_value;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use caliper_common::config::{cookie, slot};
use caliper_common::record::MAX_KERNEL_FRAMES;
use caliper_common::statistics::{Due, Outcome, SampleStatistics, clock_time};
use caliper_common::status::StackStatus;

use crate::kernel::{config, field, read_into, read_volatile};
use crate::maps::{STATISTICS, own_slot};
use crate::scratch::{SCRATCH, Scratch, submit};
use crate::stack::capture_user;
use crate::target::identify;
use crate::task::Task;
use crate::user::{Current, User};
use crate::{fault_address, probe, runtime};

/// Linux 6.1 verifies the walk anew for each set of values that outlive it. So none does: they are
/// kept in the scratch space, or asked for again.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    let sampler = cookie(&context) & cookie::SAMPLER_MASK;
    let (Some(statistics), Some(scratch), Some(work)) = (
        own_slot(&STATISTICS, sampler as u32),
        own_slot(&SCRATCH, slot::SAMPLE),
        runtime::workspace(slot::SAMPLE),
    ) else {
        return 0;
    };
    let mut outcome = prepare(&context, scratch, statistics);
    if outcome == Outcome::Sent {
        // A runtime's function is found only by a walk.
        if cookie(&context) & cookie::STACKS == 0
            && !(scratch.user.registers.in_user_mode()
                && runtime::has_any(scratch.record.sample.image.pid))
        {
            keep_leaf(scratch);
        } else {
            capture_kernel(&context, scratch);
            capture_user(scratch, work, Current);
        }
        if !finish(&context, scratch) {
            outcome = Outcome::Lost;
            debug!(&context, "the ring buffer is full: a sample is lost");
        }
    }
    statistics.count_run(outcome, read_volatile(&scratch.due));
    // Anything else would have perf write a sample of its own.
    0
}

#[inline(always)]
fn cookie(context: &PerfEventContext) -> u64 {
    // SAFETY: the helper is given the program's context.
    unsafe { helper::bpf_get_attach_cookie(context.as_ptr()) }
}

/// Gives whether the sample is wanted.
#[inline(always)]
fn prepare(
    context: &PerfEventContext,
    scratch: &mut Scratch,
    statistics: &mut SampleStatistics,
) -> Outcome {
    let (inner, cookie) = (context.as_ptr() as u64, cookie(context));
    scratch.due = settle(context, field!(inner, context_event), statistics, cookie);
    let outcome = identify(&mut scratch.record.sample, Task::typed());
    if outcome != Outcome::Sent {
        return outcome;
    }
    let registers = &mut scratch.user.registers;
    read_into(registers, field!(inner, context_registers));
    let unwanted = if registers.in_user_mode() {
        cookie::NOT_USER
    } else {
        cookie::NOT_KERNEL
    };
    if cookie & unwanted != 0 {
        return Outcome::Filtered;
    }
    if registers.in_user_mode()
        && let Some(pc) = probe::displaced_pc(Task::current())
    {
        registers.pc = pc;
    }
    scratch.event_address = registers.pc;
    scratch.record.sample.weight = read_volatile(&scratch.due.weight);
    scratch.record.sample.sampler = (cookie & cookie::SAMPLER_MASK) as u8;
    scratch.record.reset();
    Outcome::Sent
}

/// Gives whether the sample was sent.
#[inline(always)]
fn finish(context: &PerfEventContext, scratch: &mut Scratch) -> bool {
    if cookie(context) & cookie::PRECISE != 0 {
        scratch.record.attach(&scratch.event_address);
    } else if config!(data_addresses) != 0 && cookie(context) & cookie::DATA_ADDRESSES != 0 {
        // SAFETY: the verifier turns this into a read of the sample's data.
        fault_address::attach(&mut scratch.record, unsafe { (*context.ctx).addr });
    }
    submit(scratch)
}

/// The period that the context reports is the one that the event was opened with, so the current
/// one is read from the event itself.
#[inline(always)]
fn settle(
    context: &PerfEventContext,
    event: u64,
    statistics: &mut SampleStatistics,
    cookie: u64,
) -> Due {
    let mut value = bpf_perf_event_value {
        counter: 0,
        enabled: 0,
        running: 0,
    };
    let size = size_of_val(&value) as u32;
    // SAFETY: the helper is given the program's context, and writes `size` bytes.
    unsafe { helper::bpf_perf_prog_read_value(context.as_ptr().cast(), &raw mut value, size) };
    let count = if cookie & cookie::CLOCK != 0 {
        clock_time(value.counter, value.running)
    } else {
        value.counter
    };
    let mut due = statistics.settle(field!(event, event_id), count, field!(event, event_period));
    let interrupts: u64 = field!(event, event_interrupts);
    let unseen = statistics.note_throttling(
        value.running,
        interrupts == u64::MAX,
        cookie & cookie::CLOCK != 0,
    );
    due.skipped.samples += unseen.samples;
    due.skipped.weight += unseen.weight;
    due
}

#[inline(always)]
fn keep_leaf(Scratch { record, user, .. }: &mut Scratch) {
    record.frames[0] = user.registers.pc;
    if user.registers.in_user_mode() {
        record.sample.user_frames = 1;
    } else {
        record.sample.kernel_frames = 1;
    }
    record.stop(StackStatus::NotWalked);
}

/// It leaves the registers from which the user stack is walked.
#[inline(always)]
fn capture_kernel(context: &PerfEventContext, Scratch { record, user, .. }: &mut Scratch) {
    // Of a precise event, the registers do not even tell in which mode the interrupt came.
    let is_precise = cookie(context) & cookie::PRECISE != 0;
    if is_precise || !user.registers.in_user_mode() {
        let (buffer, size) = (record.frames.as_mut_ptr(), MAX_KERNEL_FRAMES as u32 * 8);
        // SAFETY: the helper is given the program's context, and `frames` has `size` bytes.
        let bytes = unsafe { helper::bpf_get_stack(context.as_ptr(), buffer.cast(), size, 0) };
        if bytes < 8 {
            record.frames[0] = user.registers.pc;
        }
        record.sample.kernel_frames = bytes.max(if is_precise { 0 } else { 8 }) as u16 / 8;
        read_into(&mut user.registers, Current.saved_registers());
    }
}
