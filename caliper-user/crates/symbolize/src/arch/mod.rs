//! What symbolizing needs to know of machine code. It goes by the file's processor, not the host's.

mod arm64;
mod stub;
mod x86;

use caliper_binary::{Binary, InstructionSet};
pub use stub::{Stub, StubTarget};

/// Cuts a procedure linkage table into its stubs.
pub fn stubs(binary: &Binary, address: u64, section: &[u8]) -> Vec<Stub> {
    match binary.instruction_set() {
        Some(InstructionSet::X86 | InstructionSet::X86_64) => x86::stubs(binary, address, section),
        Some(InstructionSet::Arm64) => arm64::stubs(address, section),
        None => Vec::new(),
    }
}

/// The address of each instruction, and the one that it calls or jumps to.
pub fn instructions(binary: &Binary, address: u64, code: &[u8]) -> Option<Vec<(u64, Option<u64>)>> {
    Some(match binary.instruction_set()? {
        InstructionSet::X86 | InstructionSet::X86_64 => x86::instructions(binary, address, code),
        InstructionSet::Arm64 => arm64::instructions(address, code),
    })
}
