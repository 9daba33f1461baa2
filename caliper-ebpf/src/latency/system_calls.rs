//! The start and the end of a system call.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use caliper_common::probe::FirstHit;
use caliper_common::statistics::error_counter;

use super::send_slow_call;
use super::thread::{Call, Thread};
use crate::kernel::{CONFIG, now_ns, read_volatile};
use crate::maps::count_error;
use crate::probe;
use crate::task::Task;
use crate::user::{Current, User};

#[raw_tracepoint(tracepoint = "sys_enter")]
pub fn enter_system_call(context: RawTracePointContext) -> u32 {
    let timed = CONFIG
        .timed_calls
        .get(core::hint::black_box(context.arg::<usize>(1)));
    let site @ 1.. = timed.map_or(0, read_volatile) else {
        return 0;
    };
    let mut first = FirstHit::zeroed();
    if !probe::is_open() || !probe::prepare(&mut first, u32::from(site) - 1) {
        return 0;
    }
    if !Current::registers().is_64_bit() {
        count_error(error_counter::FOREIGN_SYSTEM_CALL);
    } else if let Some(thread) = Thread::current_or_new() {
        thread.system_call_site = site.into();
        thread.system_call = Call::begin(&mut first, 0, thread);
    } else {
        count_error(error_counter::LOST_HIT);
    }
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
pub fn leave_system_call(_: RawTracePointContext) -> u32 {
    if finish() != 0 {
        send_slow_call(Current.saved_registers());
    }
    0
}

/// Gives 1 for a slow call. The walk leaves little room on the stack, so this has a frame of its own.
#[inline(never)]
fn finish() -> u64 {
    let Some(thread) = Thread::current().filter(|thread| thread.system_call_site != 0) else {
        return 0;
    };
    let (end_ns, site) = (now_ns(), core::mem::take(&mut thread.system_call_site) - 1);
    let mut first = FirstHit::zeroed();
    // A thread that is killed leaves the call, but never returns from it.
    let counts =
        probe::is_open() && !Task::current().is_killed() && probe::prepare(&mut first, site as u32);
    (counts && thread.system_call.finish(&mut first, 0, end_ns)).into()
}
