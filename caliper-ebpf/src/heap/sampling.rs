//! Takes the sample of a request for memory.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use caliper_common::heap::{Request, SAMPLER, role, total};
use caliper_common::statistics::Outcome;

use super::state::{Thread, add, control};
use crate::kernel::{
    Loop, add_atomically, config, now_ns, own_cpu, read, read_into, read_volatile,
};
use crate::maps::{STATISTICS, own_slot, sample_ring, unread_bytes};
use crate::runtime::Workspace;
use crate::scratch::{Scratch, submit};
use crate::stack::capture_user;
use crate::target::identify;
use crate::task::Task;
use crate::user::Current;

/// The longest that one sample waits for user space, which may have been stopped.
const MAX_WAIT_NS: u64 = 1_000_000;
const MAX_WAIT_ROUNDS: u32 = 1 << 20;

/// A probe's program can be preempted by another run of it, so a CPU's own space will not do.
#[repr(C)]
struct Slot {
    /// How many runs want it.
    claims: u64,
    began_ns: u64,
    scratch: Scratch,
    work: Workspace,
}

/// User space sets their number.
#[map]
static HEAP_SLOTS: Array<Slot> = Array::with_max_entries(1, 0);

#[inline(always)]
fn slot(index: u32) -> Option<&'static mut Slot> {
    // SAFETY: all but `claims` is used only by the run that has claimed it.
    HEAP_SLOTS
        .get_ptr_mut(index)
        .map(|slot| unsafe { &mut *slot })
}

/// `registers` is the address of the thread's.
#[inline(always)]
pub fn take(registers: u64) {
    let Some(slot) = slot(claim()) else {
        return count(Outcome::Lost);
    };
    if prepare(slot, registers) {
        capture_user(&mut slot.scratch, &mut slot.work, Current);
        finish(slot);
    }
    add(total::SAMPLING_NS, now_ns() - slot.began_ns);
    add_atomically(&mut slot.claims, 1u64.wrapping_neg());
}

/// Gives the index of a slot, or one past the last.
#[inline(never)]
fn claim() -> u32 {
    struct Search(u32);
    impl Loop for Search {
        #[inline(always)]
        fn round(&mut self, round: u32) -> bool {
            let index = (own_cpu() + round) & config!(heap_slots).wrapping_sub(1);
            let Some(slot) = slot(index) else {
                return false;
            };
            add_atomically(&mut slot.claims, 1);
            if read_volatile(&slot.claims) == 1 {
                self.0 = index;
                return false;
            }
            add_atomically(&mut slot.claims, 1u64.wrapping_neg());
            true
        }
    }
    let mut search = Search(u32::MAX);
    search.repeat(config!(heap_slots));
    // Read back, so that the verifier knows of one outcome only.
    read(&raw const search.0 as u64)
}

/// Gives whether the sample is wanted.
#[inline(never)]
fn prepare(slot: &mut Slot, registers: u64) -> bool {
    struct Wait(u64);
    impl Loop for Wait {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            let is_filling =
                unread_bytes(sample_ring(own_cpu())) > u64::from(config!(ring_bytes) / 2);
            let is_behind = control().is_some_and(|control| read_volatile(&control.is_behind) != 0);
            (is_filling || is_behind) && now_ns() < self.0
        }
    }
    slot.began_ns = now_ns();
    if control().is_some_and(|control| control.may_wait != 0) {
        Wait(slot.began_ns + MAX_WAIT_NS).repeat(MAX_WAIT_ROUNDS);
    }
    let Scratch { record, user, .. } = &mut slot.scratch;
    let outcome = identify(&mut record.sample, Task::typed());
    if outcome != Outcome::Sent {
        count(outcome);
        return false;
    }
    record.reset();
    read_into(&mut user.registers, registers);
    true
}

#[inline(never)]
fn finish(slot: &mut Slot) {
    let Some(thread) = Thread::current() else {
        return;
    };
    let record = &mut slot.scratch.record;
    record.sample.sampler = SAMPLER;
    record.sample.weight = thread.bytes;
    record.attach(&Request {
        period: thread.period,
        return_address: thread.call.return_address,
        is_mapping: (thread.role == u64::from(role::MAP)).into(),
    });
    if submit(&mut slot.scratch) {
        thread.sample_ns = slot.scratch.record.sample.header.time_ns;
    } else {
        count(Outcome::Lost);
    }
}

/// For a sample that is not sent. Its weight is near enough to the one that user space would give it.
#[inline(never)]
fn count(outcome: Outcome) {
    if let (Some(statistics), Some(thread)) =
        (own_slot(&STATISTICS, SAMPLER.into()), Thread::current())
        && let Some(own) = statistics.outcomes.get_mut(outcome as usize)
    {
        add_atomically(&mut own.samples, 1);
        add_atomically(&mut own.weight, thread.bytes.max(thread.period));
    }
}
