//! The two ways to read a field of a kernel struct.

use bytemuck::{Pod, Zeroable};

use crate::kernel::read;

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
