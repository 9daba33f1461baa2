//! The copy of a stack.

use std::cell::Cell;

/// Some stretches of a thread's stack. It lives only in memory.
#[derive(Debug, Default)]
pub struct StackCopy {
    stretches: Vec<(u64, Vec<u8>)>,
    /// Whether anything has been asked for that is not here.
    pub(crate) missed: Cell<bool>,
}

impl StackCopy {
    pub fn new(address: u64, bytes: Vec<u8>) -> Self {
        Self {
            stretches: vec![(address, bytes)],
            missed: Cell::new(false),
        }
    }

    pub fn of_bytes(address: u64, bytes: &[u8]) -> Self {
        Self::new(address, bytes.to_vec())
    }

    pub fn add(&mut self, address: u64, bytes: &[u8]) {
        match self.stretches.last_mut() {
            Some((start, last)) if *start + last.len() as u64 == address => last.extend(bytes),
            _ => self.stretches.push((address, bytes.to_vec())),
        }
    }

    pub fn size(&self) -> usize {
        self.stretches.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let word = self.stretches.iter().find_map(|(start, bytes)| {
            let at = usize::try_from(address.checked_sub(*start)?).ok()?;
            Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
        });
        self.missed.set(self.missed.get() || word.is_none());
        word
    }
}
