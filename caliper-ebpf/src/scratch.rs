//! A sample while it is being made: its scratch space, and its way into a ring buffer.

use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use bytemuck::{Pod, Zeroable};
use caliper_common::config::unwind as mode;
use caliper_common::detail;
use caliper_common::record::{CopyContext, MAX_KERNEL_FRAMES, Sample, flag};
use caliper_common::runtime::short_address;
use caliper_common::statistics::Due;
use caliper_common::status::StackStatus;
use caliper_common::walk::MAX_FRAMES;

use crate::block::Block;
use crate::kernel::config;
use crate::maps::{sample_ring, send};
use crate::rule_cache::RuleCache;

/// A copy wakes user space, which can then load what the kernel lacks, but not more often than this.
const WAKE_INTERVAL_NS: u64 = 2_000_000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub sample: Sample,
    /// And after them, the rest of the record.
    pub frames: [u64; MAX_KERNEL_FRAMES + MAX_FRAMES + detail::MAX_WORDS],
}

/// Where a copy of the stack must begin.
pub mod needs_copy {
    /// The walk needs registers that only the full rules keep track of.
    pub const FROM_LEAF: u64 = 1;
    pub const FROM_CURSOR: u64 = 2;
}

/// The state of one sample. It lives in a map, whose contents the verifier does not track, so that
/// loops over it converge.
#[repr(C)]
pub struct Scratch {
    pub record: Record,
    pub user: CopyContext,
    /// 0, or one of [`needs_copy`].
    pub needs_copy: u64,
    woken_ns: u64,
    /// For the sample of a perf event.
    pub due: Due,
    pub event_address: u64,
    pub block: Block,
    pub rules: RuleCache,
    /// The [`short_address`] of each user frame.
    pub stack_pointers: [u16; MAX_FRAMES],
}

/// By [`slot`](caliper_common::config::slot). User space adds those that the run needs.
#[map]
pub static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

impl Scratch {
    /// Call it before the frame is pushed.
    #[inline(always)]
    pub fn note_stack_pointer(&mut self, sp: u64) {
        let index = usize::from(self.record.sample.user_frames) % MAX_FRAMES;
        self.stack_pointers[index] = short_address(sp);
    }

    /// Gives up a user stack but for the place where it starts.
    #[inline(always)]
    pub fn keep_leaf(&mut self, status: StackStatus) {
        let sample = &mut self.record.sample;
        if sample.user_frames != 0 || sample.flags & flag::COPIED != 0 {
            sample.flags &= !(flag::COPIED | flag::RUNTIME_AHEAD);
            sample.user_frames = 0;
            sample.runtime_words = 0;
            self.record.push(self.user.registers.pc);
            self.record.stop(status);
        }
    }
}

impl Record {
    #[inline(always)]
    pub fn reset(&mut self) {
        self.sample.generation = 0;
        self.sample.kernel_frames = 0;
        self.sample.user_frames = 0;
        self.sample.runtime_words = 0;
        self.sample.detail_words = 0;
        self.stop(StackStatus::Complete);
    }

    #[inline(always)]
    pub fn stack_words(&self) -> usize {
        let copied = self.sample.flags & flag::COPIED != 0;
        usize::from(self.sample.kernel_frames)
            + usize::from(self.sample.user_frames)
            + usize::from(self.sample.runtime_words)
            + if copied {
                size_of::<CopyContext>() / 8
            } else {
                0
            }
    }

    /// Call it once the stack is complete.
    #[inline(always)]
    pub fn attach<T: Pod>(&mut self, detail: &T) {
        let index = core::hint::black_box(self.stack_words()).min(MAX_KERNEL_FRAMES + MAX_FRAMES);
        let words = &mut self.frames[index..][..size_of::<T>() / 8];
        let (place, size) = (words.as_mut_ptr().cast(), size_of::<T>() as u32);
        // SAFETY: both have that size. Compiled code would copy it a word at a time.
        unsafe { helper::bpf_probe_read_kernel(place, size, (&raw const *detail).cast()) };
        self.sample.detail_words = (size_of::<T>() / 8) as u16;
    }

    /// Adds a user frame, if there is room.
    #[inline(always)]
    pub fn push(&mut self, address: u64) -> bool {
        let count = self.sample.user_frames as usize;
        let index = self.sample.kernel_frames as usize + count;
        let Some(slot) = self.frames.get_mut(index).filter(|_| count < MAX_FRAMES) else {
            return false;
        };
        *slot = address;
        self.sample.user_frames += 1;
        true
    }

    #[inline(always)]
    pub fn stop(&mut self, status: StackStatus) {
        self.sample.status = status as u8;
    }
}

#[inline(never)]
pub fn submit(scratch: &mut Scratch) -> bool {
    let sample = &scratch.record.sample;
    let words = scratch.record.stack_words() + usize::from(sample.detail_words);
    let mut urgent = false;
    if sample.flags & flag::COPIED != 0 {
        let due = sample.header.time_ns - scratch.woken_ns > WAKE_INTERVAL_NS;
        urgent = due && config!(unwind) == mode::AUTO;
        if urgent {
            scratch.woken_ns = sample.header.time_ns;
        }
    }
    let length = core::hint::black_box(size_of::<Sample>() + words * 8);
    let Some(bytes) = bytemuck::bytes_of(&scratch.record).get(..length) else {
        return false;
    };
    let ring = sample_ring(sample.header.cpu);
    send(ring, config!(ring_bytes), bytes, urgent)
}
