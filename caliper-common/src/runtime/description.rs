//! What user space tells the kernel about the runtimes of one process.

use bytemuck::{Pod, Zeroable};

use super::frame::{MAX_PIECES, PieceRule, walker};
use super::{fixed_frame, hotspot, php, python, ruby, v8};

/// A process may have one interpreter that keeps its frames apart from the machine stack, and one
/// runtime that generates code. Only the layouts of those count.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Runtimes {
    /// That of the image which this describes.
    pub main_stack: u64,
    /// Each is a [`walker`], or 0.
    pub interpreter: u8,
    pub generator: u8,
    /// 1 if code that has no file is the generator's.
    pub owns_anonymous: u16,
    /// How many pieces of memory name a function of the interpreter's. With none, user space is woken
    /// to read them.
    pub piece_count: u32,
    pub pieces: [PieceRule; MAX_PIECES],
    /// The start and the size of code that is the generator's in any case.
    pub ranges: [[u64; 2]; 2],
    pub python: python::Layout,
    pub php: php::Layout,
    pub ruby: ruby::Layout,
    pub hotspot: hotspot::Layout,
    pub v8: v8::Layout,
    pub fixed_frame: fixed_frame::Layout,
}

impl Runtimes {
    /// The rules for the pieces after the first.
    pub fn set_pieces(&mut self, rules: &[PieceRule]) {
        self.piece_count = rules.len() as u32 + 1;
        self.pieces[1..=rules.len()].copy_from_slice(rules);
    }

    /// It gives way to a runtime that has its frames on the machine stack.
    pub fn offer_fixed_frame(&mut self, layout: fixed_frame::Layout) {
        if self.generator == 0 {
            self.generator = walker::FIXED_FRAME;
            self.owns_anonymous = 1;
            self.fixed_frame = layout;
        }
    }

    #[inline(always)]
    pub fn is_in_ranges(&self, address: u64) -> bool {
        let within = |[start, bytes]: [u64; 2]| address.wrapping_sub(start) < bytes;
        within(self.ranges[0]) || within(self.ranges[1])
    }

    /// Whether the merge needs the stack pointers of the native frames.
    #[inline(always)]
    pub fn needs_stack_pointers(&self) -> bool {
        self.interpreter == walker::PYTHON
    }
}
