//! Takes the sample of a request for memory.

use caliper_common::heap::{Request, SAMPLER, role, total};
use caliper_common::statistics::Outcome;

use super::state::{Thread, add, control};
use crate::kernel::{Loop, config, now_ns, own_cpu, read_into, read_volatile};
use crate::maps::{STATISTICS, count_atomically, own_slot, sample_ring, unread_bytes};
use crate::pool::Slot;
use crate::scratch::{Scratch, submit};
use crate::stack::capture_user;
use crate::target::identify;
use crate::task::Task;
use crate::user::Current;

/// The longest that one sample waits for user space, which may have been stopped.
const MAX_WAIT_NS: u64 = 1_000_000;
const MAX_WAIT_ROUNDS: u32 = 1 << 20;

/// `registers` is the address of the thread's.
#[inline(always)]
pub fn take(registers: u64) {
    let Some(slot) = Slot::claim() else {
        return count(Outcome::Lost);
    };
    if prepare(slot, registers) {
        capture_user(&mut slot.scratch, &mut slot.work, Current);
        finish(slot);
    }
    add(total::SAMPLING_NS, now_ns() - slot.kept);
    slot.release();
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
    slot.kept = now_ns();
    if control().is_some_and(|control| control.may_wait != 0) {
        Wait(slot.kept + MAX_WAIT_NS).repeat(MAX_WAIT_ROUNDS);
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
    {
        count_atomically(statistics, outcome, thread.bytes.max(thread.period));
    }
}
