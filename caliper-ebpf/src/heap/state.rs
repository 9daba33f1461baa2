//! What the probes in an allocator keep between hits.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use bytemuck::{Pod, Zeroable};
use caliper_common::config::MAX_THREADS;
use caliper_common::heap::{Call, Control, Countdown, Totals};

use crate::kernel::{add_atomically, config};
use crate::maps::{entry, own_slot};

#[map]
static HEAP_CONTROL: Array<Control> = Array::with_max_entries(1, 0);

#[map]
static HEAP_TOTALS: PerCpuArray<Totals> = PerCpuArray::with_max_entries(1, 0);

/// By the host's thread ID.
#[map]
static HEAP_THREADS: HashMap<u32, Thread> =
    HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

/// A thread, and its outermost call of an allocator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Thread {
    pub countdown: Countdown,
    pub call: Call,
    pub role: u64,
    pub bytes: u64,
    pub destination: u64,
    pub period: u64,
    /// 0 unless a sample of the call has been sent.
    pub sample_ns: u64,
}

#[inline(always)]
fn own_id() -> u32 {
    // SAFETY: the helper takes no argument.
    unsafe { helper::bpf_get_current_pid_tgid() as u32 }
}

/// Inlined, its zeros would be on the stack all through a hit, which is more than Linux 6.1 allows.
#[inline(never)]
fn add_thread() {
    let _ = HEAP_THREADS.insert(own_id(), Thread::zeroed(), 0);
}

impl Thread {
    #[inline(always)]
    pub fn current() -> Option<&'static mut Self> {
        entry(&HEAP_THREADS, &own_id())
    }

    #[inline(always)]
    pub fn current_or_new() -> Option<&'static mut Self> {
        Self::current().or_else(|| {
            add_thread();
            Self::current()
        })
    }
}

/// Call it as a thread exits.
#[inline(always)]
pub fn forget_thread() {
    if config!(probes_heap) != 0 {
        let _ = HEAP_THREADS.remove(own_id());
    }
}

#[inline(always)]
pub fn control() -> Option<&'static Control> {
    HEAP_CONTROL.get(0)
}

/// To a [`total`](caliper_common::heap::total).
#[inline(always)]
pub fn add(index: usize, amount: u64) {
    if let Some(total) = own_slot(&HEAP_TOTALS, 0).and_then(|totals| totals.get_mut(index)) {
        add_atomically(total, amount);
    }
}
