//! Walks the user stack in place. It uses only array and hash maps, and no tail calls, so that
//! programs of other types can run it too.

use caliper_common::record::flag;
use caliper_common::rule::Rule;
use caliper_common::status::StackStatus;
use caliper_common::table::{Mappings, NO_TABLE, find_rule};
use caliper_common::walk::{MAX_FRAMES, Reached, Step};

use crate::kernel::{Loop, fresh};
use crate::maps::{MAPPINGS, NODES, lookup};
use crate::stack::Scratch;
use crate::user::{Live, User};

/// One round more than there is room for, to tell a stack that is too deep from one that just fits.
const ROUNDS: u32 = MAX_FRAMES as u32 + 1;

#[inline(always)]
pub fn with_tables(scratch: &mut Scratch, user: impl User) {
    struct Walk<'a, U> {
        user: U,
        scratch: &'a mut Scratch,
        mappings: &'a Mappings,
    }
    impl<U: User> Loop for Walk<'_, U> {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            let rule = rule_at(self.mappings, self.scratch.cursor.code_address());
            advance(self.scratch, Rule::from_bits(rule), self.user)
        }
    }
    let Some(mappings) = lookup(&MAPPINGS, &scratch.record.sample.image) else {
        scratch.needs_copy = 1;
        return;
    };
    scratch.record.sample.generation = fresh(&mappings.generation);
    Walk {
        user,
        scratch,
        mappings,
    }
    .repeat(ROUNDS);

    let sample = &mut scratch.record.sample;
    if fresh(&mappings.generation) != sample.generation || fresh(&mappings.image) != sample.image {
        sample.user_frames = 0;
        scratch.needs_copy = 1;
    }
}

#[inline(always)]
pub fn with_frame_pointers(scratch: &mut Scratch, user: impl User) {
    struct Walk<'a, U>(&'a mut Scratch, U);
    impl<U: User> Loop for Walk<'_, U> {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            // With nothing else to go by, a chain that ends in zero has ended by convention.
            let cursor = &self.0.cursor;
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

/// The bits of the rule. What the kernel lacks is left to the fallback.
#[inline(never)]
fn rule_at(mappings: &Mappings, address: u64) -> u32 {
    let rule = mappings.find(address).and_then(|mapping| {
        if mapping.table == NO_TABLE {
            return Some(Rule::UNKNOWN);
        }
        let offset = (address - mapping.start) as u32;
        let row_address = mapping.row_address.wrapping_add(offset);
        find_rule(mapping.table, row_address, |key| lookup(&NODES, key))
    });
    rule.unwrap_or(Rule::FALLBACK).bits()
}

/// Records the cursor's frame and moves to its caller. Gives false when the walk is over.
#[inline(never)]
fn advance(scratch: &mut Scratch, rule: Rule, user: impl User) -> bool {
    let Scratch { record, cursor, .. } = scratch;
    if rule == Rule::FALLBACK {
        scratch.needs_copy = 1;
        return false;
    }
    let Some(rule) = cursor.confirm(rule, &Live(user)) else {
        record.stop(StackStatus::NoUnwindInfo);
        return false;
    };
    if !record.push(cursor.frame_address(rule)) {
        record.stop(StackStatus::TooDeep);
        return false;
    }
    match cursor.step(rule, &scratch.tops, &Live(user)) {
        Step::Caller => return true,
        Step::Stop(status) => record.stop(status),
        Step::NeedsCopy => scratch.needs_copy = 1,
    }
    false
}
