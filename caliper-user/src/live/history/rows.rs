//! Rows by ID, of which the old ones can be dropped.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// The collector forgets its frames, stacks and threads before it has this many of one kind, so no
/// later sample refers to an older one.
pub const NEWEST: usize = 1 << 17;

pub struct Rows<T>(FxHashMap<u32, T>);

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Rows<T> {
    pub fn insert(&mut self, id: u32, row: T) {
        self.0.insert(id, row);
    }

    pub fn get(&self, id: impl Into<Option<u32>>) -> Option<&T> {
        self.0.get(&id.into()?)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }

    /// Keeps the rows that are in use, and the `newest` as far as they fit in `room`.
    pub fn trim(
        &mut self,
        (newest, mut room): (usize, usize),
        size: impl Fn(&T) -> usize,
        is_used: impl Fn(u32, &T) -> bool,
    ) {
        let mut ids = Vec::from_iter(self.0.keys().copied());
        ids.sort_unstable_by_key(|&id| Reverse(id));
        for (rank, id) in ids.into_iter().enumerate() {
            let row = &self.0[&id];
            room = room.saturating_sub(size(row));
            if (rank >= newest || room == 0) && !is_used(id, row) {
                self.0.remove(&id);
            }
        }
    }
}
