//! From a program counter to the functions whose code it is.
//!
//! A function's own pointer to its code is no help: it leads elsewhere once the function has been
//! deoptimized, and never leads to code that was compiled for a running loop.

use caliper_binary::number;

use super::heap::Heap;
use super::positions::{self, Position};
use crate::memory::LARGEST_TABLE;

/// The objects that hold instructions start at multiples of this.
const ALIGNMENT: usize = 16;
const STEP: u64 = 4096;
const LONGEST_CODE: u64 = 2 << 20;
const DEEPEST: usize = 256;
/// An inlined call has its position, and the index of its function among the literals.
const INLINING_BYTES: usize = 16;

pub enum Compiled {
    /// Its bytecode, and the offset in that.
    Baseline(u64, Option<u32>),
    /// Each function with its position in the source, the innermost first.
    Optimized(Vec<(u64, Option<u32>)>),
}

#[derive(Default)]
pub struct CodeFinder {
    /// The map of the objects that hold instructions, once one has been found.
    map: Option<u64>,
}

impl CodeFinder {
    pub fn find(&mut self, heap: Heap, pc: u64, is_return: bool) -> Option<Compiled> {
        let (offsets, address) = (heap.offsets, pc.checked_sub(is_return.into())?);
        let holder = self.holder(heap, address)?;
        let code =
            (offsets.instructions_code).map_or(Some(holder), |field| heap.field(holder, field))?;
        let offset =
            (address - (holder - 1)).checked_sub(offsets.instructions_start.into())? as u32;
        if offset >= heap.field(code, offsets.code_size)? as u32 {
            return None;
        }
        let data = heap.field(code, offsets.code_data)?;
        let table = heap.byte_array(heap.field(code, offsets.code_positions)?);
        if let Some(bytecode) = heap.bytecode_in(data) {
            let start = bytecode.wrapping_add(u64::from(offsets.bytecode_start) - 1);
            let bytes = (heap.memory).bytes(start, heap.length(bytecode)?.into(), LARGEST_TABLE)?;
            let offset =
                positions::bytecode_offset(&table?, &bytes, &offsets.bytecode_sizes, offset);
            return Some(Compiled::Baseline(bytecode, offset));
        }
        let position = table.and_then(|table| positions::find(&table, offsets.version, offset));
        inlined(heap, data, position).map(Compiled::Optimized)
    }

    /// The nearest object before the address that holds instructions.
    fn holder(&mut self, heap: Heap, address: u64) -> Option<u64> {
        let is_map = |word| {
            let of_maps = heap.field(word, 0)?;
            Some(
                heap.field(of_maps, 0)? == of_maps
                    && heap.kind_of_map(word)? == heap.offsets.types.instructions,
            )
        };
        let mut end = address.checked_next_multiple_of(ALIGNMENT as u64)?;
        while address.saturating_sub(end) < LONGEST_CODE {
            let start = end.checked_sub(1)? / STEP * STEP;
            let bytes = heap.memory.bytes(start, end - start, STEP)?;
            for (index, slot) in bytes.chunks(ALIGNMENT).enumerate().rev() {
                let word = number(slot, 0, 8)?;
                if self
                    .map
                    .map_or_else(|| is_map(word) == Some(true), |map| map == word)
                {
                    self.map = Some(word);
                    return Some(start + (index * ALIGNMENT) as u64 + 1);
                }
            }
            end = start;
        }
        None
    }
}

fn inlined(
    heap: Heap,
    data: u64,
    mut position: Option<Position>,
) -> Option<Vec<(u64, Option<u32>)>> {
    let offsets = heap.offsets;
    let shared = |object| heap.of_kind(object, offsets.types.shared);
    let outermost = heap.element(data, offsets.data_shared)?;
    let outermost = shared(outermost).or_else(|| shared(heap.field(outermost, 8)?))?;
    let mut calls = Vec::new();
    if position.and_then(Position::inlining).is_some() {
        let table = heap.byte_array(heap.element(data, offsets.data_inlining)?)?;
        let literals = heap.element(data, offsets.data_literals)?;
        while let Some(index) = position.and_then(Position::inlining) {
            let call = table
                .get(index * INLINING_BYTES..)
                .filter(|_| calls.len() < DEEPEST)?;
            let function = match number(call, 8, 4)? as u32 {
                u32::MAX => outermost,
                literal => shared(heap.element(literals, literal)?)?,
            };
            calls.push((function, position.and_then(Position::offset)));
            position = Some(Position(number(call, 0, 8)?));
        }
    }
    calls.push((outermost, position.and_then(Position::offset)));
    Some(calls)
}
