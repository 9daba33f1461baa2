//! The lines of an instruction sequence.

use caliper_binary::number;
use caliper_common::runtime::ruby::offset;

use super::objects::Version;
use crate::function::{LineTable, Lines};
use crate::memory::{LARGEST_TABLE, Memory};

const ENTRY_BYTES: usize = 12;
/// The index has a count of 7 bits for each of the first positions, nine in a word.
const COUNTED: usize = 54;
const COUNT_BYTES: usize = 48;
/// For the rest it has blocks: 16 bytes of counts, and a bit for each position at which an entry starts.
const BLOCK_BYTES: usize = 80;
const BLOCK_POSITIONS: usize = 512;

/// A frame's position is that of its next instruction, so each line starts one later than its entry.
pub fn read(memory: Memory, body: u64, version: Version) -> Option<Lines> {
    let info = if version == Version::V3_1 { 120 } else { 112 };
    let (size, count) = (
        memory.int(body, offset::BODY_SIZE)?,
        memory.int(body, info + 16)?,
    );
    let bytes = u64::from(count) * ENTRY_BYTES as u64;
    let entries = memory.bytes(memory.word(body, info)?, bytes, LARGEST_TABLE)?;
    let mut starts = vec![0];
    if count > 1 {
        let (counted, rest) = (
            (size as usize).min(COUNTED),
            (size as usize).saturating_sub(COUNTED),
        );
        let bytes = counted.div_ceil(9) * 8 + rest.div_ceil(BLOCK_POSITIONS) * BLOCK_BYTES;
        let index = memory.bytes(memory.word(body, info + 24)?, bytes as u64, LARGEST_TABLE)?;
        starts = entry_starts(&index, size as usize)
            .take(count as usize)
            .collect();
    }
    let mut table = LineTable::default();
    for (start, entry) in starts.into_iter().zip(entries.chunks(ENTRY_BYTES)) {
        let line = (number(entry, 0, 4)? as u32).cast_signed();
        table.add(start + u32::from(start != 0), line.into());
    }
    Some(table.finish())
}

fn entry_starts(index: &[u8], size: usize) -> impl Iterator<Item = u32> {
    let count =
        |position: usize| Some(number(index, position / 9 * 8, 8)? >> (position % 9 * 7) & 127);
    let is_start = move |&position: &usize| match position.checked_sub(COUNTED) {
        None => position == 0 || count(position) != count(position - 1),
        Some(bit) => {
            let block = COUNT_BYTES + bit / BLOCK_POSITIONS * BLOCK_BYTES;
            let byte = index.get(block + 16 + bit % BLOCK_POSITIONS / 8);
            byte.is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
        }
    };
    (0..size).filter(is_start).map(|position| position as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_start_where_a_count_rises_or_a_bit_is_set() {
        let mut index = vec![0; COUNT_BYTES + 2 * BLOCK_BYTES];
        for position in 0..COUNTED {
            let count: u64 = 1 + u64::from(position >= 3) + u64::from(position >= 18);
            let word = number(&index, position / 9 * 8, 8).unwrap() | count << (position % 9 * 7);
            index[position / 9 * 8..][..8].copy_from_slice(&word.to_le_bytes());
        }
        index[COUNT_BYTES + 16] = 0b101;
        index[COUNT_BYTES + BLOCK_BYTES + 17] = 1;
        assert_eq!(
            Vec::from_iter(entry_starts(&index, 600)),
            [0, 3, 18, 54, 56, 574]
        );
    }
}
