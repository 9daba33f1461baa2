//! Caliper's own memory.

use super::procfs;

/// Hands freed memory back to the kernel, which glibc does only for the top of a heap unless asked.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that has been freed.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has large blocks go back to the kernel when they are freed. Left to itself, glibc would keep
/// ever larger ones, and each thread's heap would stay at its peak.
pub fn keep_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only changes how later blocks are placed.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Lets go of the pages of our own code. Those that are still needed come back from the page cache.
pub fn release_code() {
    let regions = procfs::executable_regions(std::process::id()).unwrap_or_default();
    let here = release_code as *const () as u64;
    if let Some(code) = regions.iter().find(|it| it.range.contains(&here)) {
        let (start, length) = (code.range.start, code.range.end - code.range.start);
        // SAFETY: the pages are a read-only view of the executable, so they come back the same.
        unsafe { libc::madvise(start as *mut _, length as usize, libc::MADV_DONTNEED) };
    }
}
