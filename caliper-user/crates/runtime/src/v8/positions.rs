//! The tables that lead from code to the source.

/// A place in the source of a function that is either the outermost or inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// In characters from the start of the script.
    pub fn offset(self) -> Option<u32> {
        let is_external = self.0 & 1 == 1;
        ((self.0 >> 1) as u32 & 0x3fff_ffff)
            .checked_sub(1)
            .filter(|_| !is_external)
    }

    /// The number of the inlined call.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Seven bits in each byte, the lowest first.
fn unsigned(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn signed(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

/// The last position at or before an offset in the code. An entry has a step in each.
pub fn find(table: &[u8], version: (u32, u32), wanted: u32) -> Option<Position> {
    // The low bits of the first step say what kind of place it is.
    let flag_bits = if version >= (14, 0) { 2 } else { 1 };
    let (mut bytes, mut offset, mut position, mut found) = (table.iter(), 0u64, 0u64, None);
    while let Some(step) = unsigned(&mut bytes) {
        offset = offset.saturating_add(step >> flag_bits);
        if offset > wanted.into() {
            break;
        }
        position = position.wrapping_add_signed(signed(unsigned(&mut bytes)?));
        found = Some(Position(position));
    }
    found
}

/// The offset of the bytecode whose baseline code holds the byte at `wanted`. The table has the length
/// of the prologue, and then that of each bytecode's code.
pub fn bytecode_offset(table: &[u8], bytecode: &[u8], sizes: &[u8], wanted: u32) -> Option<u32> {
    let (mut lengths, mut offset) = (table.iter(), 0);
    let mut end = unsigned(&mut lengths)?;
    while end <= wanted.into() {
        end = end.saturating_add(unsigned(&mut lengths)?);
        if end > wanted.into() {
            break;
        }
        // The first two bytecodes are prefixes, which make the operands of the next one wider.
        let (width, code) = match *bytecode.get(offset)? {
            prefix @ (0 | 1) => (usize::from(prefix) + 1, *bytecode.get(offset + 1)?),
            code => (0, code),
        };
        let size = sizes.get(width * (sizes.len() / 3) + usize::from(code))?;
        offset += usize::from(*size) + usize::from(width != 0);
    }
    u32::try_from(offset).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_has_the_last_position_at_or_before_it() {
        // At 12 the offset 53, at 26 the offset 91, and at 48 the offset 28 of the first inlined call.
        let rest = [0x84, 0xfe, 0xff, 0xff, 0x0f];
        for (version, steps) in [((13, 6), [0x19, 0x1d, 0x2d]), ((14, 1), [0x32, 0x3a, 0x5a])] {
            let table = [&[steps[0], 0xd8, 1, steps[1], 0x98, 1, steps[2]], &rest[..]].concat();
            let at = |offset| {
                find(&table, version, offset).map(|at| (at.offset().unwrap(), at.inlining()))
            };
            let expected = [
                None,
                Some((53, None)),
                Some((91, None)),
                Some((28, Some(0))),
            ];
            assert_eq!([11, 12, 47, 48].map(at), expected);
        }
    }

    #[test]
    fn baseline_code_is_counted_off_by_the_sizes_of_its_bytecodes() {
        let (sizes, bytecode) = ([1, 1, 2, 1, 1, 3, 1, 1, 5], [2, 9, 0, 2, 9, 9, 2, 9]);
        let at = |offset| bytecode_offset(&[10, 4, 6, 3], &bytecode, &sizes, offset);
        assert_eq!(
            [9, 13, 14, 20, 23].map(at),
            [Some(0), Some(0), Some(2), Some(6), None]
        );
    }
}
