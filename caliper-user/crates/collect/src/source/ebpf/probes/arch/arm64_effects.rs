//! The calling convention of arm64, and what its instructions do to the registers. The kernel
//! emulates a return here, so only those that begin a function need to be known.

use super::instruction::{Effect, Value};

pub const STACK_POINTER: u8 = 31;
pub const RESULT: u8 = 0;
pub const ARGUMENTS: [u8; 4] = [0, 1, 2, 3];

/// Of the first instruction of `code`.
pub fn effect(code: &[u8]) -> Effect {
    let word = code
        .first_chunk()
        .map_or(0, |bytes| u32::from_le_bytes(*bytes));
    let register = |at: u32| (word >> at & 31) as u8;
    let assigns = |to: u8, from: u8, addend: i64| Effect {
        assigns: Some((to, Value::of(from, addend))),
        writes: 1 << to,
        may_store: true,
        ..Effect::default()
    };
    let immediate = i64::from(word >> 10 & 0xfff);
    match word >> 22 {
        // Hints, such as bti, and stp with no write-back.
        _ if word & 0xffff_f01f == 0xd503_201f => Effect::default(),
        0x2a4 => Effect {
            may_store: true,
            ..Effect::default()
        },
        // stp with a write-back first, add, sub, and mov.
        0x2a6 => assigns(
            register(5),
            register(5),
            8 * i64::from((word << 10).cast_signed() >> 25),
        ),
        0x244 => assigns(register(0), register(5), immediate),
        0x344 => assigns(register(0), register(5), -immediate),
        _ if word & 0xffe0_ffe0 == 0xaa00_03e0 && register(0) != 31 && register(16) != 31 => {
            assigns(register(0), register(16), 0)
        }
        _ => Effect {
            assigns: None,
            writes: u64::MAX,
            may_store: true,
            is_return: word == 0xd65f_03c0,
            // adr and adrp, and the branches.
            is_emulated: word & 0x1f00_0000 == 0x1000_0000
                || matches!(word >> 24, 0x14..=0x17 | 0x94..=0x97 | 0x54 | 0x34..=0x37 | 0xb4..=0xb7 | 0xd6),
        },
    }
}
