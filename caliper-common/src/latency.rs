//! How calls are timed: the bars of their histogram, and what is sent of a slow one.

use bytemuck::{Pod, Zeroable};

/// The most calls of functions that are under way at once.
pub const MAX_CALLS: u32 = 1 << 16;
/// So many of each function's slowest calls are sure to have their stacks.
pub const SLOWEST_CALLS: usize = 10;
/// Each doubling of the length has 2 to this power of bars.
const BAR_BITS: u32 = 4;

/// Bits of [`Cookie::timing`](crate::probe::Cookie::timing).
pub mod role {
    pub const ENTRY: u8 = 1;
    /// At a return instruction.
    pub const RETURN: u8 = 2;
    /// In a caller, just after its call.
    pub const RETURNED: u8 = 4;
    /// At a jump back to the function's start, which begins no new call.
    pub const RESTART: u8 = 8;
    /// The code may run on the stack of a goroutine, which can move.
    pub const GO: u8 = 16;
}

/// The shortest length in the same bar. It is at least 1, and less than a sixteenth below.
#[inline(always)]
pub fn bar_start(ns: u64) -> u64 {
    // eBPF has no instruction that counts leading zeros.
    let mut below = ns >> (BAR_BITS + 1);
    for shift in [1, 2, 4, 8, 16, 32] {
        below |= below >> shift;
    }
    (ns & !below).max(1)
}

/// The detail of a [`SLOW_CALL`](crate::record::flag::SLOW_CALL) record, whose time is just after its end.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SlowCall {
    pub start_ns: u64,
    pub length_ns: u64,
    pub blocked_ns: u64,
    pub runnable_ns: u64,
    pub site: u32,
    /// 0 if the call did not keep to one thread, so that those two say nothing.
    pub has_states: u32,
}

/// The lengths of a function's slowest calls, by rising length.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Slowest([u64; SLOWEST_CALLS]);

impl Slowest {
    /// Gives whether the call is now one of them. Writers that race can only make it take too many.
    #[inline(always)]
    pub fn admit(&mut self, length_ns: u64) -> bool {
        if length_ns <= self.0[0] {
            return false;
        }
        self.0[0] = length_ns;
        for index in 1..SLOWEST_CALLS {
            let (low, high) = (self.0[index - 1], self.0[index]);
            if low <= high {
                break;
            }
            (self.0[index - 1], self.0[index]) = (high, low);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_less_than_a_sixteenth_wide() {
        assert_eq!(
            [0, 1, 31, 32, 33, 34, 63].map(bar_start),
            [1, 1, 31, 32, 32, 34, 62]
        );
        for ns in (1..50_000).map(|root: u64| root.pow(4)) {
            let start = bar_start(ns);
            assert!(start <= ns && (ns - start) * 16 < start, "{ns}");
            assert_eq!(bar_start(start), start);
        }
    }

    #[test]
    fn a_call_is_admitted_only_if_it_is_among_the_slowest_so_far() {
        let mut slowest = Slowest::default();
        assert!([5, 3, 9, 1, 7, 2, 10, 4, 8, 6].map(|ns| slowest.admit(10 * ns)) == [true; 10]);
        assert_eq!(
            [10, 15, 14, 200, 19, 21].map(|ns| slowest.admit(ns)),
            [false, true, false, true, false, true]
        );
    }
}
