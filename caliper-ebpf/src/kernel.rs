//! Reads the kernel's memory and the settings that user space has written, by safe forms of the helpers.

use core::ffi::c_void;
use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::helpers::generated as helper;
use bytemuck::{Pod, Zeroable};
use caliper_common::config::Config;
use caliper_common::record::Header;

// SAFETY: `Config` is `Pod`, so all zeros is a value.
#[unsafe(no_mangle)]
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// A field of the configuration. The verifier knows its value, and drops the code that it rules out.
macro_rules! config {
    ($($field:ident).+) => {
        $crate::kernel::read_volatile(&$crate::kernel::CONFIG.$($field).+)
    };
}

/// Reads a field of a kernel struct, by its name in `Offsets`.
macro_rules! field {
    ($base:expr, $name:ident) => {
        $crate::kernel::Pointer::field($base, $crate::kernel::config!(offsets.$name))
    };
}

pub(crate) use {config, field};

/// The two ways to read a field of a kernel struct.
pub trait Pointer: Pod {
    /// A bad pointer gives zeros.
    fn field<T: Pod>(self, offset: u32) -> T;

    fn address(self) -> u64;
}

/// Any address. Each field costs a call of a helper.
impl Pointer for u64 {
    #[inline(always)]
    fn field<T: Pod>(self, offset: u32) -> T {
        read(self + u64::from(offset))
    }

    #[inline(always)]
    fn address(self) -> u64 {
        self
    }
}

/// One whose type the verifier knows, as it does that of each pointer read through it. A field
/// costs one load. The verifier refuses an offset that it cannot tell, or that is no field's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Typed(pub u64);

impl Pointer for Typed {
    #[inline(always)]
    fn field<T: Pod>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the load against the type, and the kernel catches its fault.
        unsafe { core::ptr::read_volatile((self.0 + u64::from(offset)) as *const T) }
    }

    #[inline(always)]
    fn address(self) -> u64 {
        self.0
    }
}

/// Loads a value that the compiler must not assume to know.
#[inline(always)]
pub fn read_volatile<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(value) }
}

/// For a counter in a map that a probe's program changes, as another run of it may preempt that.
#[inline(always)]
pub fn add_atomically(counter: &mut u64, amount: u64) {
    // SAFETY: a reference is valid for writes.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, amount) };
}

/// Reads kernel memory. A bad address gives zeros.
#[inline(always)]
pub fn read<T: Pod>(address: u64) -> T {
    let mut value = T::zeroed();
    read_into(&mut value, address);
    value
}

#[inline(always)]
pub fn read_into<T: Pod>(value: &mut T, address: u64) {
    let size = size_of::<T>() as u32;
    // SAFETY: the helper checks the source, and any bytes make a valid `T`.
    unsafe { helper::bpf_probe_read_kernel((&raw mut *value).cast(), size, address as _) };
}

/// Reads a C string, and gives its length with the final zero, or 0.
#[inline(always)]
pub fn read_string(bytes: &mut [u8], address: u64) -> u64 {
    let (buffer, size) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
    // SAFETY: the helper checks the source, and writes at most `size` bytes.
    unsafe { helper::bpf_probe_read_kernel_str(buffer, size, address as _) }.max(0) as u64
}

/// Reads the current process's memory, if it is resident.
#[inline(always)]
pub fn read_user(bytes: &mut [u8], address: u64) -> bool {
    let (buffer, size) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
    // SAFETY: the helper checks the source, and writes `size` bytes.
    unsafe { helper::bpf_probe_read_user(buffer, size, address as _) == 0 }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no argument.
    unsafe { helper::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the helper takes no argument.
    unsafe { helper::bpf_get_prandom_u32() }
}

#[inline(always)]
pub fn own_cpu() -> u32 {
    // SAFETY: the helper takes no argument.
    unsafe { helper::bpf_get_smp_processor_id() }
}

/// A pointer as a number, of which the verifier knows nothing and so allows any use.
#[inline(always)]
pub fn plain_address(pointer: *mut c_void) -> u64 {
    read(&raw const pointer as u64)
}

#[inline(always)]
pub fn header(kind: u32) -> Header {
    let (cpu, time_ns) = (own_cpu(), now_ns());
    Header { kind, cpu, time_ns }
}

/// The body of a loop that the verifier checks once, rather than for each round.
pub trait Loop: Sized {
    /// Gives false to stop.
    fn round(&mut self, index: u32) -> bool;

    #[inline(always)]
    fn repeat(&mut self, limit: u32) {
        #[inline(never)]
        extern "C" fn callback<L: Loop>(index: u32, state: &mut L) -> u64 {
            // The verifier must see that the result is 0 or 1.
            core::hint::black_box(u64::from(!state.round(index))) & 1
        }
        let callback = callback::<Self> as *mut c_void;
        // SAFETY: the helper passes `self` to the callback, and only until it returns.
        unsafe { helper::bpf_loop(limit, callback, (&raw mut *self).cast(), 0) };
    }
}
