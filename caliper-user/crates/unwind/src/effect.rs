//! What one instruction does to the flow of control and to the frame.

use super::arch::Frame;

/// Where an instruction passes control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// An indirect call is one of these.
    Next,
    Call(u64),
    Branch(u64),
    Jump(u64),
    Return,
    /// An indirect jump, or a trap.
    Elsewhere,
}

/// What one instruction does.
pub struct Effect {
    pub length: u64,
    pub control: Control,
    /// The frame after it, or `None` if the way to the caller is lost.
    pub frame: Option<Frame>,
}
