//! The sampled blocks that have not been freed.
//!
//! The map has the last word. User space calls a block live only if it is still here, so a record
//! that is lost cannot make a leak.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use caliper_common::heap::{BlockChange, BlockKey, MAX_BLOCKS, change, role, total};
use caliper_common::record::kind;

use super::state::{Thread, add, control};
use crate::kernel::{config, field, header};
use crate::maps::{sample_ring, send};
use crate::task::Task;

#[map]
static HEAP_BLOCKS: HashMap<BlockKey, u64> =
    HashMap::with_max_entries(MAX_BLOCKS, BPF_F_NO_PREALLOC);

#[inline(always)]
fn key(address: u64) -> BlockKey {
    let task = Task::typed();
    let owner = task.image(field!(task.0, task_tgid));
    BlockKey { owner, address }
}

#[inline(always)]
fn is_tracking() -> bool {
    control().is_some_and(|control| control.tracks_blocks != 0)
}

/// Gives whether it was a sampled block.
#[inline(never)]
pub fn free(address: u64) -> bool {
    let key = key(address);
    // A lookup takes no lock, and nearly always finds nothing.
    let was_sampled = HEAP_BLOCKS.get_ptr(key).is_some() && HEAP_BLOCKS.remove(key).is_ok();
    if was_sampled {
        announce(change::FREED, address, 0, 0);
    }
    was_sampled
}

/// Part of a mapping can go, so user space keeps those by itself.
#[inline(always)]
pub fn unmap(address: u64, bytes: u64) {
    if is_tracking() && !announce(change::UNMAPPED, address, bytes, 0) {
        add(total::LOST_UNMAPS, 1);
    }
}

#[inline(always)]
pub fn place(thread: &Thread, address: u64) {
    let is_mapping = thread.role == u64::from(role::MAP);
    if !is_mapping && free(address) {
        add(total::UNSEEN_FREES, 1);
    }
    if thread.sample_ns == 0 {
        return;
    }
    let is_tracked = is_tracking()
        && (is_mapping
            || HEAP_BLOCKS
                .insert(key(address), thread.sample_ns, 0)
                .is_ok());
    let change = if is_tracked {
        change::PLACED
    } else {
        change::UNTRACKED
    };
    if !announce(change, address, thread.bytes, thread.sample_ns) {
        let _ = HEAP_BLOCKS.remove(key(address));
    }
}

/// Gives whether it was sent.
#[inline(never)]
pub fn announce(change: u32, address: u64, bytes: u64, sample_ns: u64) -> bool {
    let task = Task::typed();
    let record = BlockChange {
        header: header(kind::BLOCK),
        image: task.image(task.pid()),
        block: key(address),
        bytes,
        sample_ns,
        tid: task.tid(),
        change,
    };
    let ring = sample_ring(record.header.cpu);
    send(
        ring,
        config!(ring_bytes),
        bytemuck::bytes_of(&record),
        false,
    )
}
