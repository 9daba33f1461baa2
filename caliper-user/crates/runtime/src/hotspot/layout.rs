//! What the walk needs to know of a running HotSpot.

use caliper_common::runtime::hotspot::{Heap, Layout, MAX_HEAPS};

use super::tables::Tables;
use crate::memory::Memory;

/// The start and the size of the interpreter, which is made after the code heaps.
fn interpreter(tables: &Tables, memory: Memory) -> Option<(u64, u64)> {
    let queue = memory.word(tables.address("AbstractInterpreter::_code")?, 0)?;
    let start = memory.word(queue, tables.offset(&["StubQueue::_stub_buffer"])?)?;
    let bytes = memory.int(queue, tables.offset(&["StubQueue::_buffer_limit"])?)?;
    Some((start, bytes.into()))
}

/// The version of Java, once all is in place. The interpreter gives back the room that it has not used,
/// for other code, and has done so when the second thread starts.
pub fn started_version(tables: &Tables, memory: Memory) -> Option<u32> {
    let value = |name| memory.int(tables.address(name)?, 0);
    value("Threads::_number_of_threads").filter(|&threads| threads >= 2)?;
    let major = value("Abstract_VM_Version::_vm_major_version").filter(|&major| major != 0)?;
    // Java 8 has HotSpot 25, whose code cache is one heap.
    Some(match tables.address("CodeCache::_heap") {
        Some(_) => major.saturating_sub(17),
        None => major,
    })
}

pub fn read(tables: &Tables, major: u32, memory: Memory) -> Option<Layout> {
    let offset = |name| tables.offset(&[name]);
    let block_bytes = offset("HeapBlock")?;
    let blob = |names: &[&str]| Some(block_bytes + tables.offset(names)?);
    let (interpreter_start, interpreter_bytes) = interpreter(tables, memory)?;
    let deoptimize = blob(&[
        "nmethod::_deoptimize_offset",
        "CompiledMethod::_deopt_handler_begin",
        "nmethod::_deopt_handler_offset",
    ])?;
    let mut layout = Layout {
        interpreter_start,
        interpreter_bytes,
        major,
        bytecode_slot: if major == 8 { 56 } else { 64 },
        block_bytes,
        block_used: offset("HeapBlock::Header::_used")?,
        method_bytes: offset("nmethod")?,
        size: blob(&["CodeBlob::_size"])?,
        header_size: blob(&["CodeBlob::_header_size"])?,
        frame_size: blob(&["CodeBlob::_frame_size"])?,
        code: blob(&["CodeBlob::_code_begin", "CodeBlob::_code_offset"])?,
        deoptimize,
        deoptimize_handle: blob(&[
            "nmethod::_deoptimize_mh_offset",
            "CompiledMethod::_deopt_mh_handler_begin",
            "nmethod::_deopt_mh_handler_offset",
        ])
        .unwrap_or(deoptimize),
        verified_entry: blob(&[
            "nmethod::_verified_entry_point",
            "nmethod::_verified_entry_offset",
        ])?,
        original_pc: blob(&["nmethod::_orig_pc_offset"])?,
        compile_id: blob(&["nmethod::_compile_id"])?,
        ..Layout::default()
    };
    let (space, map) = (offset("CodeHeap::_memory")?, offset("CodeHeap::_segmap")?);
    let (low, high) = (
        offset("VirtualSpace::_low_boundary")?,
        offset("VirtualSpace::_high_boundary")?,
    );
    let (mut lowest, mut highest) = (u64::MAX, 0);
    for (slot, heap) in layout.heaps.iter_mut().zip(heaps(tables, memory)?) {
        let (start, end) = (
            memory.word(heap, space + low)?,
            memory.word(heap, space + high)?,
        );
        *slot = Heap {
            start,
            bytes: end.checked_sub(start)?,
            segment_map: memory.word(heap, map + low)?,
        };
        layout.segment_shift = memory.int(heap, offset("CodeHeap::_log2_segment_size")?)?;
        lowest = lowest.min(start);
        highest = highest.max(end);
    }
    layout.heaps_start = lowest;
    layout.heaps_bytes = highest.checked_sub(lowest)?;
    Some(layout)
}

fn heaps(tables: &Tables, memory: Memory) -> Option<Vec<u64>> {
    if let Some(only) = tables.address("CodeCache::_heap") {
        return Some(vec![memory.word(only, 0)?]);
    }
    let array = memory.word(tables.address("CodeCache::_heaps")?, 0)?;
    let length = tables.offset(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
    let length = memory
        .int(array, length)
        .filter(|&length| length <= MAX_HEAPS as u32)?;
    let heaps = memory.word(array, tables.offset(&["GrowableArray<int>::_data"])?)?;
    (0..length)
        .map(|index| memory.word(heaps, 8 * index))
        .collect()
}
