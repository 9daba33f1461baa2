//! Stacks that pass through an interpreter or a virtual machine.

pub mod folding;
pub mod frames;
pub mod machinery;
