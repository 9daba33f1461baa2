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
pub const LONGEST_SIDE_BAND: usize = 4096 + 128;
/// Less than the shortest record of a mapping.
pub const ONE_MAPPING: u32 = 88;

pub struct PerfBuffer {
    pub event: PerfEvent,
    /// A control page, then `size` bytes of records.
    memory: *mut u8,
    size: usize,
    /// For a record that goes past the end.
    wrapped: Vec<u8>,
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
            wrapped: Vec::new(),
        })
    }

    /// Hands over the type, flags and body of each new record. Gives true if the buffer had no room for
    /// the `longest` one, so that records may have been lost: the kernel says so only with its next.
    pub fn drain(&mut self, longest: usize, mut each: impl FnMut(u32, u16, &[u8])) -> bool {
        let (mut at, end) = self.unread();
        let mut was_full = false;
        while at < end {
            let next = self.visit(at, &mut each);
            was_full |= self.unread().1 - at + longest as u64 > self.size as u64;
            at = next.unwrap_or(end);
            self.head_and_tail().1.store(at, Ordering::Release);
        }
        was_full
    }

    /// Shows the last record that has yet to be drained, and leaves it there.
    pub fn peek_newest(&mut self, look: impl FnMut(u32, u16, &[u8])) {
        let (start, end) = self.unread();
        let next = |&at: &u64| {
            Some(at + self.header_at(at).2 as u64).filter(|&next| next > at && next < end)
        };
        if let Some(last) = std::iter::successors((start < end).then_some(start), next).last() {
            self.visit(last, look);
        }
    }

    fn head_and_tail(&self) -> (&AtomicU64, &AtomicU64) {
        let control = self.memory.cast::<perf_event_mmap_page>();
        // SAFETY: both fields are aligned and inside the mapping, and the kernel accesses them whole.
        unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        }
    }

    /// Where the records that have yet to be drained start and end.
    fn unread(&self) -> (u64, u64) {
        let (head, tail) = self.head_and_tail();
        (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire))
    }

    /// Unread bytes from this position on, as far as the end of the buffer.
    fn bytes_at(&self, at: u64, length: usize) -> &[u8] {
        let offset = at as usize % self.size;
        // SAFETY: inside the mapping, and the kernel leaves it alone until the tail moves.
        unsafe {
            let start = self.memory.add(page_size() as usize + offset);
            std::slice::from_raw_parts(start, length.min(self.size - offset))
        }
    }

    /// The type, flags and size. Records are whole words, so a header never goes past the end.
    fn header_at(&self, at: u64) -> (u32, u16, usize) {
        match *self.bytes_at(at, HEADER_BYTES) {
            [a, b, c, d, e, f, g, h] => (
                u32::from_ne_bytes([a, b, c, d]),
                u16::from_ne_bytes([e, f]),
                u16::from_ne_bytes([g, h]).into(),
            ),
            _ => (0, 0, 0),
        }
    }

    /// Gives the position of the next record.
    fn visit(&mut self, at: u64, mut look: impl FnMut(u32, u16, &[u8])) -> Option<u64> {
        let (kind, flags, size) = self.header_at(at);
        let (start, length) = (at + HEADER_BYTES as u64, size.checked_sub(HEADER_BYTES)?);
        let before_end = self.bytes_at(start, length).len();
        if before_end == length {
            look(kind, flags, self.bytes_at(start, length));
        } else {
            let mut body = std::mem::take(&mut self.wrapped);
            body.clear();
            body.extend_from_slice(self.bytes_at(start, length));
            body.extend_from_slice(self.bytes_at(0, length - before_end));
            look(kind, flags, &body);
            self.wrapped = body;
        }
        Some(at + size as u64)
    }
}

impl Drop for PerfBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it.
        unsafe { libc::munmap(self.memory.cast(), page_size() as usize + self.size) };
    }
}
