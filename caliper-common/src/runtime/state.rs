//! What a runtime's walk keeps from one frame to the next.

use bytemuck::{Pod, Zeroable};

use super::frame::{RuntimeFrame, digest};
use super::reading::{Memo, Window};
use crate::arch::RuntimeRegisters;

/// What one step of an interpreter's walk has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Found {
    /// It is in [`WalkState::frame`].
    Frame,
    Nothing,
    End,
    Unreadable,
}

/// What came of a step over a frame of generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Left {
    /// The cursor is at the caller.
    Caller,
    /// The code is not the runtime's after all, and nothing has changed.
    Declined,
    Lost,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WalkState {
    /// What the last step found. Its `walker` is 0 if a step over generated code found none.
    pub frame: RuntimeFrame,
    pub registers: RuntimeRegisters,
    pub thread_pointer: u64,
    pub time_ns: u64,
    /// A digest that stands for the process image.
    pub process: u64,
    /// How many functions the interpreter's walk has found.
    pub depth: u64,
    /// 0 before an interpreter's first step. The rest of these are each walk's own.
    pub phase: u64,
    pub next: u64,
    pub outer: u64,
    pub extra: u64,
    /// For the interpreter's frames, for the functions that they run, and two for all else.
    pub frames: Window,
    pub functions: Window,
    pub spare: Window,
    pub others: Window,
    pub memo: Memo,
}

impl WalkState {
    /// Call it before each stack.
    #[inline(always)]
    pub fn begin(&mut self, process: u64, time_ns: u64, thread_pointer: u64) {
        self.process = process;
        self.time_ns = time_ns;
        self.thread_pointer = thread_pointer;
        self.depth = 0;
        self.phase = 0;
        self.frames.forget();
        self.functions.forget();
        self.spare.forget();
        self.others.forget();
    }

    /// A key for [`Self::memo`] that no other process has.
    #[inline(always)]
    pub fn memo_key(&self, first: u64, second: u64) -> u64 {
        digest([self.process, first, second])
    }
}
