//! The walks of language runtimes, a file for each. An interpreter's frames are a walk of their own.
//! Generated code is on the machine stack, and is a step of the native walk.

mod description;
pub mod fixed_frame;
mod frame;
pub mod hotspot;
pub mod php;
pub mod python;
mod reading;
pub mod ruby;
mod state;
pub mod v8;

pub use description::Runtimes;
pub use frame::*;
pub use reading::{Reach, Reader, Window};
pub use state::{Found, Left, WalkState};

use crate::arch::WALKS_EVERY_RUNTIME;
use crate::walk::{Cursor, MAX_FRAMES, Memory};

/// The most steps of an interpreter's walk: the search among its threads, and several for each frame.
pub const MAX_STEPS: u32 = 8 * MAX_FRAMES as u32;

/// The commonest steps are inlined, as a call costs about as much. The others are functions of their own,
/// since the stack is small in the kernel.
impl Runtimes {
    #[inline(always)]
    pub fn step_interpreter(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        match self.interpreter {
            walker::PYTHON if python::Layout::has_thread(walk) => {
                self.python.next_frame(walk, reader)
            }
            walker::PYTHON => python_thread(self, walk, reader),
            _ if !WALKS_EVERY_RUNTIME => Found::End,
            walker::PHP => self.php.next_frame(walk, reader),
            walker::RUBY if ruby::Layout::has_thread(walk) => self.ruby.next_frame(walk, reader),
            walker::RUBY => ruby_thread(self, walk, reader),
            _ => Found::End,
        }
    }

    /// For code that is in the `ranges`, or that has no file if the generator owns that.
    #[inline(always)]
    pub fn leave_generated<M: Memory + Reader>(
        &self,
        walk: &mut WalkState,
        cursor: &mut Cursor,
        memory: &M,
    ) -> Left {
        walk.frame.walker = 0;
        match self.generator {
            walker::HOTSPOT if self.hotspot.is_interpreter(cursor.pc) => {
                self.hotspot.leave_interpreter(walk, cursor, memory)
            }
            walker::HOTSPOT if java_block(self, walk, cursor.pc, memory) => {
                match java_frame(self, walk, cursor, memory) {
                    0 => java_stub(self, cursor, memory),
                    size => java_caller(self, walk, cursor, memory, size),
                }
            }
            walker::HOTSPOT => Left::Lost,
            walker::V8 => self.v8.leave(
                walk,
                cursor,
                memory,
                self.is_in_ranges(cursor.code_address()),
            ),
            walker::FIXED_FRAME => fixed(self, cursor, memory),
            _ => Left::Declined,
        }
    }
}

#[inline(never)]
fn python_thread(of: &Runtimes, walk: &mut WalkState, reader: &impl Reader) -> Found {
    of.python.find_thread(walk, reader)
}

#[inline(never)]
fn ruby_thread(of: &Runtimes, walk: &mut WalkState, reader: &impl Reader) -> Found {
    of.ruby.find_thread(walk, reader)
}

#[inline(never)]
fn java_block(of: &Runtimes, walk: &mut WalkState, pc: u64, reader: &impl Reader) -> bool {
    of.hotspot.find_block(walk, pc, reader)
}

#[inline(never)]
fn java_frame(of: &Runtimes, walk: &mut WalkState, cursor: &Cursor, stack: &impl Memory) -> u64 {
    of.hotspot.describe(walk, cursor, stack)
}

#[inline(never)]
fn java_stub(of: &Runtimes, cursor: &mut Cursor, stack: &impl Memory) -> Left {
    of.hotspot.leave_stub(cursor, stack)
}

#[inline(never)]
fn java_caller(
    of: &Runtimes,
    walk: &WalkState,
    cursor: &mut Cursor,
    stack: &impl Memory,
    size: u64,
) -> Left {
    of.hotspot.leave_sized(walk, cursor, stack, size)
}

#[inline(never)]
fn fixed(of: &Runtimes, cursor: &mut Cursor, stack: &impl Memory) -> Left {
    of.fixed_frame.leave(cursor, stack)
}
