//! The stubs through which a file calls functions in other files.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::binary::{Binary, Relocation, number};

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];
const LONGEST_SECTION: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    /// An index into the dynamic symbols.
    Symbol(u32),
    /// The address of the function that picks an implementation.
    Resolver(u64),
    /// The shared code that binds a symbol at its first call.
    Unknown,
}

/// How a stub says where it leads.
enum Clue {
    /// It jumps through the pointer at this address.
    Slot(u64),
    /// It pushes the index of its relocation.
    Index(usize),
}

pub(super) fn contains(binary: &Binary, address: u64) -> bool {
    let mut sections = SECTIONS
        .iter()
        .filter_map(|name| binary.section_header(name));
    sections.any(|section| section.range().contains(&address))
}

/// The linkers order and shape their stubs differently, so each one is decoded.
pub(super) fn stubs(binary: &Binary) -> Vec<(Range<u64>, Target)> {
    if !binary.is_x86() {
        return Vec::new();
    }
    let lazy = binary.relocations(&[".rela.plt", ".rel.plt", ".rela.iplt"]);
    let eager = binary.relocations(&[".rela.dyn", ".rel.dyn"]);
    let all = lazy.iter().chain(&eager).filter(|it| !it.relative);
    let by_slot: FxHashMap<u64, &Relocation> = all.map(|it| (it.address, it)).collect();

    let mut stubs = Vec::new();
    for section in SECTIONS.iter().filter_map(|name| binary.section(name)) {
        let bytes = binary.read(section.address, section.size.min(LONGEST_SECTION));
        let bytes = bytes.unwrap_or_default();
        let size = stub_size(&bytes);
        for (index, code) in bytes.chunks(size).enumerate() {
            let start = section.address.saturating_add((index * size) as u64);
            let relocation = match clue(binary, start, code) {
                Some(Clue::Slot(slot)) => by_slot.get(&slot).copied(),
                Some(Clue::Index(index)) => lazy.get(index),
                None => None,
            };
            let target = relocation.and_then(|relocation| target(binary, relocation));
            stubs.push((
                start..start.saturating_add(size as u64),
                target.unwrap_or(Target::Unknown),
            ));
        }
    }
    stubs.sort_by_key(|stub| stub.0.start);
    stubs
}

/// A stub that is only a jump and padding takes 8 bytes. Linkers do not all fill in `sh_entsize`.
fn stub_size(section: &[u8]) -> usize {
    match section {
        [0xff, 0x25 | 0xa3, _, _, _, _, 0x66, 0x90, ..]
        | [0xf2, 0xff, 0x25, _, _, _, _, 0x90, ..] => 8,
        _ => 16,
    }
}

fn clue(binary: &Binary, address: u64, code: &[u8]) -> Option<Clue> {
    let bits = 8 * binary.pointer_size() as u32;
    Decoder::with_ip(bits, code, address, DecoderOptions::NONE)
        .into_iter()
        .find_map(|instruction| {
            match (instruction.mnemonic(), instruction.op0_kind()) {
                (Mnemonic::Jmp, OpKind::Memory) if instruction.memory_base() == Register::EBX => {
                    let table = binary.section(".got.plt").or(binary.section(".got"))?;
                    let slot = instruction
                        .memory_displacement32()
                        .wrapping_add(table.address as u32);
                    Some(Clue::Slot(slot.into()))
                }
                (Mnemonic::Jmp, OpKind::Memory) => {
                    Some(Clue::Slot(instruction.memory_displacement64()))
                }
                (Mnemonic::Push, OpKind::Immediate32to64) => {
                    Some(Clue::Index(instruction.immediate32() as usize))
                }
                // 32-bit code pushes the relocation's offset.
                (Mnemonic::Push, OpKind::Immediate32) => {
                    Some(Clue::Index(instruction.immediate32() as usize / 8))
                }
                _ => None,
            }
        })
}

fn target(binary: &Binary, relocation: &Relocation) -> Option<Target> {
    if relocation.symbol != 0 {
        return Some(Target::Symbol(relocation.symbol));
    }
    let in_place = || number(&binary.read(relocation.address, 4)?, 0, 4);
    relocation.addend.or_else(in_place).map(Target::Resolver)
}
