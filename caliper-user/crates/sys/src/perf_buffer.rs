//! The ring buffer of a perf event.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::host::page_size;
use super::perf::PerfEvent;

const HEADER_BYTES: usize = 8;
/// The longest side-band record: a mapping with a path of 4,096 bytes.
const LONGEST_RECORD: u64 = 4096 + 128;

pub struct PerfBuffer {
    pub event: PerfEvent,
    /// A control page, then `size` bytes of records.
    memory: *mut u8,
    size: usize,
    unread: Vec<u8>,
}

// SAFETY: the mapping belongs to this value, and to no thread.
unsafe impl Send for PerfBuffer {}

impl PerfBuffer {
    /// `size` is a power of two, and whole pages.
    pub fn map(event: PerfEvent, size: usize) -> io::Result<Self> {
        let length = page_size() as usize + size;
        let fd = event.as_fd().as_raw_fd();
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let memory = unsafe { libc::mmap(null_mut(), length, access, libc::MAP_SHARED, fd, 0) };
        if memory == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            event,
            memory: memory.cast(),
            size,
            unread: Vec::new(),
        })
    }

    /// Hands over the type, flags and body of each new record. Gives true if the buffer was so full
    /// that records after these may have been lost: the kernel says so only with its next one.
    pub fn drain(&mut self, mut each: impl FnMut(u32, u16, &[u8])) -> bool {
        let control = self.memory.cast::<perf_event_mmap_page>();
        // SAFETY: both fields are aligned and inside the mapping, and the kernel accesses them whole.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let start = tail.load(Ordering::Relaxed);
        let end = head.load(Ordering::Acquire);
        let at = start as usize % self.size;
        let length = (end - start) as usize;
        let before_wrap = length.min(self.size - at);
        self.unread.clear();
        for (offset, length) in [(at, before_wrap), (0, length - before_wrap)] {
            // SAFETY: inside the mapping, and the kernel leaves it alone until the tail moves.
            self.unread.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.memory.add(page_size() as usize + offset), length)
            });
        }
        tail.store(end, Ordering::Release);

        let mut rest = self.unread.as_slice();
        while let Some(&[a, b, c, d, e, f, g, h]) = rest.first_chunk() {
            let size = usize::from(u16::from_ne_bytes([g, h]));
            let Some(body) = rest.get(HEADER_BYTES..size) else {
                break;
            };
            let kind = u32::from_ne_bytes([a, b, c, d]);
            each(kind, u16::from_ne_bytes([e, f]), body);
            rest = &rest[size..];
        }
        end - start + LONGEST_RECORD > self.size as u64
    }
}

impl Drop for PerfBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it.
        unsafe { libc::munmap(self.memory.cast(), page_size() as usize + self.size) };
    }
}
