//! The three formats of a code object's table of lines.

use crate::function::{LineTable, Lines};

/// Positions count bytes of bytecode.
pub fn decode(minor: u32, first_line: u32, table: &[u8]) -> Lines {
    let (mut lines, mut position, mut line) = (LineTable::default(), 0u32, i64::from(first_line));
    if minor >= 11 {
        // An entry starts with the only kind of byte that has the high bit.
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let (code, instructions) = (entry[0] >> 3 & 15, u32::from(entry[0] & 7) + 1);
            line += match code {
                10..=12 => i64::from(code) - 10,
                13 | 14 => signed(&entry[1..]),
                _ => 0,
            };
            lines.add(position, if code == 15 { 0 } else { line });
            position = position.saturating_add(2 * instructions);
        }
        return lines.finish();
    }
    lines.add(0, line);
    for &[bytes, delta] in table.as_chunks().0 {
        let (delta, next) = (delta.cast_signed(), position.saturating_add(bytes.into()));
        if minor == 9 {
            line += i64::from(delta);
            lines.add(next, line);
        } else if delta == i8::MIN {
            lines.add(position, 0);
        } else {
            line += i64::from(delta);
            lines.add(position, line);
        }
        position = next;
    }
    lines.finish()
}

/// Six bits in each byte, the lowest first, and the sign in the lowest bit of all.
fn signed(bytes: &[u8]) -> i64 {
    let length = bytes
        .iter()
        .take(5)
        .take_while(|&byte| byte & 64 != 0)
        .count()
        + 1;
    let digits = bytes.iter().take(length).rev();
    let value = digits.fold(0, |value, byte| value << 6 | i64::from(byte & 63));
    if value & 1 == 1 {
        -(value >> 1)
    } else {
        value >> 1
    }
}
