use caliper_binary::InstructionSet;
use caliper_common::probe::condition;

use super::instruction::{Fitness, Flow, Instruction};

pub const INSTRUCTION_SET: InstructionSet = InstructionSet::Arm64;
/// What the kernel answers to an instruction that it will not probe. The first is its own `ENOTSUPP`.
pub const REFUSALS: &[i32] = &[524, libc::EOPNOTSUPP, libc::EINVAL];

/// The most instructions between an exclusive load and its store.
const EXCLUSIVE_REACH: u32 = 32;

pub fn decode(address: u64, code: &[u8]) -> Vec<Instruction> {
    let mut exclusive = 0u32;
    let describe = |(index, bytes): (u64, &[u8; 4])| {
        let (address, word) = (address.wrapping_add(4 * index), u32::from_le_bytes(*bytes));
        let flow = flow(word, address);
        // A trap between the two makes the store fail, each time that the loop tries.
        let is_exclusive = word & 0x3f80_0000 == 0x0800_0000;
        let is_within = is_exclusive || exclusive > 0;
        exclusive = match (is_exclusive, word >> 22 & 1) {
            (true, 1) => EXCLUSIVE_REACH,
            (true, _) => 0,
            _ => exclusive.saturating_sub(1),
        };
        let is_literal_load = word & 0x3b00_0000 == 0x1800_0000;
        Instruction {
            address,
            length: 4,
            flow,
            fitness: if is_within {
                Fitness::Never
            } else {
                fitness(word)
            },
            is_padding: word == 0,
            reads: is_literal_load.then(|| target(address, word >> 5, 19)),
        }
    };
    (0..).zip(code.as_chunks().0).map(describe).collect()
}

/// `field` begins with a signed number of instructions, of this many bits.
fn target(address: u64, field: u32, bits: u32) -> u64 {
    let words = (field << (32 - bits)).cast_signed() >> (32 - bits);
    address.wrapping_add_signed(4 * i64::from(words))
}

fn flow(word: u32, address: u64) -> Flow {
    let code = (word & 0xf) as u8;
    match word >> 24 {
        0x14..=0x17 => Flow::Jump(target(address, word, 26), Some(condition::ALWAYS)),
        0x94..=0x97 => Flow::Call(Some(target(address, word, 26))),
        0x54 => Flow::Jump(
            target(address, word >> 5, 19),
            Some(if code < 14 { code } else { condition::ALWAYS }),
        ),
        // cbz and cbnz, then tbz and tbnz
        0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Jump(target(address, word >> 5, 19), None),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Jump(target(address, word >> 5, 14), None),
        0xd6 | 0xd7 => {
            [Flow::Computed, Flow::Call(None), Flow::Return, Flow::Leave][word as usize >> 21 & 3]
        }
        // svc, then the traps
        0xd4 if word & 0xe0_001f == 1 => Flow::Call(None),
        0xd4 | 0 => Flow::Leave,
        _ => Flow::Next,
    }
}

fn fitness(word: u32) -> Fitness {
    match word >> 24 {
        // Hints: nop, bti, and the signing of the return address.
        0xd5 if word & 0xffff_f01f == 0xd503_201f => Fitness::LastResort,
        0xd5 => Fitness::Skip,
        // Branches that authenticate their target.
        0xd6 if word >> 11 & 1 == 1 => Fitness::Never,
        0xd4 | 0xd7 | 0 => Fitness::Never,
        _ => Fitness::Good,
    }
}
