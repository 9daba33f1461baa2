//! A frame of a language runtime, and the records that carry it.

use bytemuck::{Pod, Zeroable};

use crate::record::{Header, ImageKey};

/// Which walk found a frame, or is to be used. 0 is none.
pub mod walker {
    pub const PYTHON: u8 = 1;
    pub const PHP: u8 = 2;
    pub const RUBY: u8 = 3;
    pub const HOTSPOT: u8 = 4;
    pub const V8: u8 = 5;
    /// Generated code that has no frames of the language, since its interpreter keeps them.
    pub const FIXED_FRAME: u8 = 6;
    /// No frame, but a word for the walk of a copy: `object` is its address and `context` its value.
    pub const SAVED_WORD: u8 = 7;
}

pub mod frame_flag {
    /// The outermost frame of those that one native call of the dispatch loop runs.
    pub const ENTRY: u8 = 1;
    /// In a runtime that also compiles: the function is being interpreted.
    pub const INTERPRETED: u8 = 2;
    /// The program counter is not a return address.
    pub const INTERRUPTED: u8 = 4;
    /// The function is written in C.
    pub const BUILTIN: u8 = 8;
    /// It was found on a copy of the stack, from what the process held some time after the sample.
    pub const LATE: u8 = 16;
    /// Its key has only addresses, which another function may get in time.
    pub const UNVERSIONED: u8 = 32;
}

/// The position of a frame that has not stored one.
pub const NO_POSITION: u32 = u32::MAX;

/// Each runtime's walk says what `object`, `context` and `position` are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RuntimeFrame {
    pub object: u64,
    pub context: u64,
    /// A digest that differs for another function, even at the same address. It is 0 in a frame that
    /// only marks an [`ENTRY`](frame_flag::ENTRY).
    pub key: u64,
    pub position: u32,
    /// For a frame on the machine stack: its index among the native frames.
    pub depth: u16,
    pub walker: u8,
    pub flags: u8,
}

/// Adds a value to a digest.
#[inline(always)]
pub fn mix(digest: u64, value: u64) -> u64 {
    let product = (digest ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

/// A digest of a few values. Unlike a chain of [`mix`], its products do not wait for each other.
#[inline(always)]
pub fn digest<const N: usize>(values: [u64; N]) -> u64 {
    const FACTORS: [u64; 7] = [
        0xa076_1d64_78bd_642f,
        0xe703_7ed1_a0b4_28db,
        0x8ebc_6af0_9c88_c6e3,
        0x5899_65cc_7537_4cc3,
        0x1d8e_4e27_c47d_124f,
        0xbf58_476d_1ce4_e5b9,
        0x94d0_49bb_1331_11eb,
    ];
    let mut sum = 0u64;
    for index in 0..N {
        sum = sum.wrapping_add(values[index].wrapping_mul(FACTORS[index]));
    }
    sum ^ sum >> 29
}

/// What is kept of a stack pointer: enough to find the frame that holds an address nearby.
#[inline(always)]
pub fn short_address(address: u64) -> u16 {
    (address >> 4) as u16
}

pub const FRAMES_PER_PART: usize = 96;

/// Begins some of a stack's runtime frames, leaf first. The [`short_address`] of each native frame
/// follows those of the last part. That part is in the sample if it fits, and the others go ahead.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Part {
    /// How many frames the earlier parts had.
    pub first: u16,
    pub frames: u16,
    pub stack_pointers: u16,
    pub is_last: u8,
    /// A [`StackStatus`](crate::status::StackStatus): how the interpreter's walk ended.
    pub status: u8,
}

pub const MAX_PIECES: usize = 8;
pub const PIECE_BYTES: usize = 512;

/// Says where a piece of memory starts: `skip` bytes past the address that is in the word at `offset`
/// of piece `from`. Piece 0 starts at the frame's object.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PieceRule {
    pub from: u16,
    pub offset: u16,
    pub skip: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Piece {
    pub address: u64,
    /// 0 if nothing could be read.
    pub length: u64,
    pub words: [u64; PIECE_BYTES / 8],
}

/// Announces a function that the kernel has not seen lately. The pieces of memory that name it follow,
/// since they may be gone before user space can read them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NewFunction {
    pub header: Header,
    pub image: ImageKey,
    pub frame: RuntimeFrame,
}
