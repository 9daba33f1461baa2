//! Small conveniences of the programs that watch the scheduler.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as helper;

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no argument.
    unsafe { helper::bpf_ktime_get_ns() }
}

/// A pointer as a number, of which the verifier knows nothing and so allows any use.
#[inline(always)]
pub fn plain_address(pointer: *mut c_void) -> u64 {
    crate::kernel::read(&raw const pointer as u64)
}
