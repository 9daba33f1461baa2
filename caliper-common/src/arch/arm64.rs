//! arm64: a call leaves the return address in the link register. A function that needs that register
//! saves it anywhere in its frame, as a rule right above its caller's frame pointer.

use bytemuck::{Pod, Zeroable};

use super::registers::RuntimeRegisters;
use super::saved::{SAVED_BITS, SavedAt};
use crate::rule::{Kind, Rule};

/// The smallest page that a kernel may use. Stacks are copied in pieces of this size.
pub const PAGE_SIZE: u64 = 4096;
/// Bytes below the stack pointer that are still in use: Go saves the frame pointer there.
pub const RED_ZONE: u64 = 16;
/// Where the kernel keeps a thread's thread pointer. It is set when the thread is made, and again
/// each time that it leaves a CPU.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.uw.tp_value";
/// How far a return moves the stack pointer.
pub const RETURN_POPS: u64 = 0;
/// Whether a frame pointer also tells the caller's stack pointer. Here the pair that it points to
/// may be anywhere in the frame: gcc puts it at the bottom, and clang near the top.
pub const FRAME_POINTER_GIVES_SP: bool = false;
/// Go's goroutine is always in its register.
pub const GOROUTINE_IN_TLS: Option<u64> = None;
/// How many frames the kernel passes in one call. A step has more branches here, and 16 of them
/// exceed the limit of Linux 6.1's verifier.
pub const QUICK_FRAMES: usize = 2;
/// Whether the walks of runtimes other than CPython know this processor.
pub const WALKS_EVERY_RUNTIME: bool = false;

/// Offsets in what the kernel pushes for a signal handler: a `siginfo`, then the `ucontext`. The
/// stack pointer points to the first once the handler has returned.
pub mod ucontext {
    const START: u64 = 128;
    pub const ALIGNMENT: u64 = 16;
    pub const STACK_BASE: u64 = START + 16;
    pub const STACK_SIZE: u64 = START + 32;
    pub const FP: u64 = START + 416;
    pub const LINK: Option<u64> = Some(START + 424);
    pub const SP: u64 = START + 432;
    pub const PC: u64 = START + 440;
}

/// The start of the kernel's `pt_regs`. Its layout is part of the ABI as far as `pstate`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub x: [u64; 29],
    pub fp: u64,
    pub lr: u64,
    pub sp: u64,
    pub pc: u64,
    pub pstate: u64,
    pub first_argument: u64,
    pub system_call: u32,
    pub unused: u32,
}

impl Registers {
    #[inline(always)]
    pub fn in_user_mode(&self) -> bool {
        self.pstate & 0xf == 0
    }

    #[inline(always)]
    pub fn is_64_bit(&self) -> bool {
        self.pstate & 0x10 == 0
    }

    /// Whether the flags meet the condition of a `b.cond`, up to `le`.
    #[inline(always)]
    pub fn meets(&self, condition: u8) -> bool {
        let flag = |bit: u32| self.pstate >> bit & 1;
        let (not_zero, carry, not_less) = (flag(30) ^ 1, flag(29), flag(31) ^ flag(28) ^ 1);
        let tests = flag(30)
            | carry << 1
            | flag(31) << 2
            | flag(28) << 3
            | (carry & not_zero) << 4
            | not_less << 5
            | (not_less & not_zero) << 6;
        (tests >> (condition >> 1 & 7) ^ u64::from(condition)) & 1 == 1
    }

    #[inline(always)]
    pub fn return_address_at_entry(&self, _: impl FnOnce(u64) -> Option<u64>) -> u64 {
        self.lr
    }

    /// Of saved registers: the number of the system call and its first two arguments. Outside one, the
    /// number is all ones.
    #[inline(always)]
    pub fn system_call(&self) -> (u32, [u64; 2]) {
        (self.system_call, [self.first_argument, self.x[1]])
    }

    /// Whether these are a child's registers on its first way out of `clone` or `clone3`.
    #[inline(always)]
    pub fn is_new_child(&self) -> bool {
        self.x[0] == 0 && matches!(self.system_call, 220 | 435)
    }

    #[inline(always)]
    pub fn of_runtimes(&self) -> RuntimeRegisters {
        RuntimeRegisters::default()
    }

    #[inline(always)]
    pub fn goroutine(&self) -> u64 {
        self.x[28]
    }

    #[inline(always)]
    pub fn link(&self) -> u64 {
        self.lr
    }
}

/// Where a function has saved the link register, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    BelowCfa(u32),
    /// From the register that the rule's offset counts from.
    AboveBase(u32),
}

const FP_DISTANCE: u32 = 0b11;
const ABOVE_BASE: u32 = 0b100;

/// The `saved` bits of a rule. The caller's frame pointer is `fp_distance` words below the slot, or
/// unchanged for 0. With no bits set, both are still in their registers.
#[inline(always)]
pub const fn saved(slot: Slot, fp_distance: u32) -> Option<u32> {
    let (words, anchor) = match slot {
        Slot::BelowCfa(0) => return None,
        Slot::BelowCfa(words) => (words, 0),
        Slot::AboveBase(words) => (words, ABOVE_BASE),
    };
    if words >> (SAVED_BITS - 3) != 0 || fp_distance > FP_DISTANCE {
        return None;
    }
    Some(words << 3 | anchor | fp_distance)
}

/// Where the `saved` bits of a rule put the caller's registers.
#[inline(always)]
pub fn saved_at(saved: u32, base: u64, cfa: u64) -> SavedAt {
    let bytes = u64::from(saved >> 3) * 8;
    let slot = if saved & ABOVE_BASE == 0 {
        cfa.wrapping_sub(bytes)
    } else {
        base.wrapping_add(bytes)
    };
    let distance = u64::from(saved & FP_DISTANCE) * 8;
    SavedAt {
        pc: (saved != 0).then_some(slot),
        fp: (distance != 0).then_some(slot.wrapping_sub(distance)),
    }
}

/// Takes the signature of pointer authentication off a return address. That fills the bits above
/// the address space, whose size depends on the kernel. The main stack lies at its very top.
#[inline(always)]
pub fn strip_return_address(address: u64, main_stack: u64) -> u64 {
    const SMALLEST_SPACE: u64 = (1 << 36) - 1;
    let mut mask = main_stack;
    for shift in [1, 2, 4, 8, 16] {
        mask |= mask >> shift;
    }
    address & (mask | SMALLEST_SPACE)
}

/// `mov x8, #139; svc #0`
pub const SIGNAL_RETURN: u64 = 0xd400_0001_d280_1168;

/// `ret`, `retaa` or `retab`, or the `autiasp` or `autibsp` before a return.
#[inline(always)]
fn returns(word: u32) -> bool {
    word == 0xd65f_03c0 || word & !0x400 == 0xd65f_0bff || word & !0x40 == 0xd503_23bf
}

/// The rule at the last instructions of a function, where `code` gives the eight bytes at the
/// program counter. clang 14's unwind data there still describes the whole frame.
#[inline(always)]
pub fn rule_at_return(code: impl FnOnce() -> Option<u64>) -> Option<Rule> {
    let code = code()?;
    let (first, second) = (code as u32, (code >> 32) as u32);
    if returns(first) {
        return Some(Rule::on_sp(0, 0));
    }
    // add sp, sp, #N
    (first & 0xffc0_03ff == 0x9100_03ff && returns(second))
        .then(|| Rule::on_sp((first >> 10 & 0xfff) / 8, 0))
}

/// Recognizes, from the eight bytes at the program counter, the places in code without unwind data
/// where the frame pointer does not describe the frame. `interrupted` is false at a return address.
#[inline(always)]
pub fn rule_from_code(code: u64, interrupted: bool) -> Rule {
    if code == SIGNAL_RETURN {
        return Rule::SIGNAL;
    }
    if !interrupted {
        return Rule::UNKNOWN;
    }
    let (first, second) = (code as u32, (code >> 32) as u32);
    // stp x29, x30, [sp, #N], with or without writeback
    let saves_pair = |word: u32| word & 0xff40_7fff == 0xa900_7bfd;
    // paciasp, pacibsp; bti c
    let is_at_edge = first & !0x40 == 0xd503_233f || first == 0xd503_245f;
    // add or sub sp, sp, #N
    let moves_sp = first & 0xbf80_03ff == 0x9100_03ff;
    // add x29, sp, #N, which with 0 is a mov
    let sets_fp = first & 0xffc0_03ff == 0x9100_03fd;
    let is_outside = returns(first) || is_at_edge || saves_pair(first) || sets_fp;
    if is_outside || (moves_sp && (returns(second) || saves_pair(second))) {
        return Rule::new(Kind::Link, 0, 0);
    }
    Rule::UNKNOWN
}

/// Whether the eight bytes before an address end in a call instruction.
#[inline(always)]
pub fn ends_in_call(code: u64) -> bool {
    let last = (code >> 32) as u32;
    // bl; blr, with or without authentication
    last >> 26 == 0b10_0101 || last & 0xfeff_f000 == 0xd63f_0000
}

/// Whether the eight bytes before an address end in the system call `clone` or `clone3`.
pub fn ends_in_clone(code: u64) -> bool {
    // mov x8, #N; svc #0
    matches!(code, 0xd400_0001_d280_1b88 | 0xd400_0001_d280_3668)
}
