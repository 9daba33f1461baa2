//! CRuby. A frame's `object` is its instruction sequence, its `context` the entry of the method that
//! holds it or 0, and its `position` the index of its next instruction. The `object` of a C function
//! is its method entry.

use bytemuck::{Pod, Zeroable};

use super::frame::{NO_POSITION, RuntimeFrame, frame_flag, mix, walker};
use super::reading::{Reach, Reader, Window};
use super::state::{Found, WalkState};

/// Offsets that every version has in common.
pub mod offset {
    pub const FRAME_PC: u32 = 0;
    pub const FRAME_SEQUENCE: u32 = 16;
    pub const FRAME_ENVIRONMENT: u32 = 32;
    pub const SEQUENCE_BODY: u64 = 16;
    pub const BODY_SIZE: u32 = 4;
    pub const BODY_INSTRUCTIONS: u32 = 8;
    pub const BODY_PATH: u32 = 64;
    pub const BODY_BASE_LABEL: u32 = 72;
    pub const BODY_LABEL: u32 = 80;
    pub const BODY_FIRST_LINE: u32 = 88;
    pub const BODY_BYTES: u64 = 96;
    pub const METHOD_DEFINITION: u32 = 16;
    pub const METHOD_CALLED_ID: u32 = 24;
    pub const METHOD_OWNER: u32 = 32;
    pub const METHOD_BYTES: u64 = 40;
}

/// The bits of an object's first word that tell the kinds of internal objects apart.
pub mod internal {
    pub const MASK: u64 = 0xf01f;
    /// It holds `$~`, and takes the method entry's place in an environment.
    pub const SPECIAL_VARIABLES: u64 = 0x201a;
    pub const METHOD: u64 = 0x601a;
    pub const SEQUENCE: u64 = 0x701a;
}

/// The last word of an environment.
mod flags {
    pub const KIND: u64 = 0x7fff_0001;
    pub const C_FUNCTION: u64 = 0x5555_0001;
    pub const DUMMY: u64 = 0x7999_0001;
    /// It is not that of a block.
    pub const LOCAL: u64 = 0x2;
    pub const FINISH: u64 = 0x20;
    pub const C_FRAME: u64 = 0x80;
}

/// How deeply blocks may nest and still have their method's class.
const MAX_NESTING: u32 = 8;

/// A key leaves these free, so that the memo has room for a position beside it.
const POSITION_BITS: u64 = 0xff_fffe;
/// A caller that is at the same instruction of the same sequence is not read again for up to 8 ms. For
/// another function to be there, the collector would have had to free this one meanwhile.
const EPOCH_SHIFT: u32 = 23;

mod phase {
    pub const START: u64 = 0;
    /// `next` is a thread-local word, and `outer` the end of those.
    pub const SEARCH: u64 = 1;
    /// `next` is a control frame, and `outer` the end of those.
    pub const FRAMES: u64 = 2;
    /// The same, and `extra` is an environment on the way to that of the frame's method. Each hop
    /// adds one.
    pub const METHOD: u64 = 3;
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// Where the loader puts the file's module number, or else the distance of its thread-local
    /// variables from the thread pointer. 0 in a program, whose number is 1.
    pub tls_slot: u64,
    /// The size of an entry in a thread's vector of modules. 0 if the slot has a distance.
    pub vector_entry_bytes: u32,
    /// The part of those variables that has `ruby_current_ec`: all of them, in a stripped file.
    pub tls_offset: u32,
    pub tls_bytes: u32,
    pub frame_bytes: u32,
}

impl Layout {
    /// Of the body that the window is at.
    #[inline(always)]
    pub fn key(body: &Window, sequence: u64, method: u64) -> u64 {
        let key = mix(mix(sequence, body.word(offset::BODY_INSTRUCTIONS)), method);
        let key = mix(mix(key, body.word(0)), body.word(offset::BODY_LABEL));
        let key = mix(key, body.int(offset::BODY_FIRST_LINE).into());
        mix(key, body.word(offset::BODY_PATH)) & !POSITION_BITS | 1
    }

    /// Of the C function whose method entry the window is at.
    #[inline(always)]
    pub fn builtin_key(method: &Window) -> u64 {
        let key = mix(0, method.word(offset::METHOD_DEFINITION));
        let key = mix(key, method.word(offset::METHOD_CALLED_ID));
        mix(key, method.word(offset::METHOD_OWNER)) | 1
    }

    #[inline(always)]
    pub fn has_thread(walk: &WalkState) -> bool {
        walk.phase >= phase::FRAMES
    }

    /// An execution context begins with its stack, that stack's size, and its innermost frame.
    #[inline(always)]
    pub fn find_thread(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        if walk.phase == phase::START {
            let slot = match self.tls_slot {
                0 => 1,
                address => reader.word_or_zero(address),
            };
            let variables = if self.vector_entry_bytes == 0 {
                walk.thread_pointer.wrapping_add(slot)
            } else {
                let vector = reader.word_or_zero(walk.thread_pointer.wrapping_add(8));
                let entry = slot.wrapping_mul(self.vector_entry_bytes.into());
                reader.word_or_zero(vector.wrapping_add(entry))
            };
            walk.next = variables.wrapping_add_signed(self.tls_offset.cast_signed().into());
            walk.outer = walk.next.wrapping_add(self.tls_bytes.into());
            walk.phase = phase::SEARCH;
        }
        if walk.next >= walk.outer || !walk.frames.load(reader, walk.next, 8, Reach::Along) {
            return Found::End;
        }
        walk.next += 8;
        let context = walk.frames.word(0);
        if context != 0 && walk.others.load(reader, context, 24, Reach::Object) {
            let (stack, words) = (walk.others.word(0), walk.others.word(8));
            let (frame, end) = (walk.others.word(16), stack.wrapping_add(words << 3));
            let (used, size) = (end.wrapping_sub(frame), u64::from(self.frame_bytes));
            if words < 1 << 28 && used < words << 3 && used.checked_rem(size) == Some(0) {
                walk.next = frame;
                walk.outer = end;
                walk.phase = phase::FRAMES;
            }
        }
        Found::Nothing
    }

    #[inline(always)]
    pub fn next_frame(&self, walk: &mut WalkState, reader: &impl Reader) -> Found {
        let is_new = walk.phase == phase::FRAMES;
        if is_new {
            if walk.next >= walk.outer {
                return Found::End;
            }
            if !walk.frames.load(reader, walk.next, 40, Reach::Up) {
                return Found::Unreadable;
            }
            walk.next = walk.next.wrapping_add(self.frame_bytes.into());
            walk.extra = walk.frames.word(offset::FRAME_ENVIRONMENT);
        }
        // An environment ends in its method entry, the enclosing environment, and its flags.
        if !(walk.others).load(reader, walk.extra.wrapping_sub(16), 24, Reach::Down) {
            return Found::Unreadable;
        }
        let (method, flags) = (walk.others.word(0), walk.others.word(16));
        if is_new {
            walk.frame = RuntimeFrame {
                object: walk.frames.word(offset::FRAME_SEQUENCE),
                position: NO_POSITION,
                walker: walker::RUBY,
                flags: u8::from(flags & flags::FINISH != 0) * frame_flag::ENTRY,
                ..RuntimeFrame::default()
            };
            if flags & flags::KIND == flags::C_FUNCTION {
                return Self::builtin(walk, reader, method);
            }
            if flags & flags::C_FRAME != 0 || flags & flags::KIND == flags::DUMMY {
                return Found::Nothing;
            }
        }
        let is_local = flags & flags::LOCAL != 0;
        if !is_local && walk.phase < phase::METHOD + u64::from(MAX_NESTING) {
            walk.extra = walk.others.word(8) & !3;
            walk.phase += 1;
            return Found::Nothing;
        }
        walk.phase = phase::FRAMES;
        let method = u64::from(is_local) * method;
        let place = mix(
            walk.frames.word(offset::FRAME_PC),
            walk.time_ns >> EPOCH_SHIFT,
        );
        let key = walk.memo_key(mix(walk.frame.object, method), place);
        let known = walk.memo.get(key);
        if known != 0 && walk.depth != 0 {
            walk.frame.context = method;
            walk.frame.key = known & !POSITION_BITS;
            walk.frame.position = (known & POSITION_BITS) as u32 / 2;
            return Found::Frame;
        }
        walk.frame.context = Self::method_entry(reader, method);
        let found = Self::describe(walk, reader);
        let position = u64::from(walk.frame.position) * 2;
        if found == Found::Frame && walk.frame.context == method && position <= POSITION_BITS {
            walk.memo.set(key, walk.frame.key | position);
        }
        found
    }

    #[inline(always)]
    fn builtin(walk: &mut WalkState, reader: &impl Reader, method: u64) -> Found {
        if !(walk.functions).load(reader, method, offset::METHOD_BYTES, Reach::Object) {
            return Found::Unreadable;
        }
        walk.frame.object = method;
        walk.frame.key = Self::builtin_key(&walk.functions);
        walk.frame.flags = frame_flag::BUILTIN;
        Found::Frame
    }

    #[inline(always)]
    fn method_entry(reader: &impl Reader, found: u64) -> u64 {
        match reader.word_or_zero(found) & internal::MASK {
            internal::METHOD => found,
            internal::SPECIAL_VARIABLES => reader.word_or_zero(found.wrapping_add(8)),
            _ => 0,
        }
    }

    #[inline(always)]
    fn describe(walk: &mut WalkState, reader: &impl Reader) -> Found {
        let (sequence, window) = (walk.frame.object, &mut walk.functions);
        let body = reader.word_or_zero(sequence.wrapping_add(offset::SEQUENCE_BODY));
        if !window.load(reader, body, offset::BODY_BYTES, Reach::Object) {
            return Found::Unreadable;
        }
        let pc = walk.frames.word(offset::FRAME_PC);
        let index = pc.wrapping_sub(window.word(offset::BODY_INSTRUCTIONS)) / 8;
        if index <= window.int(offset::BODY_SIZE).into() {
            walk.frame.position = index as u32;
        }
        walk.frame.key = Self::key(window, sequence, walk.frame.context);
        Found::Frame
    }
}
