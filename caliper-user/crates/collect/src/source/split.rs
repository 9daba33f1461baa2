//! Takes a record apart.

use bytemuck::{Pod, pod_read_unaligned};

/// A value from the start of a record, and the bytes after it.
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((pod_read_unaligned(value), rest))
}

/// The part of a record that has yet to be read.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take<T: Pod>(&mut self) -> Option<T> {
        let (value, rest) = split(self.0)?;
        self.0 = rest;
        Some(value)
    }

    /// Zero unless the field is there.
    pub fn take_if<T: Pod>(&mut self, is_there: bool) -> Option<T> {
        if is_there {
            self.take()
        } else {
            Some(T::zeroed())
        }
    }

    /// So many items of that size.
    pub fn items(&mut self, count: u64, size: u64) -> Option<&'a [u8]> {
        let length = usize::try_from(count.checked_mul(size)?).ok()?;
        self.0.split_off(..length)
    }
}
