//! The executable mappings of one process image, as of the event being handled.
//!
//! The kernel reports no unmapping, so a mapping stays until another takes its place, or `/proc`
//! has shown it to be gone.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rpds::RedBlackTreeMapSync;
use rustc_hash::FxHashMap;

use crate::files::{CodeFile, Mapping, Replacement};

/// The memory that one takes in its tree.
pub const MAPPING_BYTES: usize = 192;
/// An address space may have this many more than twice the mappings that were last known to be there.
const SLACK: usize = 128;

static ENTRIES: AtomicUsize = AtomicUsize::new(0);

/// The memory of all address spaces, in which a mapping that several share counts once.
pub fn memory_of_all() -> usize {
    ENTRIES.load(Ordering::Relaxed) * MAPPING_BYTES
}

struct Entry {
    mapping: Mapping,
    /// When a part of it was last mapped or seen.
    time_ns: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        ENTRIES.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// By start. A fork shares all of them but those that either side changes.
    mappings: RedBlackTreeMapSync<u64, Entry>,
    generation: u64,
    /// When mappings were last dropped. A later one may lie where the kernel still had one of those.
    dropped: Option<Replacement>,
    /// How many there were after the last pruning.
    pruned_to: usize,
    /// The start of the mapping that was found last. A search by range allocates, and one by key does not.
    last_found: Cell<u64>,
}

impl AddressSpace {
    /// Rises each time that code is replaced.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let holds = |entry: &&Entry| entry.mapping.range.contains(&address);
        let search = || {
            let (start, entry) = self.mappings.range(..=address).next_back()?;
            self.last_found.set(*start);
            Some(entry).filter(holds)
        };
        let last = self.mappings.get(&self.last_found.get()).filter(holds);
        last.or_else(search).map(|entry| &entry.mapping)
    }

    /// The last mapping that starts at or before the address, and the first after it.
    pub fn around(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        let before = self.mappings.range(..=address).next_back();
        let after = self.mappings.range(address.saturating_add(1)..).next();
        before
            .into_iter()
            .chain(after)
            .map(|(_, entry)| &entry.mapping)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Mapping> {
        self.mappings.values().map(|entry| &entry.mapping)
    }

    /// The file of each mapping that has one.
    pub fn files(&self) -> impl Iterator<Item = &Arc<CodeFile>> {
        self.iter().filter_map(|mapping| mapping.file.as_ref())
    }

    /// Gives true if it takes the place of other code.
    pub fn map(&mut self, mut new: Mapping, mut time_ns: u64) -> bool {
        if new.range.is_empty() {
            return false;
        }
        // Neighbours too: a JIT grows its code page by page, and one mapping will do for all of it.
        let near = self.mappings.range(..=new.range.end).rev();
        let near = near.take_while(|(_, old)| old.mapping.range.end >= new.range.start);
        let near = Vec::from_iter(near.map(|(_, old)| (old.mapping.clone(), old.time_ns)));
        let (wanted, mapped_ns, mut replaces) = (new.range.clone(), time_ns, false);
        let covers = |old: &Mapping| old.range.end >= new.range.end && old.agrees_with(&new);
        new.replaced = (self.dropped).filter(|_| !self.at(wanted.start).is_some_and(covers));
        for (old, old_ns) in near {
            if old.agrees_with(&new) {
                self.mappings.remove_mut(&old.range.start);
                if old.range.start < new.range.start {
                    (new.range.start, new.offset) = (old.range.start, old.offset);
                }
                new.range.end = new.range.end.max(old.range.end);
                time_ns = time_ns.max(old_ns);
                new.replaced = [new.replaced, old.replaced]
                    .into_iter()
                    .flatten()
                    .max_by_key(|replaced| replaced.generation);
            } else if old.range.start < wanted.end && wanted.start < old.range.end {
                replaces = true;
                self.mappings.remove_mut(&old.range.start);
                for rest in [old.range.start..wanted.start, wanted.end..old.range.end] {
                    if !rest.is_empty() {
                        self.insert(old.part(rest), old_ns);
                    }
                }
            }
        }
        if replaces {
            new.replaced = Some(self.next_generation(mapped_ns));
        }
        self.insert(new, time_ns);
        replaces
    }

    /// Whether so much has been mapped that it is worth finding out what is still there.
    pub fn is_overgrown(&self) -> bool {
        self.mappings.size() > 2 * self.pruned_to + SLACK
    }

    /// Drops what had gone by this time, when the process had mappings at these rising addresses. Gives
    /// whether there was any.
    pub fn prune(&mut self, present: &[Range<u64>], time_ns: u64) -> bool {
        let has_dropped = self.retain(time_ns, |entry| {
            let range = &entry.mapping.range;
            let next = present.get(present.partition_point(|code| code.end <= range.start));
            entry.time_ns >= time_ns || next.is_some_and(|code| code.start < range.end)
        });
        self.pruned_to = self.mappings.size();
        has_dropped
    }

    /// Keeps only so many. Gives how many it has dropped.
    pub fn shed(&mut self, kept: usize, time_ns: u64) -> usize {
        let mut best = Vec::from_iter(self.iter().cloned());
        let dropped = keep_best(&mut best, kept);
        self.retain(time_ns, |entry| {
            let start = entry.mapping.range.start;
            (best.binary_search_by_key(&start, |mapping| mapping.range.start)).is_ok()
        });
        dropped
    }

    fn retain(&mut self, time_ns: u64, stays: impl Fn(&Entry) -> bool) -> bool {
        let unwanted = self.mappings.iter().filter(|(_, entry)| !stays(entry));
        let starts = Vec::from_iter(unwanted.map(|(start, _)| *start));
        for start in &starts {
            self.mappings.remove_mut(start);
        }
        if !starts.is_empty() {
            self.dropped = Some(self.next_generation(time_ns));
        }
        !starts.is_empty()
    }

    fn insert(&mut self, mapping: Mapping, time_ns: u64) {
        ENTRIES.fetch_add(1, Ordering::Relaxed);
        (self.mappings).insert_mut(mapping.range.start, Entry { mapping, time_ns });
    }

    fn next_generation(&mut self, time_ns: u64) -> Replacement {
        self.generation += 1;
        Replacement {
            generation: self.generation,
            time_ns,
        }
    }
}

/// Leaves so many, by address, and gives how many it has dropped. A program and its libraries are
/// each mapped once or twice, so the mappings of what is mapped most often go first.
pub fn keep_best(mappings: &mut Vec<Mapping>, kept: usize) -> usize {
    let dropped = mappings.len().saturating_sub(kept);
    if dropped > 0 {
        let file = |mapping: &Mapping| mapping.file.as_ref().map(|file| file.mapped.id());
        let place = |mapping: &Mapping| file(mapping).map(|id| (id, mapping.offset));
        let mut of_place = FxHashMap::<_, usize>::default();
        let mut of_file = FxHashMap::<_, usize>::default();
        for mapping in mappings.iter() {
            *of_place.entry(place(mapping)).or_default() += 1;
            *of_file.entry(file(mapping)).or_default() += 1;
        }
        let size = |mapping: &Mapping| Reverse(mapping.range.end - mapping.range.start);
        mappings.select_nth_unstable_by_key(kept, |of| {
            (of_place[&place(of)], of_file[&file(of)], size(of))
        });
        mappings.truncate(kept);
    }
    mappings.sort_unstable_by_key(|mapping| mapping.range.start);
    dropped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn each_address_shows_what_was_last_mapped_there(
            steps in prop::collection::vec((0..24u64, 1..8u64, 0..3usize, 0..2u64), 1..30)
        ) {
            let files = [None, Some(CodeFile::missing("/a".as_ref(), "")), Some(CodeFile::missing("/b".as_ref(), ""))];
            let identify = |mapping: &Mapping, address| mapping.file.as_ref().map(|file| (file.mapped.id(), mapping.offset_of(address)));
            let mut space = AddressSpace::default();
            let mut model = [None; 32];
            for (start, length, file, shift) in steps {
                let mapping = Mapping::new(start..start + length, start + shift, files[file].clone());
                let mut changes = false;
                for address in mapping.range.clone() {
                    let now = identify(&mapping, address);
                    changes |= model[address as usize].replace(now).is_some_and(|before| before != now);
                }
                prop_assert_eq!(space.map(mapping, 0), changes);
                for (address, expected) in (0..).zip(model) {
                    prop_assert_eq!(space.at(address).map(|mapping| identify(mapping, address)), expected);
                }
            }
        }
    }
}
