//! Bounded reads of a process's memory.

use bytemuck::Zeroable;
use caliper_common::runtime::{Reader, Window};

/// A longer name or path is taken for damage.
pub const LONGEST_NAME: u64 = 4096;
/// The same for a table of lines or positions.
pub const LARGEST_TABLE: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub struct Memory<'a>(pub &'a dyn Reader);

impl Reader for Memory<'_> {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        self.0.read(bytes, address)
    }

    /// It may have little more than the object.
    fn reads_ahead(&self) -> bool {
        false
    }
}

impl Memory<'_> {
    /// The unsigned number of so many bytes, at most 8, at an offset of an object.
    pub(crate) fn number(self, object: u64, offset: impl Into<u64>, width: usize) -> Option<u64> {
        let mut word = [0; 8];
        (self.read(&mut word[..width], object.wrapping_add(offset.into())))
            .then(|| u64::from_le_bytes(word))
    }

    pub(crate) fn word(self, object: u64, offset: u32) -> Option<u64> {
        self.number(object, offset, 8)
    }

    pub(crate) fn int(self, object: u64, offset: u32) -> Option<u32> {
        Some(self.number(object, offset, 4)? as u32)
    }

    pub(crate) fn short(self, object: u64, offset: u32) -> Option<u16> {
        Some(self.number(object, offset, 2)? as u16)
    }

    /// `None` if the length is over the limit.
    pub(crate) fn bytes(self, address: u64, length: u64, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(length).ok().filter(|_| length <= limit)?];
        (bytes.is_empty() || self.read(&mut bytes, address)).then_some(bytes)
    }

    /// The bytes before the next zero, if there are at most 256.
    pub(crate) fn c_string(self, address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() <= 256 {
            let at = address.wrapping_add(text.len() as u64);
            let piece = self.bytes(at, 64 - at % 64, 64)?;
            let end = memchr::memchr(0, &piece);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(text);
            }
        }
        None
    }
}

pub fn window() -> Window {
    Window::zeroed()
}
