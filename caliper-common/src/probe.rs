//! What the probes of the precise measurements count, and how a probe says which it is.

use bytemuck::{Pod, Zeroable};

use crate::record::{ImageKey, Sample};

/// The most hit counters in the kernel at once. Those of a thread are removed soon after it ends.
pub const MAX_HIT_COUNTERS: u32 = 1 << 19;

/// When a hit counts. Values below these two are the processor's own condition codes, for the
/// probe of a branch that counts only if it is taken.
pub mod condition {
    pub const ALWAYS: u8 = 16;
    pub const NEVER: u8 = 17;
}

#[derive(Clone, Copy, Debug)]
pub struct Cookie {
    pub site: u32,
    /// Files of equal contents share their sites. Containers may show one file as several, and then
    /// each hit comes once for each copy.
    pub copy: u16,
    pub condition: u8,
    /// For a probe that times calls, bits of [`role`](crate::latency::role).
    pub timing: u8,
}

impl Cookie {
    pub const fn bits(self) -> u64 {
        self.site as u64
            | (self.copy as u64) << 32
            | (self.condition as u64) << 48
            | (self.timing as u64) << 56
    }

    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self {
            site: bits as u32,
            copy: (bits >> 32) as u16,
            condition: (bits >> 48) as u8,
            timing: (bits >> 56) as u8,
        }
    }
}

/// One thread's hits of one site from one caller. With a single writer, a counter needs no lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct HitKey {
    pub image: ImageKey,
    pub thread_name: [u8; 16],
    pub tid: u32,
    pub site: u32,
    pub pc: u64,
    /// The return address, or 0 if callers are not wanted.
    pub caller: u64,
    /// Tells apart the files that are mapped at that address, one after another.
    pub caller_mapping: u64,
    /// For the calls that have returned, the [start of their bar](crate::latency::bar_start). Otherwise 0.
    pub bar_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct HitCounter {
    pub hits: u64,
    /// The [`Cookie::copy`] that was hit first. No other counts.
    pub copy: u64,
    /// Of the calls in a bar.
    pub total_ns: u64,
    pub max_ns: u64,
}

/// Announces a new hit counter, in time order with the mappings that name its caller. It is a sample
/// with one user frame and a detail.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FirstHit {
    pub sample: Sample,
    pub caller_frame: u64,
    pub key: HitKey,
}
