//! One instruction, as far as placing a probe goes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: u64,
    pub flow: Flow,
    pub fitness: Fitness,
    /// It only fills space, and is no block by itself.
    pub is_padding: bool,
    /// The address of a constant that it reads.
    pub reads: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// With its target, if that is fixed.
    Call(Option<u64>),
    Return,
    /// With the [`condition`](caliper_common::probe::condition) on which it is taken, if a probe can
    /// test that.
    Jump(u64, Option<u8>),
    /// To an address in a register or a table, which may be anywhere in the function.
    Computed,
    /// A trap, or a jump to a function whose address is in memory.
    Leave,
    Invalid,
}

/// How an instruction takes a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    Good,
    /// The next instruction will do as well, and may cost less.
    LastResort,
    /// It must not be probed, but the next instruction runs just as often, on the same stack.
    Skip,
    Never,
}

/// A register's value plus a number. A register is the index of a word in
/// [`Registers`](caliper_common::arch::Registers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// `None` for the number alone.
    pub register: Option<u8>,
    pub addend: i64,
}

impl Value {
    pub const fn of(register: u8, addend: i64) -> Self {
        Self {
            register: Some(register),
            addend,
        }
    }
}

/// What an instruction does to the registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// A register, and what it gets.
    pub assigns: Option<(u8, Value)>,
    /// A bit for each register that it may write, the assigned one included.
    pub writes: u64,
    pub may_store: bool,
    pub is_return: bool,
    /// The kernel does it in the probe's own trap. Any other it steps through, which on a virtual
    /// machine can take ten times as long.
    pub is_emulated: bool,
}
