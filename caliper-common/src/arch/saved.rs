//! What a rule says about the registers that a frame has saved.

/// How many of a rule's bits say where they are.
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub const SAVED_BITS: u32 = 10;
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub const SAVED_BITS: u32 = 8;

/// The addresses at which a frame has saved its caller's registers. `None` is a value that is still
/// in the link register or the frame pointer.
pub struct SavedAt {
    pub pc: Option<u64>,
    pub fp: Option<u64>,
}
