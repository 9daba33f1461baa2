//! V8 on x86-64, whose code keeps a frame pointer. A frame's `object` is its `SharedFunctionInfo`, or 0
//! while the frame is being set up. In an interpreted one, `context` is the bytecode and `position`
//! the offset from its start. In a compiled one, `context` is the program counter.

use bytemuck::{Pod, Zeroable};

use super::frame::{NO_POSITION, RuntimeFrame, digest, frame_flag, walker};
use super::reading::{Reach, Reader, Window};
use super::state::{Found, Left, WalkState};
use crate::arch;
use crate::rule::{Kind, Rule};
use crate::walk::{Cursor, Memory, Reached};

/// How far below the frame pointer the slots of a function's frame lie.
mod slot {
    /// Other frames have a small integer here.
    pub const CONTEXT: u64 = 8;
    pub const FUNCTION: u64 = 16;
    pub const BYTECODE: u64 = 32;
    pub const BYTECODE_OFFSET: u64 = 40;
}

/// The `object` of a frame whose function cannot be read.
const UNREADABLE: u64 = 1;
/// The rest of the word with a function's lengths changes as it is compiled.
const CONSTANT_LENGTHS: u64 = 0xffff_ffff_ffff;
/// The offset of a script's field.
pub const SCRIPT_ID: u32 = 64;
/// A stack of V8's is smaller than this.
const MAX_FRAME_BYTES: u64 = 16 << 20;

/// The offsets are those of fields.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub function_shared: u32,
    pub shared_data: u32,
    pub shared_script: u32,
    /// The word before it has the function's lengths, and the 32 bits after it its number in its script.
    pub shared_flags: u32,
}

#[inline(always)]
pub fn is_pointer(word: u64) -> bool {
    word & 7 == 1
}

impl Layout {
    /// Moves the first window to a `SharedFunctionInfo`, and gives a digest of what does not change in it.
    /// A new script can take the place of one that the collector has freed, but never its ID.
    #[inline(always)]
    pub fn identity(
        &self,
        [window, scripts]: [&mut Window; 2],
        reader: &impl Reader,
        shared: u64,
    ) -> u64 {
        if !window.load(
            reader,
            shared,
            u64::from(self.shared_flags) + 8,
            Reach::Along,
        ) {
            return 0;
        }
        let id = window
            .word(self.shared_script)
            .wrapping_add(SCRIPT_ID.into());
        let id = u64::from(scripts.load(reader, id, 8, Reach::Object)) * scripts.word(0);
        let lengths = window.word(self.shared_flags - 8) & CONSTANT_LENGTHS;
        digest([
            shared,
            id >> 32,
            lengths,
            window.int(self.shared_flags + 4).into(),
        ])
    }

    #[inline(always)]
    pub fn key(identity: u64, frame: &RuntimeFrame) -> u64 {
        let flags = frame.flags & !frame_flag::LATE;
        digest([
            identity,
            frame.context,
            u64::from(frame.position) << 8 | u64::from(flags),
        ]) | 1
    }

    /// `is_builtin` is true of the code in V8's own file, which includes the interpreter.
    #[inline(always)]
    pub fn leave(
        &self,
        walk: &mut WalkState,
        cursor: &mut Cursor,
        stack: &(impl Memory + Reader),
        is_builtin: bool,
    ) -> Left {
        let word = |address: u64| stack.stack_word(address).unwrap_or(0);
        let is_interrupted = cursor.reached == Reached::INTERRUPTED;
        walk.frame = RuntimeFrame {
            context: if is_builtin { 0 } else { cursor.pc },
            position: NO_POSITION,
            flags: u8::from(is_interrupted) * frame_flag::INTERRUPTED,
            ..RuntimeFrame::default()
        };
        if is_interrupted && let pushed @ 1.. = Self::pushed_words(cursor, stack, is_builtin) {
            if !is_builtin {
                walk.frame.walker = walker::V8;
                walk.frame.key = Self::key(0, &walk.frame);
            }
            cursor.sp = cursor.sp.wrapping_add(pushed * 8);
            cursor.pc = word(cursor.sp.wrapping_sub(8));
            cursor.reached = Reached::RETURN;
            return Left::Caller;
        }
        let (fp, size) = (cursor.fp, cursor.fp.wrapping_sub(cursor.sp));
        if size > MAX_FRAME_BYTES || fp & 7 != 0 {
            return Left::Declined;
        }
        if size >= slot::FUNCTION && is_pointer(word(fp.wrapping_sub(slot::CONTEXT))) {
            self.describe(walk, stack, |slot| word(fp.wrapping_sub(slot)), size);
        } else if !is_builtin && size < slot::FUNCTION {
            walk.frame.walker = walker::V8;
            walk.frame.key = Self::key(0, &walk.frame);
        }
        cursor.fp = word(fp);
        cursor.pc = word(fp.wrapping_add(8));
        cursor.sp = fp.wrapping_add(16);
        cursor.reached = Reached::RETURN;
        if cursor.pc == 0 {
            Left::Lost
        } else {
            Left::Caller
        }
    }

    #[inline(always)]
    fn shared_field(&self, function: u64) -> u64 {
        (function & !7).wrapping_add(self.function_shared.into())
    }

    /// For a stack that is sent as a copy: by the time that it is walked, the collector may have moved its
    /// closures. This saves what the one in the frame at `walk.next` points to, and goes on to the caller.
    /// Node's own code keeps a frame pointer too.
    #[inline(always)]
    pub fn save_function(&self, walk: &mut WalkState, stack: &(impl Memory + Reader)) -> Found {
        let word = |address: u64| stack.stack_word(address).unwrap_or(0);
        let (fp, function) = (walk.next, word(walk.next.wrapping_sub(slot::FUNCTION)));
        walk.next = word(fp);
        if walk.next <= fp {
            return Found::End;
        }
        if !is_pointer(function) {
            return Found::Nothing;
        }
        walk.frame = RuntimeFrame {
            object: self.shared_field(function),
            context: stack.word_or_zero(self.shared_field(function)),
            walker: walker::SAVED_WORD,
            ..RuntimeFrame::default()
        };
        Found::Frame
    }

    /// How many words a function without a frame has on the stack, with its return address. 0 if it
    /// has a frame. Many builtins never make one, and the handlers of bytecodes are among them.
    #[inline(always)]
    fn pushed_words(cursor: &Cursor, stack: &impl Memory, is_builtin: bool) -> u64 {
        let rule = arch::rule_from_code(stack.code_word(cursor.pc).unwrap_or(0), true);
        if rule.kind() == Kind::Sp && rule.offset() <= 2 && rule != Rule::on_sp(2, 0) {
            return rule.offset();
        }
        if !is_builtin {
            return 0;
        }
        let top = stack.stack_word(cursor.sp).unwrap_or(0);
        let is_return = arch::ends_in_call(stack.code_word(top.wrapping_sub(8)).unwrap_or(0));
        is_return.into()
    }

    #[inline(always)]
    fn describe(
        &self,
        walk: &mut WalkState,
        reader: &impl Reader,
        slot: impl Fn(u64) -> u64,
        size: u64,
    ) {
        let (function, bytes) = (slot(slot::FUNCTION), u64::from(self.function_shared) + 8);
        if !is_pointer(function) {
            return;
        }
        walk.frame.object = match reader.saved_word(self.shared_field(function)) {
            Some(shared) => shared,
            None if walk.others.load(reader, function, bytes, Reach::Along) => {
                walk.others.word(self.function_shared)
            }
            None => UNREADABLE,
        };
        let identity = self.identity(
            [&mut walk.functions, &mut walk.spare],
            reader,
            walk.frame.object,
        );
        // The data of a builtin function is its number.
        if walk.frame.context == 0
            && size >= slot::BYTECODE_OFFSET
            && is_pointer(walk.functions.word(self.shared_data))
        {
            let (bytecode, offset) = (slot(slot::BYTECODE), slot(slot::BYTECODE_OFFSET));
            if is_pointer(bytecode) && offset as u32 == 0 {
                walk.frame.context = bytecode;
                walk.frame.position = (offset >> 32) as u32;
                walk.frame.flags = frame_flag::INTERPRETED;
            }
        }
        walk.frame.walker = walker::V8;
        walk.frame.key = Self::key(identity, &walk.frame);
    }
}
