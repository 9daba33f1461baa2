//! Caliper's own heap.

/// Hands freed memory back to the kernel, which glibc does only for the top of a heap unless asked.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that has been freed.
    unsafe {
        libc::malloc_trim(0);
    }
}
