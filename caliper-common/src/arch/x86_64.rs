//! x86-64: a call pushes the return address, so it lies just below the canonical frame address.

use bytemuck::{Pod, Zeroable};

use super::registers::RuntimeRegisters;
use super::saved::SavedAt;
use crate::rule::Rule;

/// Stacks are copied in pieces of this size.
pub const PAGE_SIZE: u64 = 4096;
/// Bytes below the stack pointer that are still in use: an epilogue's unwind data points there.
pub const RED_ZONE: u64 = 128;
/// Where the kernel keeps a thread's thread pointer.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.fsbase";
/// How far a return moves the stack pointer.
pub const RETURN_POPS: u64 = 8;
/// Whether a frame pointer also tells the caller's stack pointer.
pub const FRAME_POINTER_GIVES_SP: bool = true;
/// Where Go also keeps its goroutine, from the thread pointer, in a program with no such data of C's.
pub const GOROUTINE_IN_TLS: Option<u64> = Some(-8i64 as u64);
/// How many frames the kernel passes in one call. The verifier checks each on its own, so more would
/// make Caliper slower to start.
pub const QUICK_FRAMES: usize = 16;
/// Whether the walks of runtimes other than CPython know this processor.
pub const WALKS_EVERY_RUNTIME: bool = true;

/// Offsets in the `ucontext` that the kernel pushes for a signal handler. The stack pointer points
/// to it once the handler has returned.
pub mod ucontext {
    pub const ALIGNMENT: u64 = 16;
    pub const STACK_BASE: u64 = 16;
    pub const STACK_SIZE: u64 = 32;
    pub const FP: u64 = 120;
    pub const LINK: Option<u64> = None;
    pub const SP: u64 = 160;
    pub const PC: u64 = 168;
}

/// The kernel's `pt_regs`, whose layout is part of its ABI.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub r15: u64,
    pub r14: u64,
    pub r13: u64,
    pub r12: u64,
    pub fp: u64,
    pub rbx: u64,
    pub r11: u64,
    pub r10: u64,
    pub r9: u64,
    pub r8: u64,
    pub rax: u64,
    pub rcx: u64,
    pub rdx: u64,
    pub rsi: u64,
    pub rdi: u64,
    pub system_call: u64,
    pub pc: u64,
    pub cs: u64,
    pub flags: u64,
    pub sp: u64,
    pub ss: u64,
}

impl Registers {
    #[inline(always)]
    pub fn in_user_mode(&self) -> bool {
        self.cs & 3 == 3
    }

    /// The second selector is that of Xen's paravirtual guests.
    #[inline(always)]
    pub fn is_64_bit(&self) -> bool {
        matches!(self.cs & 0xffff, 0x33 | 0xe033)
    }

    /// Whether the flags meet the condition in the low four bits of a `jcc`.
    #[inline(always)]
    pub fn meets(&self, condition: u8) -> bool {
        let flag = |bit: u32| self.flags >> bit & 1;
        let (carry, zero, less) = (flag(0), flag(6), flag(7) ^ flag(11));
        let tests = flag(11)
            | carry << 1
            | zero << 2
            | (carry | zero) << 3
            | flag(7) << 4
            | flag(2) << 5
            | less << 6
            | (less | zero) << 7;
        (tests >> (condition >> 1 & 7) ^ u64::from(condition)) & 1 == 1
    }

    /// 0 if the stack cannot be read.
    #[inline(always)]
    pub fn return_address_at_entry(&self, word: impl FnOnce(u64) -> Option<u64>) -> u64 {
        word(self.sp).unwrap_or(0)
    }

    /// Of saved registers: the number of the system call and its first two arguments. Outside one, the
    /// number is all ones.
    #[inline(always)]
    pub fn system_call(&self) -> (u32, [u64; 2]) {
        (self.system_call as u32, [self.rdi, self.rsi])
    }

    /// Whether these are a child's registers on its first way out of `clone` or `clone3`.
    #[inline(always)]
    pub fn is_new_child(&self) -> bool {
        self.rax == 0 && matches!(self.system_call, 56 | 435)
    }

    #[inline(always)]
    pub fn of_runtimes(&self) -> RuntimeRegisters {
        RuntimeRegisters {
            php_instruction: self.r15,
            java_bytecode: self.r13,
            java_return: self.rax,
        }
    }

    #[inline(always)]
    pub fn goroutine(&self) -> u64 {
        self.r14
    }

    /// There is no link register.
    #[inline(always)]
    pub fn link(&self) -> u64 {
        0
    }
}

/// Where the `saved` bits of a rule put the caller's registers. The frame pointer is that many
/// words below the canonical frame address, or unchanged for 0.
#[inline(always)]
pub fn saved_at(saved: u32, _base: u64, cfa: u64) -> SavedAt {
    SavedAt {
        pc: Some(cfa.wrapping_sub(8)),
        fp: (saved != 0).then_some(cfa.wrapping_sub(u64::from(saved) * 8)),
    }
}

/// Return addresses are saved as they are.
#[inline(always)]
pub fn strip_return_address(address: u64, _main_stack: u64) -> u64 {
    address
}

/// Compilers describe their epilogues, so there is nothing to correct.
#[inline(always)]
pub fn rule_at_return(_code: impl FnOnce() -> Option<u64>) -> Option<Rule> {
    None
}

/// Recognizes, from the eight bytes at the program counter, the places in code without unwind data
/// where the frame pointer does not describe the frame. `interrupted` is false at a return address.
#[inline(always)]
pub fn rule_from_code(code: u64, interrupted: bool) -> Rule {
    let starts = |pattern: u64, bytes: u32| code & (u64::MAX >> (64 - 8 * bytes)) == pattern;
    // mov $15,%rax or %eax; syscall
    if starts(0x0f00_0000_0fc0_c748, 8) || starts(0x0005_0f00_0000_0fb8, 7) {
        return Rule::SIGNAL;
    }
    // add $N,%rsp; ret
    if code & 0xff_87ff_ffff == 0xc3_00c4_8348 {
        return Rule::on_sp(((code >> 27) & 0xf) as u32 + 1, 0);
    }
    if !interrupted {
        return Rule::UNKNOWN;
    }
    // push %rbp, with or without endbr64; ret
    if starts(0x55, 1) || starts(0x55_fa1e_0ff3, 5) || starts(0xc3, 1) || starts(0xc2, 1) {
        return Rule::on_sp(1, 0);
    }
    // The entry of CPython's perf trampoline.
    if starts(0xd1ff_08ec_8348, 6) {
        return Rule::on_sp(1, 0);
    }
    // The call in that trampoline.
    if starts(0x00c3_08c4_8348_d1ff, 7) {
        return Rule::on_sp(2, 0);
    }
    // mov %rsp,%rbp, in both encodings
    if starts(0xe5_8948, 3) || starts(0xec_8b48, 3) {
        return Rule::on_sp(2, 2);
    }
    Rule::UNKNOWN
}

/// Whether the eight bytes before an address can end in a call instruction.
#[inline(always)]
pub fn ends_in_call(code: u64) -> bool {
    // An indirect call is 0xff and a ModRM byte with 2 in its middle field, 2 to 7 bytes in all.
    let indirect = |length: u32| (code >> (64 - 8 * length)) & 0x38ff == 0x10ff;
    (code >> 24) & 0xff == 0xe8
        || indirect(2)
        || indirect(3)
        || indirect(4)
        || indirect(6)
        || indirect(7)
}

/// Whether the eight bytes before an address end in the system call `clone` or `clone3`.
pub fn ends_in_clone(code: u64) -> bool {
    // mov $N,%eax; syscall
    matches!(code >> 8, 0x05_0f00_0000_38b8 | 0x05_0f00_0001_b3b8)
}
