//! Samples a kernel tracepoint. Its program runs at every hit on every CPU, whatever its perf event says,
//! so it counts the period down itself.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::TracePointContext;
use bytemuck::Zeroable;
use caliper_common::config::{MAX_SAMPLERS, cookie, window};
use caliper_common::record::Sample;
use caliper_common::statistics::Outcome;
use caliper_common::status::StackStatus;

use crate::kernel::{random, read_into};
use crate::maps::{STATISTICS, WINDOWS, count_atomically, own_slot};
use crate::pool::Slot;
use crate::scratch::submit;
use crate::stack::{capture_own_kernel, capture_user};
use crate::target::identify;
use crate::task::Task;
use crate::user::{Current, User};

/// By sampler: the target's hits since this CPU's last sample, and how many the next one takes.
#[map]
static COUNTDOWNS: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(MAX_SAMPLERS, 0);

/// aya's macro would return 0, whatever this does.
#[unsafe(no_mangle)]
#[unsafe(link_section = "tracepoint")]
extern "C" fn sample_tracepoint(context: *mut core::ffi::c_void) -> u32 {
    let context = TracePointContext::new(context);
    if let weight @ 1.. = due_weight(cookie(&context)) {
        match Slot::claim() {
            Some(slot) => {
                if prepare(slot, cookie(&context), weight) {
                    if cookie(&context) & cookie::NOT_KERNEL == 0 {
                        capture_own_kernel(&mut slot.scratch, &context);
                    }
                    if cookie(&context) & cookie::STACKS != 0 {
                        capture_user(&mut slot.scratch, &mut slot.work, Current);
                    }
                    finish(slot, cookie(&context));
                }
                slot.release();
            }
            None => count(cookie(&context), Outcome::Lost, weight),
        }
    }
    // Anything else would hide the hit from counters, and from other tools.
    1
}

#[inline(always)]
fn cookie(context: &TracePointContext) -> u64 {
    // SAFETY: the helper is given the program's context.
    unsafe { helper::bpf_get_attach_cookie(context.as_ptr()) }
}

/// 0 unless the hit is to be sampled.
#[inline(never)]
fn due_weight(cookie: u64) -> u64 {
    let sampler = (cookie & cookie::SAMPLER_MASK) as u32;
    let window = WINDOWS.get(window::TRACEPOINTS + sampler);
    let (Some(window), Some([hits, period])) = (
        window.filter(|window| window.is_open()),
        own_slot(&COUNTDOWNS, sampler),
    ) else {
        return 0;
    };
    let outcome = identify(&mut Sample::zeroed(), Task::typed());
    if outcome != Outcome::Sent {
        count(cookie, outcome, 1);
        return 0;
    }
    if *hits == 0 {
        let variation = (window.weight * (cookie >> cookie::VARIATION_SHIFT)) >> 16;
        *period = window.weight - variation + u64::from(random()) % (2 * variation + 1);
    }
    *hits += 1;
    if *hits < *period {
        0
    } else {
        core::mem::take(hits)
    }
}

#[inline(never)]
fn prepare(slot: &mut Slot, cookie: u64, weight: u64) -> bool {
    read_into(&mut slot.scratch.user.registers, Current.saved_registers());
    let record = &mut slot.scratch.record;
    record.reset();
    record.sample.sampler = (cookie & cookie::SAMPLER_MASK) as u8;
    record.sample.weight = weight;
    identify(&mut record.sample, Task::typed()) == Outcome::Sent
}

#[inline(never)]
fn finish(slot: &mut Slot, cookie: u64) {
    let record = &mut slot.scratch.record;
    if cookie & cookie::STACKS == 0 {
        // The first may only be the tracepoint itself.
        record.sample.kernel_frames = record.sample.kernel_frames.min(2);
        if record.sample.kernel_frames == 0 {
            record.push(slot.scratch.user.registers.pc);
        }
        record.stop(StackStatus::NotWalked);
    }
    let weight = record.sample.weight;
    let is_sent = submit(&mut slot.scratch);
    count(
        cookie,
        if is_sent {
            Outcome::Sent
        } else {
            Outcome::Lost
        },
        weight,
    );
}

#[inline(always)]
fn count(cookie: u64, outcome: Outcome, weight: u64) {
    if let Some(statistics) = own_slot(&STATISTICS, (cookie & cookie::SAMPLER_MASK) as u32) {
        count_atomically(statistics, outcome, weight);
    }
}
