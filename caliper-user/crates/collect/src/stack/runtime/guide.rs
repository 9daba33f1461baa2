//! Takes the walk of a copied stack through a runtime's generated code, by the steps that the kernel uses.

use std::cell::Cell;

use caliper_common::runtime::{
    Left, Reader, RuntimeFrame, Runtimes, WalkState, frame_flag, short_address,
};
use caliper_common::walk::{Cursor, Memory};
use caliper_unwind::copied::{AddressSpace, Guide, StackCopy};

use crate::event::RuntimeStack;
use crate::stack::sampled::SampledProcess;

pub struct RuntimeGuide<'a> {
    pub runtimes: &'a Runtimes,
    pub walk: &'a mut WalkState,
    pub process: &'a SampledProcess<'a>,
    /// What the kernel has found, which gets the rest.
    pub found: &'a mut RuntimeStack,
    /// The kernel's frames from where the copy starts. They are the better ones, as they were not late.
    pub earlier: Vec<RuntimeFrame>,
}

struct View<'a> {
    stack: &'a StackCopy,
    process: &'a SampledProcess<'a>,
    saved_words: &'a [(u64, u64)],
    used_saved: Cell<bool>,
}

impl Memory for View<'_> {
    fn stack_word(&self, address: u64) -> Option<u64> {
        self.stack.word(address)
    }

    fn code_word(&self, address: u64) -> Option<u64> {
        self.process.code_word(address)
    }
}

impl Reader for View<'_> {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        self.process.read(bytes, address)
    }

    fn saved_word(&self, address: u64) -> Option<u64> {
        let saved = self.saved_words.iter().find(|saved| saved.0 == address)?;
        self.used_saved.set(true);
        Some(saved.1)
    }

    fn reads_ahead(&self) -> bool {
        false
    }
}

impl Guide for RuntimeGuide<'_> {
    fn leave(&mut self, depth: usize, cursor: &mut Cursor, stack: &StackCopy) -> Left {
        self.found.stack_pointers.resize(depth, 0);
        self.found.stack_pointers.push(short_address(cursor.sp));
        let (runtimes, address) = (self.runtimes, cursor.code_address());
        let is_owned = runtimes.owns_anonymous != 0 && self.process.is_generated(address);
        if !is_owned && !runtimes.is_in_ranges(address) {
            return Left::Declined;
        }
        let view = View {
            stack,
            process: self.process,
            saved_words: &self.found.saved_words,
            used_saved: Cell::new(false),
        };
        let left = runtimes.leave_generated(self.walk, cursor, &view);
        let lateness = if view.used_saved.get() {
            0
        } else {
            frame_flag::LATE
        };
        let late =
            (left != Left::Declined && self.walk.frame.walker != 0).then_some(RuntimeFrame {
                depth: depth as u16,
                flags: self.walk.frame.flags | lateness,
                ..self.walk.frame
            });
        let earlier = (self
            .earlier
            .binary_search_by_key(&depth, |frame| frame.depth.into()))
        .ok();
        let earlier = earlier.filter(|_| left != Left::Declined);
        self.found
            .generated
            .extend(earlier.map(|at| self.earlier[at]).or(late));
        left
    }
}
