//! A CPU that goes offline takes its perf events with it, also if it returns a moment later.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;

/// Rises with each step that any CPU takes towards online or offline.
#[map]
static HOTPLUG_STEPS: Array<u64> = Array::with_max_entries(1, 0);

#[raw_tracepoint(tracepoint = "cpuhp_exit")]
pub fn cpuhp_exit(_: RawTracePointContext) -> u32 {
    if let Some(steps) = HOTPLUG_STEPS.get_ptr_mut(0) {
        // SAFETY: the element is valid, and the kernel takes one such step at a time.
        unsafe { *steps += 1 };
    }
    0
}
