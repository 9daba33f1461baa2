//! Caliper's own memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::{Mutex, MutexGuard};

use super::host::page_size;

/// The system's allocator, but whole pages of zeros take no memory until they are written.
/// Polars keeps 8 MiB of those, which [`System`] would fill by hand.
pub struct Allocator;

// SAFETY: every block is `System`'s, and the callers' promises are passed on to it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // No page is smaller than 4 KiB, which spares nearly every block the question.
        let is_pages = |bytes: usize| bytes >= 4096 && (bytes as u64).is_multiple_of(page_size());
        // SAFETY: see above. The heap is private and anonymous, so discarded pages come back as
        // zeros, and these pages are the block's alone.
        unsafe {
            if !is_pages(layout.align()) || !is_pages(layout.size()) {
                return System.alloc_zeroed(layout);
            }
            let block = System.alloc(layout);
            if !block.is_null()
                && libc::madvise(block.cast(), layout.size(), libc::MADV_DONTNEED) != 0
            {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }
}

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

/// Makes [`release_code`] wait. A probe in our own code is in a copy of its page, which would go too.
pub fn keep_code() -> MutexGuard<'static, ()> {
    static CODE: Mutex<()> = Mutex::new(());
    caliper_base::threads::lock(&CODE)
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
        let is_constant = |header: &&libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0
        };
        for segment in headers.iter().filter(is_constant) {
            let start = base + segment.p_vaddr;
            let page = page_size();
            let pages = start.next_multiple_of(page)..(start + segment.p_filesz) / page * page;
            let length = pages.end.saturating_sub(pages.start) as usize;
            // SAFETY: nothing has written to these pages, so they come back the same.
            unsafe { libc::madvise(pages.start as *mut _, length, libc::MADV_DONTNEED) };
        }
        1
    }
    let _unprobed = keep_code();
    // SAFETY: the function has the type that is asked for, and takes no data.
    unsafe { libc::dl_iterate_phdr(Some(first), std::ptr::null_mut()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_zeros_are_not_resident_and_hold_nothing_of_an_earlier_block() {
        let page = page_size() as usize;
        let layout = Layout::from_size_align(4 * page, page).unwrap();
        for _ in 0..3 {
            let mut resident = [1u8; 4];
            // SAFETY: the block has four pages, and is freed once.
            unsafe {
                let block = Allocator.alloc_zeroed(layout);
                libc::mincore(block.cast(), layout.size(), resident.as_mut_ptr());
                assert_eq!(resident, [0; 4]);
                let bytes = std::slice::from_raw_parts_mut(block, layout.size());
                assert!(bytes.iter().all(|&byte| byte == 0));
                bytes.fill(0xff);
                Allocator.dealloc(block, layout);
            }
        }
    }
}
