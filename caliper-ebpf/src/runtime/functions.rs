//! Tells user space of each function that is new in a process, while its name is still there to read.

use core::hint::black_box;
use core::mem::offset_of;

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use bytemuck::{Pod, Zeroable};
use caliper_common::arch::PAGE_SIZE;
use caliper_common::record::{Header, Sample, kind};
use caliper_common::runtime::{
    MAX_PIECES, NewFunction, PIECE_BYTES, Piece, RuntimeFrame, Runtimes, WalkState, mix,
};

use crate::kernel::{Loop, config, read_volatile};
use crate::maps::{sample_ring, send, unread_bytes};
use crate::user::User;

/// Of one stack. The rest wait for their next sample, or are read by user space.
const MAX_NEW: usize = 32;
const SEEN_ENTRIES: usize = 1 << 15;
/// A function is announced again after about a minute, in case user space has dropped its name.
const EPOCH_SHIFT: u32 = 36;

/// Digests of the functions that have been announced. All CPUs share it: a lost update only repeats one.
#[map]
static SEEN: Array<[u32; SEEN_ENTRIES]> = Array::with_max_entries(1, 0);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Announcement {
    function: NewFunction,
    pieces: [Piece; MAX_PIECES],
}

#[repr(C)]
pub struct NewFunctions {
    count: u64,
    /// Each with its digest.
    frames: [(RuntimeFrame, u64); MAX_NEW],
    record: Announcement,
}

#[inline(always)]
fn entry(digest: u64) -> Option<&'static mut u32> {
    // SAFETY: the memory stays valid while the program runs, and any value of an entry is allowed.
    let seen = unsafe { &mut *SEEN.get_ptr_mut(0)? };
    Some(&mut seen[(digest >> (64 - SEEN_ENTRIES.ilog2())) as usize])
}

impl NewFunctions {
    #[inline(always)]
    pub fn begin(&mut self) {
        self.count = 0;
    }

    #[inline(always)]
    pub fn note(&mut self, walk: &WalkState) {
        // Processes reach their next epoch at different times.
        let epoch = walk.time_ns.wrapping_add(walk.process) >> EPOCH_SHIFT;
        let digest = mix(walk.process.wrapping_add(epoch), walk.frame.key);
        if let Some(seen) = entry(digest)
            && *seen != digest as u32
            && walk.frame.key != 0
            && let Some(slot) = self.frames.get_mut(self.count as usize)
        {
            *seen = digest as u32;
            *slot = (walk.frame, digest);
            self.count += 1;
        }
    }

    #[inline(always)]
    pub fn announce(&mut self, runtimes: &Runtimes, sample: &Sample, user: impl User) {
        struct Each<'a, U>(&'a mut NewFunctions, &'a Runtimes, U);
        impl<U: User> Loop for Each<'_, U> {
            /// A function takes a round for each piece, and is sent in its last.
            #[inline(always)]
            fn round(&mut self, round: u32) -> bool {
                let round = black_box(round as usize);
                let (index, piece) = (round / MAX_PIECES % MAX_NEW, round % MAX_PIECES);
                let Self(functions, runtimes, user) = self;
                let frame = &functions.frames[index].0;
                let count = u32::from(frame.walker == runtimes.interpreter) * runtimes.piece_count;
                functions.record.function.frame = *frame;
                if piece < count as usize {
                    functions.record.read_piece(runtimes, piece, *user);
                }
                if piece == MAX_PIECES - 1 {
                    functions.send(index, count as usize);
                }
                true
            }
        }
        let count = read_volatile(&self.count) as u32;
        if count != 0 {
            self.record.function.image = sample.image;
            self.record.function.header = Header {
                kind: kind::NEW_FUNCTION,
                ..sample.header
            };
            Each(self, runtimes, user).repeat(count * MAX_PIECES as u32);
        }
    }

    /// Half of the ring is kept for samples.
    #[inline(never)]
    fn send(&self, index: usize, pieces: usize) {
        let ring = sample_ring(self.record.function.header.cpu);
        let length = black_box(offset_of!(Announcement, pieces) + pieces * size_of::<Piece>());
        let is_urgent = pieces == 0 && index as u64 + 1 == self.count;
        let is_sent = unread_bytes(ring) < u64::from(config!(ring_bytes) / 2)
            && (bytemuck::bytes_of(&self.record).get(..length))
                .is_some_and(|bytes| send(ring, config!(ring_bytes), bytes, is_urgent));
        if !is_sent && let Some(seen) = entry(self.frames[black_box(index) % MAX_NEW].1) {
            *seen = 0;
        }
    }
}

impl Announcement {
    #[inline(never)]
    fn read_piece(&mut self, runtimes: &Runtimes, index: usize, user: impl User) {
        let index = black_box(index) % MAX_PIECES;
        let rule = runtimes.pieces[index];
        let from = &self.pieces[usize::from(rule.from) % MAX_PIECES];
        let mut address = self.function.frame.object;
        if index != 0 {
            let pointer = from.words[usize::from(rule.offset) / 8 % (PIECE_BYTES / 8)];
            address = pointer.wrapping_add(rule.skip.into());
        }
        let piece = &mut self.pieces[index];
        piece.address = address;
        piece.length = PIECE_BYTES as u64;
        let bytes = bytemuck::bytes_of_mut(&mut piece.words);
        if !user.read(bytes, address) {
            let rest = black_box(address.wrapping_neg() % PAGE_SIZE) as usize;
            let is_read = bytes
                .get_mut(..rest)
                .is_some_and(|rest| user.read(rest, address));
            piece.length = if is_read { rest as u64 } else { 0 };
        }
    }
}
