//! The executable mappings of one process image, as of the event being handled.
//!
//! The kernel reports no unmapping, so a mapping stays until another takes its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::files::{CodeFile, Mapping, Replacement};

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// By start. A fork shares them until either side maps something.
    mappings: Arc<BTreeMap<u64, Mapping>>,
    generation: u64,
}

impl AddressSpace {
    /// Rises each time that code is replaced.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        mapping.range.contains(&address).then_some(mapping)
    }

    /// The last mapping that starts at or before the address, and the first after it.
    pub fn around(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        let before = self.mappings.range(..=address).next_back();
        let after = self.mappings.range(address.saturating_add(1)..).next();
        before.into_iter().chain(after).map(|(_, mapping)| mapping)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Mapping> {
        self.mappings.values()
    }

    /// The file of each mapping that has one.
    pub fn files(&self) -> impl Iterator<Item = &Arc<CodeFile>> {
        self.iter().filter_map(|mapping| mapping.file.as_ref())
    }

    /// Gives true if it takes the place of other code.
    pub fn map(&mut self, mut new: Mapping, time_ns: u64) -> bool {
        let covers = |old: &Mapping| old.range.end >= new.range.end && old.agrees_with(&new);
        if new.range.is_empty() || self.at(new.range.start).is_some_and(covers) {
            return false;
        }
        let mappings = Arc::make_mut(&mut self.mappings);
        // Neighbours too: a JIT grows its code page by page, and one mapping will do for all of it.
        let near = mappings.range(..=new.range.end).rev();
        let near = near.take_while(|(_, old)| old.range.end >= new.range.start);
        let near: Vec<Mapping> = near.map(|(_, old)| old.clone()).collect();
        let (wanted, mut replaces) = (new.range.clone(), false);
        for old in near {
            if old.agrees_with(&new) {
                mappings.remove(&old.range.start);
                if old.range.start < new.range.start {
                    (new.range.start, new.offset) = (old.range.start, old.offset);
                }
                new.range.end = new.range.end.max(old.range.end);
                new.replaced = [new.replaced, old.replaced]
                    .into_iter()
                    .flatten()
                    .max_by_key(|replaced| replaced.generation);
            } else if old.range.start < wanted.end && wanted.start < old.range.end {
                replaces = true;
                mappings.remove(&old.range.start);
                for rest in [old.range.start..wanted.start, wanted.end..old.range.end] {
                    if !rest.is_empty() {
                        mappings.insert(rest.start, old.part(rest));
                    }
                }
            }
        }
        if replaces {
            self.generation += 1;
            new.replaced = Some(Replacement {
                generation: self.generation,
                time_ns,
            });
        }
        mappings.insert(new.range.start, new);
        replaces
    }

    /// Takes a fresh list of all mappings, and drops those that are not in it.
    pub fn refresh(&mut self, current: Vec<Mapping>, time_ns: u64) {
        let starts: Vec<u64> = current.iter().map(|mapping| mapping.range.start).collect();
        for mapping in current {
            self.map(mapping, time_ns);
        }
        Arc::make_mut(&mut self.mappings).retain(|_, mapping| {
            let next = starts.get(starts.partition_point(|&start| start < mapping.range.start));
            next.is_some_and(|start| mapping.range.contains(start))
        });
    }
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
