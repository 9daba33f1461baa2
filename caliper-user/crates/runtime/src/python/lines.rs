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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::function::Function;

    /// The line of each instruction.
    fn lines(minor: u32, table: &[u8], count: u32) -> Vec<u32> {
        let function = Function {
            lines: decode(minor, 10, table),
            ..Function::default()
        };
        Vec::from_iter((0..count).map(|index| function.line(2 * index).unwrap_or(0)))
    }

    #[test]
    fn in_3_9_a_pair_leads_to_the_start_of_a_line() {
        let table = [0, 1, 4, 127, 0, 3, 2, 0xff];
        assert_eq!(lines(9, &table, 5), [11, 11, 141, 140, 140]);
    }

    #[test]
    fn in_3_10_a_pair_is_a_stretch_that_may_have_no_line() {
        let table = [4, 1, 2, 0x80, 0, 127, 2, 3, 2, 0xff];
        assert_eq!(lines(10, &table, 5), [11, 11, 0, 141, 140]);
    }

    #[test]
    fn from_3_11_an_entry_has_one_of_five_forms() {
        let (short, next, none) = ([0x80, 0], [0xd9, 4, 8], [0xf8]);
        let (far, back) = ([0xe8, 0x48, 3], [0xf0, 5, 0, 1, 1]);
        let table = [&short[..], &next, &none, &far, &back].concat();
        assert_eq!(lines(11, &table, 6), [10, 11, 11, 0, 111, 109]);
    }
}
