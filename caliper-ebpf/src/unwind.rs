//! Walks the user stack in place. It uses only array and hash maps, and no tail calls, so that
//! programs of other types can run it too.

use caliper_common::arch::QUICK_FRAMES;
use caliper_common::record::{CopyContext, flag};
use caliper_common::rule::{Kind, Rule};
use caliper_common::runtime::Left;
use caliper_common::status::StackStatus;
use caliper_common::table::Mappings;
use caliper_common::walk::{MAX_FRAMES, Reached, Step};

use crate::block::LiveMemory;
use crate::kernel::{Loop, read_volatile};
use crate::maps::{MAPPINGS, lookup};
use crate::runtime::Workspace;
use crate::scratch::{Scratch, needs_copy};
use crate::user::User;

/// One round more than there is room for, to tell a stack that is too deep from one that just fits.
const ROUNDS: u32 = MAX_FRAMES as u32 + 1;

#[inline(always)]
pub fn with_tables(scratch: &mut Scratch, work: &mut Workspace, user: impl User) {
    struct Walk<'a, U> {
        user: U,
        scratch: &'a mut Scratch,
        work: &'a mut Workspace,
        mappings: &'a Mappings,
    }
    impl<U: User> Loop for Walk<'_, U> {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            let address = self.scratch.user.cursor.code_address();
            let is_claimed = self.work.claims(address);
            let rule = if is_claimed {
                Rule::UNKNOWN
            } else {
                self.scratch.rules.rule_at(self.mappings, address)
            };
            if is_claimed
                || (self.work.claims_anonymous() && self.scratch.rules.is_anonymous(address))
            {
                match advance_generated(self.scratch, self.work, self.user) {
                    Left::Declined => {}
                    left => return left == Left::Caller,
                }
            }
            let goes_on = advance(self.scratch, rule, self.user);
            if goes_on {
                if let Some(ranges) = self.work.claimed() {
                    self.scratch.rules.keep_clear(ranges, address);
                }
                advance_quickly(self.scratch);
            }
            goes_on
        }
    }
    let Some(mappings) = lookup(&MAPPINGS, &scratch.record.sample.image) else {
        scratch.needs_copy = needs_copy::FROM_LEAF;
        return;
    };
    scratch.record.sample.generation = read_volatile(&mappings.generation);
    Walk {
        user,
        scratch,
        work,
        mappings,
    }
    .repeat(ROUNDS);

    let sample = &mut scratch.record.sample;
    if read_volatile(&mappings.generation) != sample.generation
        || read_volatile(&mappings.image) != sample.image
    {
        sample.user_frames = 0;
        scratch.needs_copy = needs_copy::FROM_LEAF;
    }
}

#[inline(always)]
pub fn with_frame_pointers(scratch: &mut Scratch, user: impl User) {
    struct Walk<'a, U>(&'a mut Scratch, U);
    impl<U: User> Loop for Walk<'_, U> {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            // With nothing else to go by, a chain that ends in zero has ended by convention.
            let cursor = &self.0.user.cursor;
            let ended = cursor.fp == 0 && cursor.reached == Reached::GUESSED;
            advance(
                self.0,
                if ended { Rule::END } else { Rule::UNKNOWN },
                self.1,
            )
        }
    }
    scratch.record.sample.flags |= flag::UNCHECKED;
    Walk(scratch, user).repeat(ROUNDS);
}

/// Records the cursor's frame and moves to its caller. Gives false when the walk is over.
#[inline(never)]
fn advance(scratch: &mut Scratch, rule: Rule, user: impl User) -> bool {
    scratch.note_stack_pointer(scratch.user.cursor.sp);
    let Scratch {
        record,
        user: CopyContext { cursor, tops, .. },
        block,
        ..
    } = scratch;
    let memory = LiveMemory(user, block);
    if rule == Rule::MISSING {
        scratch.needs_copy = needs_copy::FROM_CURSOR;
        return false;
    }
    if rule == Rule::FALLBACK {
        scratch.needs_copy = needs_copy::FROM_LEAF;
        return false;
    }
    let Some(rule) = cursor.confirm(rule, tops, &memory) else {
        record.stop(StackStatus::NoUnwindInfo);
        return false;
    };
    if !record.push(cursor.frame_address(rule)) {
        record.stop(StackStatus::TooDeep);
        return false;
    }
    match cursor.step(rule, tops, &memory) {
        Step::Caller => return true,
        Step::Stop(status) => record.stop(status),
        Step::NeedsCopy => scratch.needs_copy = needs_copy::FROM_LEAF,
    }
    false
}

/// The same for a frame of a runtime's generated code.
#[inline(always)]
fn advance_generated(scratch: &mut Scratch, work: &mut Workspace, user: impl User) -> Left {
    scratch.note_stack_pointer(scratch.user.cursor.sp);
    if !scratch.record.push(scratch.user.cursor.code_address()) {
        scratch.record.stop(StackStatus::TooDeep);
        return Left::Lost;
    }
    match work.leave_generated(scratch, user) {
        Left::Declined => {
            scratch.record.sample.user_frames -= 1;
            Left::Declined
        }
        left => {
            if left == Left::Lost {
                scratch.record.stop(StackStatus::NoUnwindInfo);
            }
            work.keep_generated(&scratch.record.sample);
            left
        }
    }
}

/// Passes the ordinary frames whose rules and stack words are at hand, and leaves the first other
/// one to [`advance`]. It calls nothing: where returns are hardened, one costs more than a frame.
#[inline(never)]
fn advance_quickly(scratch: &mut Scratch) {
    for _ in 0..QUICK_FRAMES {
        // What the compiler kept from the last frame would be spilled, and Linux 6.1 does not
        // apply a later check to a spilled copy.
        core::hint::black_box(&mut *scratch);
        let mut cursor = scratch.user.cursor;
        if cursor.reached != Reached::RETURN {
            return;
        }
        let address = cursor.code_address();
        let Some(rule) = scratch.rules.cached(address) else {
            return;
        };
        scratch.note_stack_pointer(cursor.sp);
        let is_passed = matches!(rule.kind(), Kind::Sp | Kind::Fp)
            && cursor.step(rule, &scratch.user.tops, &scratch.block) == Step::Caller
            && scratch.record.push(address);
        if !is_passed {
            return;
        }
        scratch.user.cursor = cursor;
    }
}
