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
    Call,
    /// With the [`condition`](caliper_common::probe::condition) on which it is taken, if a probe can
    /// test that.
    Jump(u64, Option<u8>),
    /// To an address in a register or a table, which may be anywhere in the function.
    Computed,
    /// A return, a trap, or a jump to another function.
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
