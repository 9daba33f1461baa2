//! Registers by their DWARF numbers.

use caliper_common::arch::Registers;
use caliper_common::walk::{Cursor, Reached};
use gimli::{AArch64, Register, Vendor};

/// Has gimli accept the instruction that marks a return address as signed.
pub const VENDOR: Vendor = Vendor::AArch64;
pub const SP: Register = AArch64::SP;
pub const FP: Register = AArch64::X29;
pub const LINK: Register = AArch64::X30;
pub const PC: Register = AArch64::PC;

/// `None` is a value that the walk has lost track of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterFile([Option<u64>; 33]);

impl RegisterFile {
    pub fn new(r: &Registers) -> Self {
        let mut file = Self::at(&Cursor::at(r));
        file.0[..r.x.len()].copy_from_slice(&r.x.map(Some));
        file
    }

    /// All that a compact rule recovers.
    pub fn at(cursor: &Cursor) -> Self {
        let mut file = Self([None; _]);
        file.set(PC, Some(cursor.pc));
        file.set(SP, Some(cursor.sp));
        file.set(FP, Some(cursor.fp));
        file.set(LINK, Some(cursor.link).filter(|&link| link != 0));
        file
    }

    pub fn cursor(&self, reached: Reached) -> Cursor {
        // No frame pointer is odd, so the walk will not follow a lost one.
        let value = |register| self.get(register).unwrap_or(1);
        Cursor {
            pc: value(PC),
            sp: value(SP),
            fp: value(FP),
            link: self.get(LINK).unwrap_or(0),
            reached,
        }
    }

    /// Drops what a call overwrites before the callee can save it.
    pub fn forget_link(&mut self) {
        self.set(LINK, None);
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
}
