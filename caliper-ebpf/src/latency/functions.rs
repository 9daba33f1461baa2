//! The start and the end of a function's call. A call is known by its place on the stack, so recursion
//! needs no care, and one that an exception has left is simply never found again.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::ProbeContext;
use bytemuck::{Pod, Zeroable};
use caliper_common::arch::{self, RETURN_POPS};
use caliper_common::latency::{MAX_CALLS, role};
use caliper_common::probe::FirstHit;
use caliper_common::record::ImageKey;
use caliper_common::statistics::error_counter;

use super::send_slow_call;
use super::thread::{Call, Thread};
use crate::kernel::{now_ns, plain_address};
use crate::maps::count_error;
use crate::probe;
use crate::user::{Current, User};

/// How far after a call the probe of its return can be.
const RETURN_REACH: u64 = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Key {
    image: ImageKey,
    /// 0, or the goroutine from the top of whose stack `frame` counts.
    goroutine: u64,
    /// The stack pointer at the function's start.
    frame: u64,
    site: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FunctionCall {
    call: Call,
    return_address: u64,
    is_restarting: u64,
}

/// Those that never return make room in the end.
#[map]
static FUNCTION_CALLS: LruHashMap<Key, FunctionCall> = LruHashMap::with_max_entries(MAX_CALLS, 0);

#[uprobe]
pub fn time_call(context: ProbeContext) -> u32 {
    if handle(context.as_ptr()) != 0 {
        send_slow_call(plain_address(context.as_ptr()));
    }
    // Anything else would have perf write a sample of its own.
    0
}

/// Gives 1 for a slow call. The walk leaves little room on the stack, so this has a frame of its own.
#[inline(never)]
fn handle(context: *mut core::ffi::c_void) -> u64 {
    let (context, now) = (ProbeContext::new(context), now_ns());
    let Some((cookie, registers)) = probe::hit(&context) else {
        return 0;
    };
    let mut first = FirstHit::zeroed();
    if !probe::prepare(&mut first, cookie.site) {
        count_error(error_counter::FOREIGN_HIT);
        return 0;
    }
    let has = |role: u8| cookie.timing & role != 0;
    let mut key = Key {
        image: first.key.image,
        goroutine: 0,
        frame: registers.sp - u64::from(has(role::RETURNED)) * RETURN_POPS,
        site: cookie.site.into(),
    };
    if has(role::GO) {
        key.follow_goroutine(registers.goroutine());
    }
    let mut return_address = registers.pc;
    if !has(role::RETURNED) {
        let saved = registers.return_address_at_entry(|address| Current.word(address));
        return_address = arch::strip_return_address(saved, first.sample.main_stack);
    }
    if has(role::ENTRY) {
        begin(&mut first, cookie.copy, &key, return_address);
    }
    // Another function may share the return, and have been called from the same depth.
    let is_same = |call: &&mut FunctionCall| {
        return_address.wrapping_sub(call.return_address)
            <= u64::from(has(role::RETURNED)) * RETURN_REACH
    };
    let is_end = has(role::RETURN | role::RETURNED);
    let Some(known) = (is_end || has(role::RESTART))
        .then(|| find(&key))
        .flatten()
        .filter(is_same)
    else {
        return 0;
    };
    if !is_end {
        known.is_restarting = 1;
        return 0;
    }
    let is_slow = known.call.finish(&mut first, cookie.copy, now);
    #[expect(
        clippy::needless_borrows_for_generic_args,
        reason = "the stack has no room for a copy"
    )]
    let _ = FUNCTION_CALLS.remove(&key);
    is_slow.into()
}

#[inline(always)]
fn find(key: &Key) -> Option<&'static mut FunctionCall> {
    // SAFETY: the memory stays valid while the program runs, and a call is on one thread at a time.
    FUNCTION_CALLS
        .get_ptr_mut(key)
        .map(|call| unsafe { &mut *call })
}

#[inline(never)]
fn begin(first: &mut FirstHit, copy: u16, key: &Key, return_address: u64) {
    if let Some(known) = find(key).filter(|known| known.is_restarting != 0) {
        known.is_restarting = 0;
        return;
    }
    let Some(thread) = Thread::current_or_new() else {
        return count_error(error_counter::LOST_HIT);
    };
    let mut call = Call::begin(first, copy, thread);
    // While a goroutine waits, its thread runs others.
    if key.goroutine != 0 {
        call.task = 0;
    }
    let call = FunctionCall {
        call,
        return_address,
        is_restarting: 0,
    };
    let _ = FUNCTION_CALLS.insert(key, call, 0);
}

impl Key {
    /// A goroutine begins with the bounds of its stack. C code has something else in that register.
    #[inline(always)]
    fn follow_goroutine(&mut self, goroutine: u64) {
        let (low, high) = (
            Current.word(goroutine),
            Current.word(goroutine.wrapping_add(8)),
        );
        if let (Some(low), Some(high)) = (low, high)
            && (low..high).contains(&self.frame)
        {
            self.goroutine = goroutine;
            self.frame = high - self.frame;
        }
    }
}
