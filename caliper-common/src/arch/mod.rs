//! Everything about registers and machine code that the walk depends on.
//!
//! The eBPF programs are built once for each processor, which `bpf_target_arch` names.

mod registers;
pub(crate) mod saved;

pub use registers::RuntimeRegisters;

#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
mod arm64;
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub use arm64::*;

#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
mod x86_64;
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub use x86_64::*;
