//! Times calls of functions and system calls. Each is counted in a bar of its thread's histogram, and one
//! that is among the slowest so far is also sent, with its stack.

mod functions;
mod system_calls;
mod thread;

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use bytemuck::Zeroable;
use caliper_common::latency::{SlowCall, Slowest, bar_start};
use caliper_common::probe::FirstHit;
use caliper_common::record::flag;
use caliper_common::statistics::{Outcome, error_counter};

use self::thread::{Call, Thread};
use crate::kernel::{config, now_ns, read_into};
use crate::maps::count_error;
use crate::pool::Slot;
use crate::probe;
use crate::scratch::submit;
use crate::stack::capture_user;
use crate::target::identify;
use crate::task::Task;
use crate::user::Current;

/// By site, and by TID or 0. Forgetting one only costs some stacks more.
#[map]
static SLOWEST_CALLS: LruHashMap<[u32; 2], Slowest> = LruHashMap::with_max_entries(1 << 14, 0);

impl Call {
    /// Counts it too.
    #[inline(always)]
    fn begin(first: &mut FirstHit, copy: u16, thread: &Thread) -> Self {
        probe::count(first, copy, 0);
        Self {
            task: Task::current().0,
            blocked_ns: thread.blocked_ns,
            runnable_ns: thread.runnable_ns,
            start_ns: now_ns(),
        }
    }

    /// Gives whether it is slow, and then leaves that with the thread for [`send_slow_call`].
    #[inline(always)]
    fn finish(&self, first: &mut FirstHit, copy: u16, end_ns: u64) -> bool {
        let length_ns = end_ns.saturating_sub(self.start_ns);
        first.key.bar_ns = bar_start(length_ns);
        probe::count(first, copy, length_ns);
        if !is_slow(
            [first.key.site, first.key.tid * config!(slowest_by_thread)],
            length_ns,
        ) {
            return false;
        }
        let Some(thread) = Thread::current_or_new() else {
            count_error(error_counter::LOST_SLOW_CALL);
            return false;
        };
        thread.slow_call = SlowCall {
            start_ns: self.start_ns,
            length_ns,
            blocked_ns: thread.blocked_ns.wrapping_sub(self.blocked_ns),
            runnable_ns: thread.runnable_ns.wrapping_sub(self.runnable_ns),
            site: first.key.site,
            has_states: (self.task == Task::current().0).into(),
        };
        true
    }
}

#[inline(always)]
fn is_slow(key: [u32; 2], length_ns: u64) -> bool {
    let known = SLOWEST_CALLS.get_ptr_mut(key).or_else(|| {
        add_slowest(&key);
        SLOWEST_CALLS.get_ptr_mut(key)
    });
    // SAFETY: the memory stays valid while the program runs, and any lengths will do.
    known.is_none_or(|slowest| unsafe { &mut *slowest }.admit(length_ns))
}

/// Inlined, its zeros would be on the stack all through a hit.
#[inline(never)]
fn add_slowest(key: &[u32; 2]) {
    let _ = SLOWEST_CALLS.insert(key, Slowest::zeroed(), 0);
}

/// `registers` is the address of the thread's.
#[inline(always)]
fn send_slow_call(registers: u64) {
    let Some(slot) = Slot::claim() else {
        return count_error(error_counter::LOST_SLOW_CALL);
    };
    if prepare(slot, registers) {
        capture_user(&mut slot.scratch, &mut slot.work, Current);
        send(slot);
    }
    slot.release();
}

#[inline(never)]
fn prepare(slot: &mut Slot, registers: u64) -> bool {
    read_into(&mut slot.scratch.user.registers, registers);
    slot.scratch.record.reset();
    identify(&mut slot.scratch.record.sample, Task::typed()) == Outcome::Sent
}

#[inline(never)]
fn send(slot: &mut Slot) {
    let Some(thread) = Thread::current() else {
        return;
    };
    slot.scratch.record.sample.flags |= flag::SLOW_CALL;
    slot.scratch.record.attach(&thread.slow_call);
    if !submit(&mut slot.scratch) {
        count_error(error_counter::LOST_SLOW_CALL);
    }
}
