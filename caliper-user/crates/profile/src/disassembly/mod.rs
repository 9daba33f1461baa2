//! Saved machine code as text, in the syntax of `objdump -d`. Any host reads the code of any other.

mod arm64;
mod instruction;
mod x86;

use caliper_binary::InstructionSet;

pub use self::instruction::Instruction;
use crate::catalog::CodeEntry;

/// Decodes a function called `name`. Code of an unknown instruction set gives nothing.
pub fn disassemble(entry: &CodeEntry, name: &str) -> Vec<Instruction> {
    let (code, Some(set)) = (&entry.code, entry.instruction_set) else {
        return Vec::new();
    };
    let name_of = |target: u64| match target.wrapping_sub(code.start) {
        0 => Some(name.to_owned()),
        offset if offset < code.bytes.len() as u64 => Some(format!("{name}+{offset:#x}")),
        _ => Some(
            code.targets
                .iter()
                .find(|known| known.0 == target)?
                .1
                .clone(),
        ),
    };
    match set {
        InstructionSet::X86 => x86::disassemble(32, code, &name_of),
        InstructionSet::X86_64 => x86::disassemble(64, code, &name_of),
        InstructionSet::Arm64 => arm64::disassemble(code, &name_of),
    }
}
