//! What the probes in an allocator share with user space, and the decisions that each hit takes.

use bytemuck::{Pod, Zeroable};

use crate::record::{Header, ImageKey};

/// The most sampled blocks, of all processes, that the kernel waits to see freed.
pub const MAX_BLOCKS: u32 = 1 << 20;
/// No process has so many addresses, so a request for more is sure to fail.
pub const MAX_REQUEST_BYTES: u64 = 1 << 47;
/// The index of the sampler of allocations. That of live blocks comes next.
pub const SAMPLER: u8 = 0;
/// An allocator's calls of itself are no further down the stack than this.
const MAX_NESTING_BYTES: u64 = 64 << 10;

/// What it means that a probe is hit, and what its operands are.
pub mod role {
    /// A size, a count to multiply it by, and a block that is given up.
    pub const ALLOCATE: u8 = 0;
    /// A size, nothing, and the place at which the block's address will be stored.
    pub const ALLOCATE_INTO: u8 = 1;
    /// The size, the protection and the flags of `mmap`.
    pub const MAP: u8 = 2;
    /// Nothing, nothing, and a block.
    pub const FREE: u8 = 3;
    /// A size, nothing, and an address.
    pub const UNMAP: u8 = 4;
    /// The result. The second operand is no register, but a signed number to add to it.
    pub const RETURN: u8 = 5;
    /// The same, with no write to memory left before the return.
    pub const RETURN_STORED: u8 = 6;
}

/// An operand that the function does not have.
pub const NO_REGISTER: u8 = u8::MAX;

/// The cookie of a probe. A probe is seldom at a function's very start or at its return, so it says
/// where the arguments or the result are at its own place. A register is the index of a word in
/// [`Registers`](crate::arch::Registers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Cookie {
    /// A [`role`].
    pub role: u8,
    /// A [`condition`](crate::probe::condition), with [`Self::STEPPED`].
    pub condition: u8,
    pub operands: [u8; 3],
    /// The two add up to the stack pointer as the function is entered, which names the call.
    pub frame_register: u8,
    pub frame_offset: i16,
}

impl Cookie {
    /// The kernel does not emulate the instruction, so a hit takes a second trap.
    pub const STEPPED: u8 = 0x80;
}

/// What user space tells the probes while they run.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Control {
    /// The mean bytes between samples. While it is 0, hits are only counted.
    pub period: u64,
    pub tracks_blocks: u64,
    /// Not 0 if a thread is to wait for room rather than lose a sample.
    pub may_wait: u64,
    /// Not 0 while user space has a backlog.
    pub is_behind: u64,
}

/// The indexes of the counters of [`Totals`].
pub mod total {
    pub const HITS: usize = 0;
    pub const STEPPED_HITS: usize = 1;
    /// The time in which threads took samples, or waited to.
    pub const SAMPLING_NS: usize = 2;
    /// The requests that were not nested and did not fail, and their sizes.
    pub const CALLS: usize = 3;
    pub const BYTES: usize = 4;
    /// A thread had no room in the kernel's map.
    pub const UNFOLLOWED: usize = 5;
    /// A sampled block's address was handed out again, though no probe had seen it freed.
    pub const UNSEEN_FREES: usize = 6;
    pub const LOST_UNMAPS: usize = 7;
    pub const COUNT: usize = 8;
}

pub type Totals = [u64; total::COUNT];

/// The detail of a sampled allocation, whose weight is still its size.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Request {
    pub period: u64,
    pub return_address: u64,
    pub is_mapping: u64,
}

/// The map of sampled blocks gives the time of each one's sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct BlockKey {
    /// With the host's PID, which is quicker to find than that of a namespace.
    pub owner: ImageKey,
    pub address: u64,
}

pub mod change {
    /// A sampled request has been met.
    pub const PLACED: u32 = 0;
    /// The same, but nothing will tell when the block is freed.
    pub const UNTRACKED: u32 = 1;
    pub const FAILED: u32 = 2;
    pub const FREED: u32 = 3;
    pub const UNMAPPED: u32 = 4;
}

/// What has become of a block, or of a range of addresses.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct BlockChange {
    pub header: Header,
    pub image: ImageKey,
    pub block: BlockKey,
    pub bytes: u64,
    /// The time of the request's sample, if it is about one.
    pub sample_ns: u64,
    pub tid: u32,
    /// A [`change`].
    pub change: u32,
}

/// A call of an allocator, as it begins.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// The stack pointer, or 0 for no call.
    pub frame: u64,
    /// The word there, which stays as it is until the call is over.
    pub guard: u64,
    pub return_address: u64,
    /// Of the probe.
    pub pc: u64,
}

impl Call {
    /// Whether `later` is this call's own doing, by a call or by a jump. An exception or a `longjmp`
    /// may have ended this one unseen, so `word` is asked whether its frame is still there.
    #[inline(always)]
    pub fn encloses(&self, later: &Self, word: impl FnOnce(u64) -> Option<u64>) -> bool {
        match self.frame.wrapping_sub(later.frame) {
            0 => self.return_address == later.return_address && self.pc != later.pc,
            1..=MAX_NESTING_BYTES => word(self.frame) == Some(self.guard),
            _ => false,
        }
    }
}

/// Picks requests as if each byte had the same small chance, and a request were picked with any of
/// its bytes. The gaps between picked bytes are then exponential, so no pattern can keep step with them.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Countdown {
    period: u64,
    left: u64,
}

impl Countdown {
    #[inline(always)]
    pub fn picks(&mut self, bytes: u64, period: u64, mut random: impl FnMut() -> u32) -> bool {
        if period == 1 {
            return true;
        }
        if self.period != period {
            self.period = period;
            self.left = exponential(period, random());
        }
        if bytes > self.left {
            // The next request draws again.
            self.period = 0;
            return true;
        }
        self.left -= bytes;
        false
    }
}

/// `-ln(uniform / 2^32) * mean`, without floating point. The mean must be under 2^40.
#[inline(always)]
fn exponential(mean: u64, uniform: u32) -> u64 {
    const FRACTION_BITS: u32 = 16;
    const LN_2: u64 = 45426;
    // No branch depends on the number, or the verifier would follow each way through them.
    let (mut mantissa, mut log) = (u64::from(uniform | 1), 1);
    for shift in [16, 8, 4, 2, 1] {
        let is_small = (mantissa >> (32 - shift)).wrapping_sub(1) >> 63;
        let steps = core::hint::black_box(is_small) * shift;
        mantissa <<= steps;
        log += steps;
    }
    // Each squaring of a number from 1 to 2 gives the next bit of its logarithm.
    for _ in 0..FRACTION_BITS {
        mantissa = (mantissa * mantissa) >> 31;
        let bit = mantissa >> 32;
        mantissa >>= bit;
        log = 2 * log - bit;
    }
    (((log * LN_2) >> FRACTION_BITS) * mean) >> FRACTION_BITS
}

/// Whether `mmap` is asked for memory to use. Address space that is only reserved is not, nor is a
/// stack, nor what replaces part of another mapping.
#[inline(always)]
pub fn is_allocation(protection: u64, flags: u64) -> bool {
    const PROT_WRITE: u64 = 2;
    const MAP_ANONYMOUS: u64 = 0x20;
    const FIXED_NORESERVE_OR_STACK: u64 = 0x10 | 0x4000 | 0x2_0000;
    protection & PROT_WRITE != 0
        && flags & (MAP_ANONYMOUS | FIXED_NORESERVE_OR_STACK) == MAP_ANONYMOUS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_follow_the_exponential_distribution() {
        const MEAN: u64 = 1 << 19;
        for uniform in [1, 77, 1 << 16, 1 << 31, 3 << 30, u32::MAX - 9000] {
            let expected = -(f64::from(uniform | 1) / 2f64.powi(32)).ln() * MEAN as f64;
            let found = exponential(MEAN, uniform) as f64;
            assert!(
                (found - expected).abs() < 16.0 + expected / 1e4,
                "{uniform}: {found}"
            );
        }
    }

    #[test]
    fn a_request_is_picked_with_the_chance_of_any_of_its_bytes() {
        let mut state = 1u64;
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 32) as u32
        };
        // Sizes that take turns, which a fixed gap could keep step with.
        let (sizes, mut picked, mut countdown) = ([24, 1000, 3072], [0; 3], Countdown::default());
        for index in (0..3).cycle().take(3_000_000) {
            picked[index] += u32::from(countdown.picks(sizes[index], 4096, &mut random));
        }
        for (size, picked) in sizes.into_iter().zip(picked) {
            let expected = 1e6 * (1.0 - (-(size as f64) / 4096.0).exp());
            assert!((f64::from(picked) - expected).abs() < 4.0 * expected.sqrt());
        }
    }

    #[test]
    fn a_call_encloses_only_what_it_has_called_or_jumped_to() {
        let call = |frame, return_address, pc| Call {
            frame,
            guard: return_address,
            return_address,
            pc,
        };
        let (outer, intact, overwritten) = (call(0x9_0000, 7, 1), |_| Some(7), |_| Some(8));
        assert!(outer.encloses(&call(0x8_ff00, 9, 2), intact));
        assert!(outer.encloses(&call(0x9_0000, 7, 2), intact));
        assert!(!outer.encloses(&call(0x8_ff00, 9, 2), overwritten));
        assert!(!outer.encloses(&outer, intact));
        assert!(!outer.encloses(&call(0x9_0100, 9, 2), intact));
        assert!(!outer.encloses(&call(0x1000, 9, 2), intact));
        assert!(!Call::default().encloses(&outer, intact));
    }
}
