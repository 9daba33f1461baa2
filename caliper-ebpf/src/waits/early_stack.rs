//! Keeps the user frames that were walked as a thread left the CPU, when the length of its wait was still
//! unknown. A stack that is too deep to keep, or that has to be copied, goes ahead in a record of its own.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray};
use caliper_common::config::MAX_THREADS;
use caliper_common::record::{MAX_KERNEL_FRAMES, Sample, flag, kind};
use caliper_common::status::StackStatus;

use super::object::{Argument, Detail};
use crate::kernel::{header, read_into, read_volatile};
use crate::maps::{entry, own_slot};
use crate::scratch::{Scratch, submit};
use crate::stack::capture_kernel;
use crate::task::Task;
use crate::user::User;

/// As many as leave an entry within 2 KiB, which is one of the allocator's sizes.
const KEPT_FRAMES: usize = 224;

#[repr(C)]
struct Kept {
    begun_ns: u64,
    argument: Argument,
    sample: Sample,
    frames: [u64; KEPT_FRAMES],
}

/// By the address of the task.
#[map]
static EARLY_STACKS: HashMap<u64, Kept> = HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

/// A new entry, which is too large for the stack.
#[map]
static NO_STACK: PerCpuArray<Kept> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn forget(task: Task) {
    let _ = EARLY_STACKS.remove(task.0);
}

/// Takes the sample and its user frames. If there is no room, [`restore`] fails.
#[inline(never)]
pub fn keep(scratch: &mut Scratch, thread: impl User) {
    let key = thread.task().0;
    let Some(kept) = entry(&EARLY_STACKS, &key).or_else(|| {
        EARLY_STACKS
            .insert(key, &*own_slot(&NO_STACK, 0)?, 0)
            .ok()?;
        entry(&EARLY_STACKS, &key)
    }) else {
        return;
    };
    kept.argument = Argument::of(scratch, thread);
    let sample = &mut scratch.record.sample;
    let words = usize::from(sample.user_frames) + usize::from(sample.runtime_words);
    if sample.flags & (flag::COPIED | flag::RUNTIME_AHEAD) != 0 || words > KEPT_FRAMES {
        sample.flags |= flag::BEGUN;
        if submit(scratch) {
            kept.begun_ns = scratch.record.sample.header.time_ns;
            read_into(&mut kept.sample, &raw const scratch.record.sample as u64);
            kept.sample.flags &= !(flag::COPIED | flag::RUNTIME_AHEAD | flag::BEGUN);
            kept.sample.flags |= flag::CONTINUED;
            kept.sample.user_frames = 0;
            kept.sample.runtime_words = 0;
            return;
        }
        scratch.record.sample.flags &= !flag::BEGUN;
        scratch.keep_leaf(StackStatus::CopyTruncated);
    }
    read_into(&mut kept.sample, &raw const scratch.record.sample as u64);
    read_into(&mut kept.frames, &raw const scratch.record.frames as u64);
}

/// Makes the sample of the thread's wait, with its kernel frames.
#[inline(never)]
pub fn restore(scratch: &mut Scratch, detail: &mut Detail, thread: impl User) -> bool {
    let Some(kept) = entry(&EARLY_STACKS, &thread.task().0) else {
        return false;
    };
    detail.wait.begun_ns = kept.begun_ns;
    detail.argument = kept.argument;
    read_into(&mut scratch.record.sample, &raw const kept.sample as u64);
    capture_kernel(scratch, thread);
    let record = &mut scratch.record;
    record.sample.header = header(kind::SAMPLE);
    let index = usize::from(read_volatile(&record.sample.kernel_frames)).min(MAX_KERNEL_FRAMES);
    if let Some(frames) = record.frames[index..].first_chunk_mut::<KEPT_FRAMES>() {
        read_into(frames, &raw const kept.frames as u64);
    }
    true
}
