//! The maps that user space reads or writes, and the ways into the ring buffers.

use aya_ebpf::bindings::{
    BPF_F_NO_PREALLOC, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf};
use caliper_common::config::{
    LIFECYCLE_RING_BYTES, MAX_CGROUP_RULES, MAX_MAPPED_IMAGES, MAX_MEMBERS, MAX_NODES,
    MAX_SAMPLERS, RANGES_PER_NODE, Window, window,
};
use caliper_common::record::ImageKey;
use caliper_common::statistics::{Outcome, SampleStatistics, error_counter};
use caliper_common::table::{Mappings, Node, NodeKey, RangeKey};

use crate::kernel::{add_atomically, config};

/// The PIDs of the measured tree.
#[map]
pub static MEMBERS: HashMap<u32, u8> = HashMap::with_max_entries(MAX_MEMBERS, BPF_F_NO_PREALLOC);

/// Images that user space has ruled out. One that is forgotten is only sampled in vain.
#[map]
pub static MUTED: LruHashMap<ImageKey, u8> = LruHashMap::with_max_entries(8192, 0);

/// 1 includes a cgroup and those below it, and 0 excludes them.
#[map]
pub static CGROUP_RULES: HashMap<u64, u8> =
    HashMap::with_max_entries(MAX_CGROUP_RULES, BPF_F_NO_PREALLOC);

#[map]
pub static MAPPINGS: HashMap<ImageKey, Mappings> =
    HashMap::with_max_entries(MAX_MAPPED_IMAGES, BPF_F_NO_PREALLOC);

#[map]
pub static RANGES: HashMap<RangeKey, u32> =
    HashMap::with_max_entries(RANGES_PER_NODE * MAX_NODES, BPF_F_NO_PREALLOC);

#[map]
pub static NODES: HashMap<NodeKey, Node> = HashMap::with_max_entries(MAX_NODES, BPF_F_NO_PREALLOC);

#[map]
pub static STATISTICS: PerCpuArray<SampleStatistics> =
    PerCpuArray::with_max_entries(2 * MAX_SAMPLERS, 0);

#[map]
pub static WINDOWS: Array<Window> = Array::with_max_entries(window::COUNT, 0);

#[map]
static ERROR_COUNTERS: PerCpuArray<u64> = PerCpuArray::with_max_entries(error_counter::COUNT, 0);

/// Apart from the samples, so that a flood of those does not cost process records.
#[map]
static LIFECYCLE: RingBuf = RingBuf::with_byte_size(LIFECYCLE_RING_BYTES, 0);

/// In a non-maskable interrupt a ring buffer only tries its lock, so CPUs share as few as they can.
/// They are not in a map of maps, as each insert there waits for an RCU grace period. User space
/// sizes those that it uses.
macro_rules! sample_rings {
    ($($index:pat => $name:ident,)*) => {
        $(
            #[map]
            static $name: RingBuf = RingBuf::with_byte_size(4096, 0);
        )*

        #[inline(always)]
        pub fn sample_ring(cpu: u32) -> &'static RingBuf {
            let rings = config!(rings);
            match cpu & rings.wrapping_sub(1) {
                $($index => &$name,)*
            }
        }
    };
}

sample_rings! {
    0 => SAMPLES_0,
    1 => SAMPLES_1,
    2 => SAMPLES_2,
    3 => SAMPLES_3,
    4 => SAMPLES_4,
    5 => SAMPLES_5,
    6 => SAMPLES_6,
    _ => SAMPLES_7,
}

#[inline(always)]
pub fn unread_bytes(ring: &RingBuf) -> u64 {
    ring.query(BPF_RB_AVAIL_DATA.into())
}

/// User space polls: it is woken only for what is urgent, or when a ring is a quarter full.
#[inline(always)]
pub fn send(ring: &RingBuf, ring_bytes: u32, record: &[u8], urgent: bool) -> bool {
    let wake = urgent || unread_bytes(ring) > u64::from(ring_bytes / 4);
    let flags = if wake {
        BPF_RB_FORCE_WAKEUP
    } else {
        BPF_RB_NO_WAKEUP
    };
    ring.output::<[u8]>(record, flags.into()).is_ok()
}

#[inline(always)]
pub fn send_lifecycle(record: &[u8], urgent: bool) {
    if !send(&LIFECYCLE, LIFECYCLE_RING_BYTES, record, urgent) {
        count_error(error_counter::LOST_RECORD);
    }
}

#[inline(always)]
pub fn count_error(index: u32) {
    if let Some(count) = own_slot(&ERROR_COUNTERS, index) {
        add_atomically(count, 1);
    }
}

/// For a program that can be preempted.
#[inline(always)]
pub fn count_atomically(statistics: &mut SampleStatistics, outcome: Outcome, weight: u64) {
    if let Some(own) = statistics.outcomes.get_mut(outcome as usize) {
        add_atomically(&mut own.samples, 1);
        add_atomically(&mut own.weight, weight);
    }
}

/// This CPU's element of an array.
#[inline(always)]
#[expect(clippy::mut_from_ref, reason = "the memory is the kernel's")]
pub fn own_slot<T>(array: &'static PerCpuArray<T>, index: u32) -> Option<&'static mut T> {
    // SAFETY: a program stays on its CPU and is never nested in itself, and each scratch element
    // belongs to one program.
    array.get_ptr_mut(index).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
pub fn lookup<K, V>(map: &'static HashMap<K, V>, key: &K) -> Option<&'static V> {
    // SAFETY: the memory stays valid while the program runs. User space may replace the value
    // meanwhile, which readers of the large values check for.
    unsafe { map.get(key) }
}

/// The entry of one thread.
#[inline(always)]
#[expect(clippy::mut_from_ref, reason = "the memory is the kernel's")]
pub fn entry<K, V>(map: &'static HashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: the memory stays valid while the program runs. A thread does one thing at a time, and
    // so does the scheduler to it.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}
