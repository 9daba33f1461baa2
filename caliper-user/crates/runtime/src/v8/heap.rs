//! The objects of V8's heap. A pointer to one has its low bit set, and an integer is in the upper half
//! of its word.

use caliper_common::runtime::v8::is_pointer;

use super::offsets::Offsets;
use super::positions;
use crate::memory::{LARGEST_TABLE, Memory};

const ARRAY_START: u32 = 16;
/// A string may be made of others, as deeply as this.
const MOST_PARTS: usize = 4096;

/// The bits of a string's type.
mod string {
    pub const END: u16 = 128;
    pub const SHAPE: u16 = 7;
    pub const SEQUENTIAL: u16 = 0;
    pub const CONCATENATED: u16 = 1;
    pub const EXTERNAL: u16 = 2;
    pub const SLICED: u16 = 3;
    pub const THIN: u16 = 5;
    pub const ONE_BYTE: u16 = 8;
    pub const UNCACHED: u16 = 16;
}

/// Some characters of a string.
pub struct Stretch {
    pub address: u64,
    pub length: u64,
    /// Of each, in bytes.
    pub width: u64,
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub memory: Memory<'a>,
    pub offsets: &'a Offsets,
}

impl Heap<'_> {
    pub fn field(self, object: u64, offset: u32) -> Option<u64> {
        self.memory
            .word(is_pointer(object).then(|| object - 1)?, offset)
    }

    pub fn integer(self, object: u64, offset: u32) -> Option<u32> {
        let word = self
            .field(object, offset)
            .filter(|&word| word as u32 == 0)?;
        Some((word >> 32) as u32)
    }

    /// `None` for an object that has been moved, which has its new address in place of its map.
    pub fn kind(self, object: u64) -> Option<u16> {
        self.kind_of_map(self.field(object, 0)?)
    }

    pub fn kind_of_map(self, map: u64) -> Option<u16> {
        Some(self.field(map, 12)? as u16)
    }

    pub fn of_kind(self, object: u64, kind: u16) -> Option<u64> {
        (self.kind(object)? == kind).then_some(object)
    }

    /// Recent versions keep it as a plain number.
    pub fn length(self, array: u64) -> Option<u32> {
        (self.integer(array, 8)).or_else(|| Some(self.field(array, 8)? as u32))
    }

    /// A weak pointer is given as a strong one.
    pub fn element(self, array: u64, index: u32) -> Option<u64> {
        let offset = index.checked_mul(8)?.checked_add(ARRAY_START)?;
        (index < self.length(array)?).then_some(self.field(array, offset)? & !2)
    }

    pub fn byte_array(self, array: u64) -> Option<Vec<u8>> {
        self.kind(array)
            .filter(|kind| self.offsets.types.byte_arrays.contains(kind))?;
        let start = array.wrapping_add(u64::from(ARRAY_START) - 1);
        self.memory
            .bytes(start, self.length(array)?.into(), LARGEST_TABLE)
    }

    /// A function that has been compiled for the baseline keeps its bytecode in that code.
    pub fn bytecode_of(self, shared: u64) -> Option<u64> {
        let (offsets, types) = (self.offsets, &self.offsets.types);
        let mut data = self.field(shared, offsets.walk.shared_data)?;
        if self.kind(data)? == types.code {
            data = self.field(data, offsets.code_data)?;
        }
        self.bytecode_in(data)
    }

    /// The bytecode itself, or the record that has it and a copy of the interpreter's entry.
    pub fn bytecode_in(self, data: u64) -> Option<u64> {
        let bytecode = |object| self.of_kind(object, self.offsets.types.bytecode);
        bytecode(data).or_else(|| bytecode(self.field(data, 8)?))
    }

    pub fn position_in_bytecode(self, bytecode: u64, offset: u32) -> Option<u32> {
        let table = self.byte_array(self.field(bytecode, self.offsets.bytecode_positions)?)?;
        positions::find(&table, self.offsets.version, offset)?.offset()
    }

    /// Where the characters of a string are, in order.
    pub fn stretches(self, string: u64) -> Option<Vec<Stretch>> {
        let length = |string| Some(self.field(string, 8)? >> 32);
        let (mut stretches, mut waiting) = (Vec::new(), vec![(string, 0, length(string)?)]);
        for _ in 0..MOST_PARTS {
            let Some((string, skipped, count)) = waiting.pop() else {
                return Some(stretches);
            };
            let kind = self.kind(string).filter(|&kind| kind < string::END)?;
            let width = if kind & string::ONE_BYTE == 0 { 2 } else { 1 };
            let start = match kind & string::SHAPE {
                string::SEQUENTIAL => string.wrapping_add(15),
                string::EXTERNAL if kind & string::UNCACHED == 0 => self.field(string, 24)?,
                string::THIN => {
                    waiting.push((self.field(string, 16)?, skipped, count));
                    continue;
                }
                string::SLICED => {
                    let skipped = skipped + u64::from(self.integer(string, 24)?);
                    waiting.push((self.field(string, 16)?, skipped, count));
                    continue;
                }
                string::CONCATENATED if skipped == 0 => {
                    for part in [self.field(string, 24)?, self.field(string, 16)?] {
                        waiting.push((part, 0, length(part)?));
                    }
                    continue;
                }
                _ => return None,
            };
            stretches.push(Stretch {
                address: start.wrapping_add(skipped * width),
                length: count,
                width,
            });
        }
        None
    }

    pub fn string(self, string: u64) -> Option<String> {
        let mut units = Vec::new();
        for stretch in self.stretches(string)? {
            let room = 2 * (crate::memory::LONGEST_NAME.checked_sub(units.len() as u64)?);
            let bytes =
                (self.memory).bytes(stretch.address, stretch.length * stretch.width, room)?;
            let unit = |bytes: &[u8]| {
                bytes
                    .iter()
                    .rfold(0, |sum, &byte| sum << 8 | u16::from(byte))
            };
            units.extend(bytes.chunks(stretch.width as usize).map(unit));
        }
        Some(String::from_utf16_lossy(&units))
    }
}
