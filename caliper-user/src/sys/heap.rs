//! Caliper's own memory.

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

/// Lets go of the pages of our own code and constants. Those that are still needed come back from
/// the page cache.
pub fn release_code() {
    /// The first object is the executable.
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the loader describes an object, and that has so many headers.
        let (base, headers) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info.dlpi_addr, headers)
        };
        let is_constant =
            |it: &&libc::Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0;
        for segment in headers.iter().filter(is_constant) {
            let (start, page) = (base + segment.p_vaddr, super::host::page_size());
            let pages = start.next_multiple_of(page)..(start + segment.p_filesz) / page * page;
            let length = pages.end.saturating_sub(pages.start) as usize;
            // SAFETY: nothing has written to these pages, so they come back the same.
            unsafe { libc::madvise(pages.start as *mut _, length, libc::MADV_DONTNEED) };
        }
        1
    }
    // SAFETY: the function has the type that is asked for, and takes no data.
    unsafe { libc::dl_iterate_phdr(Some(first), std::ptr::null_mut()) };
}
