//! Reads a runtime's objects with few calls: a read costs little more for many words than for one.

use bytemuck::{Pod, Zeroable};

use crate::arch::PAGE_SIZE;

const WORDS: usize = 256;
/// It leaves room for an object of 256 bytes.
const AHEAD_BYTES: u64 = WORDS as u64 * 8 - 256;
const MEMO_ENTRIES: usize = 512;

/// The memory of a process.
pub trait Reader {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool;

    /// Whether it is worth reading more than an object.
    #[inline(always)]
    fn reads_ahead(&self) -> bool {
        true
    }

    /// For a reader that comes after the sample: the word as it was then, if the kernel has saved it.
    #[inline(always)]
    fn saved_word(&self, _address: u64) -> Option<u64> {
        None
    }

    /// 0 if it cannot be read.
    #[inline(always)]
    fn word_or_zero(&self, address: u64) -> u64 {
        let mut word = 0;
        if self.read(bytemuck::bytes_of_mut(&mut word), address) {
            word
        } else {
            0
        }
    }
}

/// What is worth reading with an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Object,
    /// For a stack whose callers lie at lower addresses.
    Down,
    Up,
    /// For objects that may have been made one after the other: onwards, if it is near the last.
    Along,
}

/// The stretch of memory that was read last, and one object in it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    start: u64,
    end: u64,
    /// From `start` to the object.
    object: u64,
    words: [u64; WORDS],
}

impl Window {
    #[inline(always)]
    pub fn forget(&mut self) {
        self.end = 0;
    }

    /// Moves to the object of this size at an aligned address. Gives false if it cannot be read. What
    /// is read around it stays within its pages, so that only the object need be there.
    #[inline(always)]
    pub fn load(&mut self, reader: &impl Reader, address: u64, bytes: u64, reach: Reach) -> bool {
        let (address, end) = (address & !7, (address & !7).wrapping_add(bytes));
        if address < self.start || end > self.end || end < address {
            let step = address.wrapping_sub(self.start.wrapping_add(self.object));
            let (down, up) = match reach {
                _ if !reader.reads_ahead() => (0, 0),
                Reach::Object => (0, 0),
                Reach::Down => (AHEAD_BYTES, 0),
                Reach::Up => (0, AHEAD_BYTES),
                Reach::Along if step < AHEAD_BYTES / 2 => (0, AHEAD_BYTES),
                Reach::Along if step.wrapping_neg() < AHEAD_BYTES / 2 => (AHEAD_BYTES, 0),
                Reach::Along => (0, 0),
            };
            let before = down.min(address & (PAGE_SIZE - 1));
            let after = up.min(end.wrapping_neg() & (PAGE_SIZE - 1));
            let length = core::hint::black_box(before + bytes + after);
            self.start = address - before;
            self.end = 0;
            let room = bytemuck::bytes_of_mut(&mut self.words).get_mut(..length as usize);
            if !room.is_some_and(|room| reader.read(room, self.start)) {
                return false;
            }
            self.end = end.wrapping_add(after);
        }
        self.object = address.wrapping_sub(self.start);
        true
    }

    /// The aligned word that holds this offset of the object.
    #[inline(always)]
    pub fn word(&self, offset: u32) -> u64 {
        self.words[(self.object.wrapping_add(offset.into()) / 8) as usize % WORDS]
    }

    /// The 32 bits at an offset, or as many as its word has from there.
    #[inline(always)]
    pub fn int(&self, offset: u32) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }
}

/// What this CPU has looked up lately, by a digest of all that it depends on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Memo([[u64; 2]; MEMO_ENTRIES]);

impl Memo {
    /// 0 if it is not known.
    #[inline(always)]
    pub fn get(&self, key: u64) -> u64 {
        let [known, value] = self.0[Self::index(key)];
        if known == key { value } else { 0 }
    }

    #[inline(always)]
    pub fn set(&mut self, key: u64, value: u64) {
        self.0[Self::index(key)] = [key, value];
    }

    #[inline(always)]
    fn index(key: u64) -> usize {
        (key >> (64 - MEMO_ENTRIES.ilog2())) as usize
    }
}
