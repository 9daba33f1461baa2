//! HotSpot on x86-64. In an interpreted frame, `object` is the `Method`, or 0 while the frame is being
//! made, and `context` the address of its bytecode.
//! In any other, `object` is the blob of code, `position` the distance from its code's start
//! to the program counter, and `context` the number of the compilation, or 0 for a stub.

use bytemuck::{Pod, Zeroable};

use super::frame::{RuntimeFrame, frame_flag, mix, walker};
use super::reading::{Reach, Reader, Window};
use super::state::{Left, WalkState};
use crate::walk::{Cursor, Memory, Reached};

pub const MAX_HEAPS: usize = 4;
/// A segment's entry in the map of a heap says how far back to look for the start of its block.
const MAX_HOPS: u32 = 40;
const FREE_SEGMENT: u8 = 0xff;
/// How many words code may have pushed beyond the size of its frame.
const MAX_PUSHED: u64 = 6;
const MAX_FRAME_BYTES: u64 = 1 << 20;
/// A frame pointer further up than this is not that of a stub that runs.
const MAX_STUB_FRAME_BYTES: u64 = 512;
/// A method has made its frame within this much of its entry.
const PROLOGUE_BYTES: u64 = 24;
/// How far below the frame pointer an interpreted frame has its caller's stack pointer and its method.
const CALLER_SP_SLOT: u64 = 8;
const METHOD_SLOT: u64 = 24;
/// The bytecode of a method is shorter than this.
const MAX_BYTECODE_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Heap {
    pub start: u64,
    pub bytes: u64,
    pub segment_map: u64,
}

/// The offsets of a blob's fields count from the start of its block.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub heaps: [Heap; MAX_HEAPS],
    pub heaps_start: u64,
    pub heaps_bytes: u64,
    pub interpreter_start: u64,
    pub interpreter_bytes: u64,
    pub major: u32,
    pub segment_shift: u32,
    /// How far below the frame pointer an interpreted frame has the address of its bytecode.
    pub bytecode_slot: u32,
    pub block_bytes: u32,
    pub block_used: u32,
    /// The size of the header of a compiled method, by which it is told from other blobs.
    pub method_bytes: u32,
    pub size: u32,
    pub header_size: u32,
    pub frame_size: u32,
    /// Addresses from 11 to 21, and else distances from the blob.
    pub code: u32,
    pub deoptimize: u32,
    pub deoptimize_handle: u32,
    /// An address up to 21, and then a distance from the code.
    pub verified_entry: u32,
    pub original_pc: u32,
    pub compile_id: u32,
    pub unused: u32,
}

/// Where a frame's return address is.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// At the stack pointer.
    Entered,
    /// Right above the caller's frame pointer, which is at the stack pointer.
    Pushed,
    /// At the top of the frame, but the frame pointer has yet to be saved.
    Reserved,
    Whole,
}

impl Layout {
    #[inline(always)]
    fn is_code(&self, address: u64) -> bool {
        address.wrapping_sub(self.heaps_start) < self.heaps_bytes
    }

    /// Moves the window to a block of a code heap.
    #[inline(always)]
    pub fn load(&self, window: &mut Window, reader: &impl Reader, block: u64) -> bool {
        let bytes = u64::from(self.block_bytes) + u64::from(self.method_bytes);
        window.load(reader, block, bytes, Reach::Object) && window.int(self.block_used) as u8 != 0
    }

    /// Of the blob that the window is at. 0 unless it is a compiled method.
    #[inline(always)]
    pub fn compile_id(&self, blob: &Window) -> u64 {
        let is_method = u32::from(blob.int(self.header_size) as u16) == self.method_bytes;
        u64::from(is_method) * (1 << 32 | u64::from(blob.int(self.compile_id)))
    }

    #[inline(always)]
    pub fn code_start(&self, window: &Window, blob: u64) -> u64 {
        self.address(window, blob, self.code)
    }

    #[inline(always)]
    fn address(&self, window: &Window, blob: u64, field: u32) -> u64 {
        if matches!(self.major, 9..=22) {
            window.word(field)
        } else {
            blob.wrapping_add(window.int(field).into())
        }
    }

    #[inline(always)]
    pub fn is_interpreter(&self, address: u64) -> bool {
        address.wrapping_sub(self.interpreter_start) < self.interpreter_bytes
    }

    #[inline(always)]
    pub fn leave_interpreter(
        &self,
        walk: &mut WalkState,
        cursor: &mut Cursor,
        stack: &impl Memory,
    ) -> Left {
        let word = |address: u64| stack.stack_word(address).unwrap_or(0);
        let is_interrupted = cursor.reached == Reached::INTERRUPTED;
        let (fp, size) = (cursor.fp, cursor.fp.wrapping_sub(cursor.sp));
        walk.frame = RuntimeFrame {
            key: 1,
            walker: walker::HOTSPOT,
            flags: frame_flag::INTERPRETED | frame_flag::UNVERSIONED,
            ..RuntimeFrame::default()
        };
        let mut bytecode = word(fp.wrapping_sub(self.bytecode_slot.into()));
        let method = word(fp.wrapping_sub(METHOD_SLOT));
        let mut caller_sp = word(fp.wrapping_sub(CALLER_SP_SLOT));
        let (mut caller_fp, mut pc) = (word(fp), word(fp.wrapping_add(8)));
        // One register has the caller's stack pointer while a method is entered, and then its bytecode.
        let register = walk.registers.java_bytecode;
        if size < CALLER_SP_SLOT {
            caller_sp = register;
        }
        if size > MAX_FRAME_BYTES
            || caller_sp.wrapping_sub(fp) > MAX_FRAME_BYTES
            || !self.is_code(pc)
        {
            pc = word(cursor.sp);
            if !self.is_code(pc) {
                pc = walk.registers.java_return;
            }
            if !is_interrupted
                || register.wrapping_sub(cursor.sp) > MAX_FRAME_BYTES
                || !self.is_code(pc)
            {
                return Left::Lost;
            }
            caller_sp = register;
            caller_fp = fp;
        } else if size >= self.bytecode_slot.into() {
            let distance = register.wrapping_sub(bytecode);
            if is_interrupted && distance.wrapping_add(MAX_BYTECODE_BYTES) < 2 * MAX_BYTECODE_BYTES
            {
                bytecode = register;
            }
            walk.frame.object = method;
            walk.frame.context = bytecode;
            walk.frame.key = mix(mix(0, method), bytecode) | 1;
        }
        arrive(cursor, pc, caller_sp, caller_fp)
    }

    /// Moves `walk.functions` to the block that has the cursor's code, and puts its address in
    /// `walk.next`. One that is remembered is checked, and forgotten after a quarter of a second.
    #[inline(always)]
    pub fn find_block(&self, walk: &mut WalkState, pc: u64, reader: &impl Reader) -> bool {
        let key = walk.memo_key(pc >> (self.segment_shift % 16), walk.time_ns >> 28);
        let holds = |walk: &mut WalkState| {
            let end =
                |window: &Window| u64::from(window.int(self.size)) + u64::from(self.block_bytes);
            self.load(&mut walk.functions, reader, walk.next)
                && pc.wrapping_sub(walk.next) < end(&walk.functions)
        };
        walk.next = walk.memo.get(key);
        if walk.next != 0 && holds(walk) {
            return true;
        }
        walk.next = self.search(pc, reader);
        walk.memo.set(key, walk.next);
        holds(walk)
    }

    #[inline(always)]
    fn search(&self, pc: u64, reader: &impl Reader) -> u64 {
        let (mut start, mut map) = (0, 0);
        for heap in &self.heaps {
            // Branches here would have the verifier follow the hops below once for each.
            let offset = pc.wrapping_sub(heap.start);
            let within = (!offset & offset.wrapping_sub(heap.bytes)).cast_signed() >> 63;
            let within = core::hint::black_box(within).cast_unsigned();
            start |= heap.start & within;
            map |= heap.segment_map & within;
        }
        let shift = self.segment_shift % 16;
        let mut segment = pc.wrapping_sub(start) >> shift;
        for _ in 0..MAX_HOPS {
            let mut back = [FREE_SEGMENT];
            if !reader.read(&mut back, map.wrapping_add(segment)) || back[0] == FREE_SEGMENT {
                break;
            }
            if back[0] == 0 {
                return start.wrapping_add(segment << shift);
            }
            segment = segment.wrapping_sub(back[0].into());
        }
        0
    }

    /// Call it after [`Self::find_block`]. It fills in the frame, and gives how many bytes of the stack
    /// it has, or 0 if the blob does not say.
    #[inline(always)]
    pub fn describe(&self, walk: &mut WalkState, cursor: &Cursor, stack: &impl Memory) -> u64 {
        let (window, blob) = (
            &walk.functions,
            walk.next.wrapping_add(self.block_bytes.into()),
        );
        let (compile_id, mut pc) = (self.compile_id(window), cursor.pc);
        // The return address of a deoptimized frame has been replaced.
        if compile_id != 0
            && (pc == self.address(window, blob, self.deoptimize)
                || pc == self.address(window, blob, self.deoptimize_handle))
        {
            let saved = cursor.sp.wrapping_add(window.int(self.original_pc).into());
            pc = stack.stack_word(saved).unwrap_or(0);
        }
        let (code, is_interrupted) = (
            self.code_start(window, blob),
            cursor.reached == Reached::INTERRUPTED,
        );
        // All of a stub has one name.
        let position = u32::from(compile_id != 0 || !is_interrupted) * pc.wrapping_sub(code) as u32;
        let flags = u8::from(is_interrupted) * frame_flag::INTERRUPTED;
        walk.frame = RuntimeFrame {
            object: blob,
            context: compile_id,
            key: mix(
                mix(mix(0, blob), compile_id),
                u64::from(position) << 8 | u64::from(flags),
            ) | 1,
            position,
            depth: 0,
            walker: walker::HOTSPOT,
            flags,
        };
        walk.outer = if self.major <= 22 {
            window.word(self.verified_entry)
        } else {
            code.wrapping_add((window.int(self.verified_entry) as u16).into())
        };
        window.int(self.frame_size).cast_signed().max(0) as u64 * 8
    }

    /// Leaves a frame of the size that [`Self::describe`] gave.
    #[inline(always)]
    pub fn leave_sized(
        &self,
        walk: &WalkState,
        cursor: &mut Cursor,
        stack: &impl Memory,
        size: u64,
    ) -> Left {
        let word = |address: u64| stack.stack_word(address).unwrap_or(0);
        let mut stage = Stage::Whole;
        if cursor.reached == Reached::INTERRUPTED {
            let code = |address| stack.code_word(address).unwrap_or(0);
            let from_entry = if walk.frame.context == 0 {
                PROLOGUE_BYTES
            } else {
                cursor.pc.saturating_sub(walk.outer)
            };
            stage = stage_at(code(cursor.pc.wrapping_sub(8)), code(cursor.pc), from_entry);
        }
        let mut cfa = cursor.sp.wrapping_add(match stage {
            Stage::Entered => 8,
            Stage::Pushed => 16,
            Stage::Reserved | Stage::Whole => size,
        });
        let has_fp = core::hint::black_box(matches!(stage, Stage::Pushed | Stage::Whole));
        for _ in 0..=MAX_PUSHED {
            let pc = word(cfa.wrapping_sub(8));
            if self.is_code(pc) {
                let saved = word(cfa.wrapping_sub(16));
                return arrive(cursor, pc, cfa, if has_fp { saved } else { cursor.fp });
            }
            cfa = cfa.wrapping_add(8);
        }
        self.leave_stub(cursor, stack)
    }

    /// A stub keeps a frame pointer, or else it pushes little. The one by which native code calls Java
    /// returns to that code.
    #[inline(always)]
    pub fn leave_stub(&self, cursor: &mut Cursor, stack: &impl Memory) -> Left {
        let word = |address: u64| stack.stack_word(address).unwrap_or(0);
        let (sp, fp) = (cursor.sp, cursor.fp);
        let has_frame = fp.wrapping_sub(sp) <= MAX_FRAME_BYTES;
        if cursor.reached == Reached::INTERRUPTED {
            for pushed in 0..=MAX_PUSHED {
                let place = sp.wrapping_add(8 * pushed);
                let pc = word(place);
                if self.is_code(pc) {
                    return arrive(cursor, pc, place.wrapping_add(8), fp);
                }
                if fp.wrapping_sub(sp) < MAX_STUB_FRAME_BYTES {
                    break;
                }
            }
        }
        if !has_frame {
            return Left::Lost;
        }
        // The barrier at a method's entry pushes -1 before its frame pointer.
        let place = fp.wrapping_add(if word(fp.wrapping_add(8)) == u64::MAX {
            16
        } else {
            8
        });
        let caller_fp = word(fp);
        arrive(cursor, word(place), place.wrapping_add(8), caller_fp)
    }
}

#[inline(always)]
fn arrive(cursor: &mut Cursor, pc: u64, sp: u64, fp: u64) -> Left {
    cursor.pc = pc;
    cursor.sp = sp;
    cursor.fp = fp;
    cursor.reached = Reached::RETURN;
    Left::Caller
}

/// From the eight bytes on each side of the program counter.
#[inline(always)]
fn stage_at(before: u64, code: u64, from_entry: u64) -> Stage {
    let (last, first, three) = ((before >> 56) as u8, code as u8, code & 0xff_ffff);
    // pop %rbp
    if first == 0x5d {
        return Stage::Pushed;
    }
    // ret, and the polls for a safepoint that come between those two: whatever follows add $N,%rsp;
    // pop %rbp, and the second instruction of ja; ret or of test %eax,(%r10); ret
    let follows_pop =
        last == 0x5d && (before >> 24 & 0xff_ffff == 0xc4_8348 || before & 0xff_ffff == 0xc4_8148);
    if first == 0xc3
        || follows_pop
        || code & 0xff_0000_0000_ffff == 0xc3_0000_0000_870f
        || code as u32 == 0xc302_8541
        || from_entry == 0
    {
        return Stage::Entered;
    }
    if from_entry >= PROLOGUE_BYTES {
        return Stage::Whole;
    }
    // mov %rsp,%rbp, or sub $N,%rsp after that or after push %rbp
    if three == 0xec_8b48 || (three & 0xff_fdff == 0xec_8148 && (last == 0x55 || last == 0xec)) {
        return Stage::Pushed;
    }
    // push %rbp, the probe of the stack, or a sub $N,%rsp that comes first
    if first == 0x55 || three == 0x24_8489 || three & 0xff_fdff == 0xec_8148 {
        return Stage::Entered;
    }
    // mov %rbp,N(%rsp)
    if code as u32 & 0xff3f_ffff == 0x242c_8948 {
        return Stage::Reserved;
    }
    Stage::Whole
}
