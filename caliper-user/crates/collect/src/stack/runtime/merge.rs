//! Finds the place of an interpreter's frames among the native ones.
//!
//! They come in runs, one for each native call of the dispatch loop, and a run goes on the callee's side
//! of that call. Where the interpreter keeps something on the machine stack, its address tells which call
//! that is. Otherwise the calls are counted.

use std::sync::Arc;

use caliper_common::runtime::{RuntimeFrame, frame_flag, short_address};
use caliper_model::Language;

use super::names::Named;

/// A runtime's frame in a stack.
#[derive(Clone)]
pub struct Placed {
    /// It is on the callee's side of the native frame with this index.
    pub depth: usize,
    /// That frame is generated code, which this one stands for.
    pub replaces: bool,
    pub language: Language,
    /// `None` if its name could not be read.
    pub named: Option<Arc<Named>>,
    pub position: u32,
}

/// What a native frame is to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Dispatch,
    /// Code to which the dispatch loop leaves the instructions.
    Handler,
    /// Any other of its own.
    Own,
    Foreign,
}

pub struct NativeStack<'a> {
    pub roles: &'a [Role],
    /// The [`short_address`] of each frame, as far as they are known.
    pub stack_pointers: &'a [u16],
    pub is_complete: bool,
}

impl NativeStack<'_> {
    fn next(&self, from: usize, is_wanted: impl Fn(Role) -> bool) -> Option<usize> {
        (from..self.roles.len()).find(|&index| is_wanted(self.roles[index]))
    }

    fn holding(&self, from: usize, address: u64) -> Option<usize> {
        let frames = self
            .stack_pointers
            .array_windows()
            .zip(self.roles)
            .enumerate();
        let mut own = frames
            .skip(from)
            .filter(|(_, (_, role))| **role != Role::Foreign);
        let holds = |[low, high]: [u16; 2]| {
            short_address(address).wrapping_sub(low) < high.wrapping_sub(low)
        };
        Some(own.find(|(_, (bounds, _))| holds(**bounds))?.0)
    }
}

/// Each run of the frames, which are leaf first, with the index of its native frame.
pub fn place<'a>(
    frames: &'a [RuntimeFrame],
    is_anchored: bool,
    native: &NativeStack,
) -> impl Iterator<Item = (usize, &'a [RuntimeFrame])> {
    let runs = frames.split_inclusive(|frame| frame.flags & frame_flag::ENTRY != 0);
    let is_dispatch = |role| role == Role::Dispatch;
    let (mut from, mut previous) = (0, None);
    // The innermost call may have yet to begin its run, or have ended it.
    if native.is_complete && !is_anchored {
        let calls = native.roles.iter().filter(|&&role| is_dispatch(role));
        for _ in runs.clone().count()..calls.count() {
            from = native
                .next(from, is_dispatch)
                .map_or(from, |index| index + 1);
        }
    }
    runs.map(move |run| {
        let anchor = run
            .last()
            .filter(|_| is_anchored)
            .map(|entry| entry.context);
        let call = anchor.and_then(|address| native.holding(from, address));
        let depth = match call.or_else(|| native.next(from, is_dispatch)) {
            Some(call) => {
                let handlers = native.roles[from..call].iter().rev();
                let depth = call - handlers.take_while(|&&role| role == Role::Handler).count();
                from = call + 1;
                depth
            }
            None if native.is_complete => (previous
                .or_else(|| native.next(0, |role| role != Role::Foreign)))
            .unwrap_or(native.roles.len()),
            None => native.roles.len(),
        };
        previous = Some(depth);
        (depth, run)
    })
}

#[cfg(test)]
mod tests {
    use super::Role::{Dispatch as D, Foreign as F, Handler as H, Own as O};
    use super::*;

    /// One frame for each run.
    fn depths(anchors: &[u64], roles: &[Role], is_complete: bool) -> Vec<usize> {
        let entry = |&context| RuntimeFrame {
            context,
            flags: frame_flag::ENTRY,
            ..RuntimeFrame::default()
        };
        let frames = Vec::from_iter(anchors.iter().map(entry));
        // The short addresses wrap between the third frame and the fourth.
        let pointers = (0..roles.len() as u64).map(|index| short_address(0xf_fd00 + index * 0x100));
        let native = NativeStack {
            roles,
            stack_pointers: &Vec::from_iter(pointers),
            is_complete,
        };
        let placed = place(&frames, anchors[0] != 0, &native);
        placed.map(|(depth, _)| depth).collect()
    }

    #[test]
    fn an_address_on_the_stack_finds_a_dispatch_loop_that_has_no_symbol() {
        assert_eq!(
            depths(&[0xf_ff80, 0x10_0100], &[F, O, O, F, O, O], true),
            [2, 4]
        );
    }

    #[test]
    fn a_call_that_has_yet_to_begin_its_run_gets_none() {
        assert_eq!(depths(&[0, 0], &[D, O, D, O, D, F], true), [2, 4]);
    }

    #[test]
    fn the_runs_beyond_a_cut_stack_stay_its_callers() {
        assert_eq!(depths(&[0, 0, 0], &[O, D, O], false), [1, 3, 3]);
    }

    #[test]
    fn a_run_goes_below_the_handlers_of_its_call() {
        assert_eq!(depths(&[0, 0], &[O, H, H, D, O, H, D], true), [1, 5]);
    }

    #[test]
    fn with_no_dispatch_loop_in_sight_the_runs_keep_their_order_below_the_runtime() {
        assert_eq!(depths(&[0, 0], &[F, O, O, F], true), [1, 1]);
    }
}
