//! Takes a record apart.

use bytemuck::{Pod, pod_read_unaligned};

/// A value from the start of a record, and the bytes after it.
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((pod_read_unaligned(value), rest))
}
