//! What follows the frames of a [`Sample`] in the measurements that know more than a stack.

use bytemuck::{Pod, Zeroable};

use crate::config::MAX_COUNTERS;
use crate::record::Sample;
use crate::wait::Wait;

pub const MAX_WORDS: usize = size_of::<Wait>() / 8;

/// Of a thread that the wall clock finds off its CPU.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct OffCpu {
    /// Where it last ran.
    pub cpu: u64,
}

/// What lies at the address of a page fault.
pub mod memory {
    /// Another thread was changing the mappings.
    pub const UNKNOWN: u64 = 0;
    pub const UNMAPPED: u64 = 1;
    pub const ANONYMOUS: u64 = 2;
    pub const FILE: u64 = 3;
    pub const HEAP: u64 = 4;
    pub const STACK: u64 = 5;
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FaultAddress {
    pub address: u64,
    /// One of [`memory`].
    pub memory: u64,
    /// The start of a mapped file's base name.
    pub file: [u8; 64],
}

impl FaultAddress {
    /// For what has no address, only one of the kinds of [`memory`].
    pub const fn in_memory(memory: u64) -> Self {
        Self {
            address: 0,
            memory,
            file: [0; 64],
        }
    }
}

/// Laid out as the kernel's `bpf_perf_event_value`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Count {
    pub count: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

pub type Counts = [Count; MAX_COUNTERS];

/// What a thread has counted since its last record. Up to `sent_ns`, it is the next one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadCounts {
    pub sample: Sample,
    pub counts: Counts,
    pub sent_ns: u64,
}

impl ThreadCounts {
    #[inline(always)]
    pub fn record(&self) -> &[u8] {
        &bytemuck::bytes_of(self)[..core::mem::offset_of!(Self, sent_ns)]
    }
}

const _: () = assert!(size_of::<FaultAddress>() <= MAX_WORDS * 8);
