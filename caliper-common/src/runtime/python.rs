//! CPython. A frame's `object` is its code object, and its `position` the offset of its instruction in
//! bytes. The `context` of an entry is an address in the native frame of its dispatch loop, or 0.

use bytemuck::{Pod, Zeroable};

use super::frame::{NO_POSITION, RuntimeFrame, digest, frame_flag, mix, walker};
use super::reading::{Reach, Reader, Window};
use super::state::{Found, WalkState};
use crate::arch::PAGE_SIZE;

/// From 3.12 on, the owner of the frame that the dispatch loop keeps on the machine stack.
const OWNED_BY_LOOP: u8 = 3;

mod phase {
    pub const START: u64 = 0;
    /// `next` is the thread state that was found last time.
    pub const RECALLED: u64 = 1;
    /// `next` is a thread state of the interpreter `outer`.
    pub const SEARCH: u64 = 2;
    /// `next` is a frame, and `outer` the `CFrame` of 3.10 and 3.11 that goes with it.
    pub const FRAMES: u64 = 3;
}

/// Each but the first two is the offset of a field, or 0 in a version that lacks it.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The address of the pointer to the newest interpreter.
    pub interpreters: u64,
    pub minor: u32,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    pub thread_next: u32,
    pub thread_id: u32,
    /// In the thread state, or else in its `CFrame`.
    pub current_frame: u32,
    pub thread_c_frame: u32,
    pub c_frame_previous: u32,
    pub frame_bytes: u32,
    pub frame_code: u32,
    pub frame_previous: u32,
    pub frame_position: u32,
    /// In 3.11 it is `is_entry`.
    pub frame_owner: u32,
    /// Which thread's copy of the bytecode a free-threaded frame runs.
    pub frame_copy: u32,
    pub code_bytes: u32,
    pub code_first_line: u32,
    pub code_name: u32,
    pub code_qualified_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub code_version: u32,
    pub code_bytecode: u32,
    pub code_copies: u32,
    pub string_hash: u32,
}

impl Layout {
    /// Of the code object that the window is at. Before code had versions, one that took the place of
    /// another could have all the same pointers, so the hash of its name is read too.
    #[inline(always)]
    pub fn key(&self, code: &Window, others: &mut Window, reader: &impl Reader) -> u64 {
        let name = code.word(self.code_name);
        let version = if self.code_version == 0 {
            let hash = name.wrapping_add(self.string_hash.into());
            u64::from(others.load(reader, hash, 8, Reach::Along)) * others.word(0)
        } else {
            code.int(self.code_version).into()
        };
        let [qualified, file, lines] = [self.code_qualified_name, self.code_file, self.code_lines];
        let first_line = code.int(self.code_first_line).into();
        digest([
            version,
            first_line,
            code.word(qualified),
            code.word(file),
            code.word(lines),
        ]) | 1
    }

    /// A thread's state is found by its `pthread_t`, which is its thread pointer or lies just below
    /// that. CPython's own variable for it is empty while the thread has released the GIL.
    #[inline(always)]
    pub fn find_thread(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        let at = |base: u64, offset: u32| reader.word_or_zero(base.wrapping_add(offset.into()));
        if walk.phase == phase::START {
            walk.outer = reader.word_or_zero(self.interpreters);
            walk.extra = walk.outer;
            walk.next = (walk.memo).get(walk.memo_key(walk.outer, walk.thread_pointer));
            walk.phase = phase::RECALLED;
        }
        let (thread, bytes) = (walk.next, u64::from(self.thread_id) + 8);
        let is_read = thread != 0 && walk.others.load(reader, thread, bytes, Reach::Object);
        let id = walk.others.word(self.thread_id);
        if is_read && walk.thread_pointer.wrapping_sub(id) < PAGE_SIZE {
            let c_frame = walk.others.word(self.thread_c_frame);
            let frame = if matches!(self.minor, 11 | 12) {
                at(c_frame, self.current_frame)
            } else {
                walk.others.word(self.current_frame)
            };
            if frame != 0 {
                // One of an older interpreter may get another on top of it.
                if walk.outer == walk.extra {
                    (walk.memo).set(walk.memo_key(walk.outer, walk.thread_pointer), thread);
                }
                walk.next = frame;
                walk.outer = c_frame;
                walk.phase = phase::FRAMES;
                return Found::Nothing;
            }
        }
        if walk.phase == phase::SEARCH {
            if is_read {
                walk.next = walk.others.word(self.thread_next);
                return Found::Nothing;
            }
            walk.outer = at(walk.outer, self.interpreter_next);
        }
        if walk.outer == 0 {
            return Found::End;
        }
        walk.next = at(walk.outer, self.interpreter_threads);
        walk.phase = phase::SEARCH;
        Found::Nothing
    }

    #[inline(always)]
    pub fn has_thread(walk: &WalkState) -> bool {
        walk.phase == phase::FRAMES
    }

    #[inline(always)]
    pub fn next_frame(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        let address = walk.next;
        if address == 0 {
            return Found::End;
        }
        let reach = if self.minor < 11 {
            Reach::Along
        } else {
            Reach::Down
        };
        if !(walk.frames).load(reader, address, self.frame_bytes.into(), reach) {
            return Found::Unreadable;
        }
        walk.next = walk.frames.word(self.frame_previous);
        walk.frame = RuntimeFrame {
            walker: walker::PYTHON,
            ..RuntimeFrame::default()
        };
        let owner = walk.frames.int(self.frame_owner) as u8;
        if self.minor >= 12 && owner >= OWNED_BY_LOOP {
            walk.frame.flags = frame_flag::ENTRY;
            walk.frame.context = address;
            return Found::Frame;
        }
        if self.minor < 11 || (self.minor == 11 && owner != 0) {
            walk.frame.flags = frame_flag::ENTRY;
            if self.c_frame_previous != 0 && walk.spare.load(reader, walk.outer, 24, Reach::Up) {
                walk.frame.context = walk.outer;
                walk.outer = walk.spare.word(self.c_frame_previous);
            }
        }
        self.describe(walk, reader);
        Found::Frame
    }

    #[inline(always)]
    fn describe(&self, walk: &mut WalkState, reader: &impl Reader) {
        // From 3.14 on the low bits are tags.
        let code = walk.frames.word(self.frame_code) & !7;
        walk.frame.object = code;
        if !(walk.functions).load(reader, code, self.code_bytes.into(), Reach::Along) {
            walk.frame.key = mix(0, code) | 1;
            return;
        }
        walk.frame.key = self.key(&walk.functions, &mut walk.others, reader);
        if self.minor < 11 {
            // It counts bytes in 3.9, and instructions in 3.10.
            walk.frame.position =
                walk.frames.int(self.frame_position) << u32::from(self.minor == 10);
            return;
        }
        let mut bytecode = code.wrapping_add(self.code_bytecode.into());
        let copy = u64::from(walk.frames.int(self.frame_copy));
        if self.frame_copy != 0 && copy != 0 {
            let copies = walk.functions.word(self.code_copies);
            bytecode = reader.word_or_zero(copies.wrapping_add(8 + 8 * copy));
        }
        let offset = walk.frames.word(self.frame_position).wrapping_sub(bytecode);
        walk.frame.position = offset.min(NO_POSITION.into()) as u32;
    }
}
