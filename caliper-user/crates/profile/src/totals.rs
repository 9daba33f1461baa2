//! What samples are summed into.

use std::ops::Range;

use caliper_model::{Tally, ThreadState, WaitReason};

use crate::ids::{CgroupId, ContextId, DataId, EventId, StackId, ThreadId};

/// All that totals know of a sample besides its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub event: EventId,
    pub thread: ThreadId,
    pub cgroup: Option<CgroupId>,
    pub state: ThreadState,
    pub wait: Option<WaitClass>,
    pub data: Option<DataId>,
}

impl Context {
    pub fn is_clipped(&self) -> bool {
        self.wait.is_some_and(|wait| wait.clipped)
    }

    pub fn is_idle(&self) -> bool {
        self.wait.is_some_and(|wait| wait.is_idle)
    }

    pub fn waker(&self) -> Option<(u32, u32)> {
        self.wait?.waker
    }

    /// What a thread was doing: a wait's reason, or else its state.
    pub fn activity(&self) -> &'static str {
        self.wait
            .map_or(self.state.name(), |wait| wait.reason.name())
    }
}

/// What like waits have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaitClass {
    pub reason: WaitReason,
    /// A PID and a TID.
    pub waker: Option<(u32, u32)>,
    pub waker_process: Option<DataId>,
    pub clipped: bool,
    pub is_idle: bool,
    /// It is short, and stands for others as well.
    pub is_sampled: bool,
    pub lengths: Lengths,
}

/// The samples of one stack in one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub stack: StackId,
    pub context: ContextId,
    pub tally: Tally,
    pub cpu_ns: u64,
}

/// A bar of the histogram. The bars start at 0, 1, 2, 5, 10, 20, 50 ns and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lengths(pub u8);

impl Lengths {
    pub fn of(ns: u64) -> Self {
        let Some(decade) = ns.checked_ilog10() else {
            return Self(0);
        };
        let step = match ns / 10u64.pow(decade) {
            1 => 1,
            2..5 => 2,
            _ => 3,
        };
        Self(3 * decade as u8 + step)
    }

    pub fn range(self) -> Range<u64> {
        let start = |bar: u8| match bar.checked_sub(1) {
            Some(bar) => 10u64
                .saturating_pow(u32::from(bar / 3))
                .saturating_mul([1, 2, 5][usize::from(bar % 3)]),
            None => 0,
        };
        start(self.0)..start(self.0 + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Lengths;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn a_length_lies_in_its_bar(bits in 0..i64::MAX as u64, shift in 0..64) {
            prop_assert!(Lengths::of(bits >> shift).range().contains(&(bits >> shift)));
        }
    }
}
