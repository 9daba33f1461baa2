//! PHP. A frame's `object` is its `zend_function`, and its `position` the line.

use bytemuck::{Pod, Zeroable};

use super::frame::{NO_POSITION, RuntimeFrame, digest, frame_flag, mix, walker};
use super::reading::{Reach, Reader, Window};
use super::state::{Found, WalkState};

/// Offsets that every version has in common.
pub mod offset {
    pub const FRAME_INSTRUCTION: u32 = 0;
    pub const FRAME_FUNCTION: u32 = 24;
    pub const FRAME_CALL_INFO: u32 = 40;
    pub const FRAME_PREVIOUS: u32 = 48;
    pub const FUNCTION_NAME: u32 = 8;
    pub const FUNCTION_CLASS: u32 = 16;
    pub const INSTRUCTION_LINE: u64 = 24;
    pub const STRING_HASH: u64 = 8;
}

const INSTRUCTION_BYTES: u64 = 32;
const INTERNAL_FUNCTION: u8 = 1;
/// In the call info of the first frame that `execute_ex` runs.
const CALL_TOP: u32 = 1 << 17;

mod phase {
    pub const START: u64 = 0;
    /// `next` is a frame. `outer` is the file name that was read last, and `extra` its hash.
    pub const FRAMES: u64 = 1;
}

/// The offsets are in the function of a script.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The address of the pointer to the innermost frame.
    pub current_frame: u64,
    pub instructions: u32,
    pub instruction_count: u32,
    pub file: u32,
    /// The first line, and right after it the last.
    pub lines: u32,
}

impl Layout {
    /// Moves the window to a function. Gives false if it cannot be read.
    #[inline(always)]
    pub fn load(&self, window: &mut Window, reader: &impl Reader, function: u64) -> bool {
        // An internal function is the shorter.
        window.load(reader, function, u64::from(self.lines) + 8, Reach::Along)
            || (window.load(reader, function, 24, Reach::Object) && Self::is_internal(window))
    }

    #[inline(always)]
    pub fn is_internal(function: &Window) -> bool {
        function.int(0) as u8 == INTERNAL_FUNCTION
    }

    /// Of the function that the window is at. Without opcache, each request puts its own functions and
    /// strings at the addresses of the last one's, so the key rests on the hashes of the strings.
    #[inline(always)]
    pub fn key(&self, function: &Window, mut hash_of: impl FnMut(u64, bool) -> u64) -> u64 {
        let (name, class) = (
            function.word(offset::FUNCTION_NAME),
            function.word(offset::FUNCTION_CLASS),
        );
        if Self::is_internal(function) {
            return mix(mix(0, name), class) | 1;
        }
        let name = if name == 0 { 0 } else { hash_of(name, false) };
        let (file, count) = (
            hash_of(function.word(self.file), true),
            function.int(self.instruction_count),
        );
        digest([name, class, file, count.into(), function.word(self.lines)]) | 1
    }

    #[inline(always)]
    pub fn next_frame(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        let is_innermost = walk.phase == phase::START;
        if is_innermost {
            walk.next = reader.word_or_zero(self.current_frame);
            walk.outer = 0;
            walk.phase = phase::FRAMES;
        }
        if walk.next == 0 {
            return Found::End;
        }
        let bytes = u64::from(offset::FRAME_PREVIOUS) + 8;
        if !walk.frames.load(reader, walk.next, bytes, Reach::Down) {
            return Found::Unreadable;
        }
        walk.next = walk.frames.word(offset::FRAME_PREVIOUS);
        let function = walk.frames.word(offset::FRAME_FUNCTION);
        if function == 0 {
            return Found::Nothing;
        }
        if !self.load(&mut walk.functions, reader, function) {
            return Found::Unreadable;
        }
        let (others, last_file, last_hash) = (&mut walk.others, &mut walk.outer, &mut walk.extra);
        let key = self.key(&walk.functions, |string, is_file| {
            if is_file && string == *last_file {
                return *last_hash;
            }
            let is_read = others.load(reader, string, 16, Reach::Along);
            let hash = u64::from(is_read) * others.word(offset::STRING_HASH as u32);
            if is_file {
                *last_file = string;
                *last_hash = hash;
            }
            hash
        });
        walk.frame = RuntimeFrame {
            object: function,
            key,
            position: NO_POSITION,
            walker: walker::PHP,
            ..RuntimeFrame::default()
        };
        if Self::is_internal(&walk.functions) {
            return Found::Frame;
        }
        if walk.frames.int(offset::FRAME_CALL_INFO) & CALL_TOP != 0 {
            walk.frame.flags = frame_flag::ENTRY;
        }
        self.find_line(walk, reader, is_innermost);
        Found::Frame
    }

    /// The dispatch loop keeps its instruction in a register, and stores it only before a call.
    #[inline(always)]
    fn find_line(&self, walk: &mut WalkState, reader: &impl Reader, is_innermost: bool) {
        let first = walk.functions.word(self.instructions);
        let bytes = u64::from(walk.functions.int(self.instruction_count)) * INSTRUCTION_BYTES;
        let mut offset = walk.registers.php_instruction.wrapping_sub(first);
        if !is_innermost || offset >= bytes {
            offset = (walk.frames.word(offset::FRAME_INSTRUCTION)).wrapping_sub(first);
        }
        if offset >= bytes || !offset.is_multiple_of(INSTRUCTION_BYTES) {
            return;
        }
        let key = walk.memo_key(walk.frame.key, first.wrapping_add(offset));
        let mut line = walk.memo.get(key);
        if line == 0 {
            line = reader.word_or_zero(first.wrapping_add(offset + offset::INSTRUCTION_LINE));
            walk.memo.set(key, line);
        }
        walk.frame.position = line as u32;
    }
}
