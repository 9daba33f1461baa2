//! Gathers a stack's runtime frames, and sends those ahead that its sample has no room for.

use core::hint::black_box;
use core::mem::offset_of;

use aya_ebpf::helpers::generated as helper;
use bytemuck::{Pod, Zeroable};
use caliper_common::record::{Header, MAX_KERNEL_FRAMES, Sample, flag, kind};
use caliper_common::runtime::{FRAMES_PER_PART, Part, RuntimeFrame};
use caliper_common::status::StackStatus;
use caliper_common::walk::MAX_FRAMES;

use crate::kernel::{config, read_volatile};
use crate::maps::{sample_ring, send};
use crate::scratch::Scratch;

const FRAME_BYTES: usize = size_of::<RuntimeFrame>();
const FRAME_SLOTS: usize = FRAMES_PER_PART.next_power_of_two();
/// The frames of one part, and the stack pointers after them.
const ROOM: usize = FRAME_SLOTS + 2 * MAX_FRAMES / FRAME_BYTES;
/// Each is above any place in a record, and any size of a part.
const PLACES: usize = (MAX_KERNEL_FRAMES + MAX_FRAMES + 1).next_power_of_two();
const SIZES: usize = (size_of::<Part>() + ROOM * FRAME_BYTES).next_power_of_two();

// The verifier adds the largest place to the largest size, though they never come together.
const _: () = assert!(size_of::<Sample>() + 8 * PLACES + SIZES <= size_of::<Scratch>());

/// Laid out as the record of a part that goes ahead.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Parts {
    header: Header,
    part: Part,
    frames: [RuntimeFrame; ROOM],
}

impl Parts {
    #[inline(always)]
    pub fn begin(&mut self) {
        self.part = Part::zeroed();
    }

    /// Gives false, which ends a loop.
    #[inline(always)]
    pub fn stop(&mut self, status: StackStatus) -> bool {
        self.part.status = status as u8;
        false
    }

    #[inline(always)]
    pub fn push(&mut self, frame: &RuntimeFrame, sample: &Sample) {
        if let Some(slot) = self.frames.get_mut(usize::from(self.part.frames)) {
            *slot = *frame;
            self.part.frames += 1;
        }
        if usize::from(self.part.frames) >= FRAMES_PER_PART {
            self.send_ahead(sample);
        }
    }

    #[inline(never)]
    pub fn finish(&mut self, scratch: &mut Scratch, with_stack_pointers: bool) {
        let record = &mut scratch.record;
        if self.part.first != 0 {
            record.sample.flags |= flag::RUNTIME_AHEAD;
        }
        self.part.is_last = 1;
        if with_stack_pointers {
            // The last frame of a full stack has no caller, and so no use for its own.
            self.part.stack_pointers = record.sample.user_frames.min(MAX_FRAMES as u16 - 1);
            // Linux 6.1 forgets a comparison once a value is spilled, and never a mask.
            let count = usize::from(read_volatile(&self.part.stack_pointers)) % MAX_FRAMES;
            let index = usize::from(read_volatile(&self.part.frames)) % FRAME_SLOTS;
            let (from, to) = (
                &raw const scratch.stack_pointers,
                &raw mut self.frames[index],
            );
            // SAFETY: each has room for `MAX_FRAMES` of them.
            unsafe { helper::bpf_probe_read_kernel(to.cast(), 2 * count as u32, from.cast()) };
        }
        let (index, bytes) = (record.stack_words(), self.bytes());
        if index + bytes / 8 > MAX_FRAMES + usize::from(record.sample.kernel_frames) {
            record.sample.flags |= flag::RUNTIME_AHEAD;
            return self.send_ahead(&record.sample);
        }
        let (index, bytes) = (black_box(index) % PLACES, black_box(bytes) % SIZES);
        let (from, to) = (
            &raw const self.part,
            record.frames.as_mut_ptr().wrapping_add(index),
        );
        // SAFETY: the record has room for that many bytes there.
        unsafe { helper::bpf_probe_read_kernel(to.cast(), bytes as u32, from.cast()) };
        record.sample.runtime_words = (bytes / 8) as u16;
    }

    /// Of the part, in whole words.
    #[inline(always)]
    fn bytes(&self) -> usize {
        let stack_pointers = (2 * usize::from(self.part.stack_pointers) + 7) & !7;
        size_of::<Part>() + usize::from(self.part.frames) * FRAME_BYTES + stack_pointers
    }

    /// If the ring is full, user space finds that a part is missing.
    #[inline(never)]
    fn send_ahead(&mut self, sample: &Sample) {
        self.header = Header {
            kind: kind::RUNTIME_FRAMES,
            ..sample.header
        };
        let length = black_box(offset_of!(Self, part) + self.bytes());
        if let Some(bytes) = bytemuck::bytes_of(self).get(..length) {
            send(
                sample_ring(sample.header.cpu),
                config!(ring_bytes),
                bytes,
                false,
            );
        }
        self.part.first += self.part.frames;
        self.part.frames = 0;
    }
}
