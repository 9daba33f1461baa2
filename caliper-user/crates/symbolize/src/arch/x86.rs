use caliper_binary::Binary;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::{Stub, StubTarget};

pub fn instructions(binary: &Binary, address: u64, code: &[u8]) -> Vec<(u64, Option<u64>)> {
    let describe = |op: Instruction| (op.ip(), Some(op.near_branch_target()).filter(|&to| to != 0));
    decoder(binary, address, code)
        .into_iter()
        .map(describe)
        .collect()
}

pub fn stubs(binary: &Binary, address: u64, section: &[u8]) -> Vec<Stub> {
    let size = stub_size(section);
    let stub = |(code, at): (&[u8], usize)| {
        let address = address.saturating_add(at as u64);
        (at..at + size, stub_target(binary, address, code))
    };
    section
        .chunks(size)
        .zip((0..).step_by(size))
        .map(stub)
        .collect()
}

fn decoder<'a>(binary: &Binary, address: u64, code: &'a [u8]) -> Decoder<'a> {
    let bits = 8 * binary.pointer_size() as u32;
    Decoder::with_ip(bits, code, address, DecoderOptions::NONE)
}

/// A stub that is only a jump and padding takes 8 bytes. Linkers do not all fill in `sh_entsize`.
fn stub_size(section: &[u8]) -> usize {
    match section {
        [0xff, 0x25 | 0xa3, _, _, _, _, 0x66, 0x90, ..]
        | [0xf2, 0xff, 0x25, _, _, _, _, 0x90, ..] => 8,
        _ => 16,
    }
}

fn stub_target(binary: &Binary, address: u64, code: &[u8]) -> Option<StubTarget> {
    decoder(binary, address, code)
        .into_iter()
        .find_map(|instruction| {
            match (instruction.mnemonic(), instruction.op0_kind()) {
                (Mnemonic::Jmp, OpKind::Memory) if instruction.memory_base() == Register::EBX => {
                    let table = binary.section(".got.plt").or(binary.section(".got"))?;
                    let slot = instruction
                        .memory_displacement32()
                        .wrapping_add(table.address as u32);
                    Some(StubTarget::Slot(slot.into()))
                }
                (Mnemonic::Jmp, OpKind::Memory) => {
                    Some(StubTarget::Slot(instruction.memory_displacement64()))
                }
                (Mnemonic::Push, OpKind::Immediate32to64) => {
                    Some(StubTarget::Index(instruction.immediate32() as usize))
                }
                // 32-bit code pushes the relocation's offset.
                (Mnemonic::Push, OpKind::Immediate32) => {
                    Some(StubTarget::Index(instruction.immediate32() as usize / 8))
                }
                _ => None,
            }
        })
}
