//! Registers by their DWARF numbers.

use caliper_common::arch::Registers;
use caliper_common::walk::{Cursor, Reached};
use gimli::{Register, Vendor, X86_64};

pub const VENDOR: Vendor = Vendor::Default;
pub const SP: Register = X86_64::RSP;
pub const FP: Register = X86_64::RBP;
pub const PC: Register = X86_64::RA;

/// `None` is a value that the walk has lost track of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegisterFile([Option<u64>; 17]);

impl RegisterFile {
    pub fn new(r: &Registers) -> Self {
        let values = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.fp, r.sp, r.r8, r.r9, r.r10, r.r11, r.r12,
            r.r13, r.r14, r.r15, r.pc,
        ];
        Self(values.map(Some))
    }

    /// All that a compact rule recovers.
    pub fn at(cursor: &Cursor) -> Self {
        let mut file = Self::default();
        file.set(PC, Some(cursor.pc));
        file.set(SP, Some(cursor.sp));
        file.set(FP, Some(cursor.fp));
        file
    }

    pub fn cursor(&self, reached: Reached) -> Cursor {
        // No frame pointer is odd, so the walk will not follow a lost one.
        let value = |register| self.get(register).unwrap_or(1);
        Cursor {
            pc: value(PC),
            sp: value(SP),
            fp: value(FP),
            link: 0,
            reached,
        }
    }

    /// Drops what a call overwrites before the callee can save it, which here is nothing.
    pub fn forget_link(&mut self) {}

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
}
