//! Tells the kernel which tables apply where in a process, so that it stops sending copies.

use std::collections::VecDeque;

use aya::maps::{HashMap, MapData};
use caliper_common::config::MAX_MAPPED_IMAGES;
use caliper_common::record::ImageKey;
use caliper_common::table::{self, MAPPINGS_PER_IMAGE, Mappings, NO_TABLE};
use rustc_hash::FxHashSet;

use super::kernel::Plain;
use super::space::{Mapping, Space};
use super::tables::{Tables, insert_patiently};

/// Code that has just replaced other code may do so again, and the kernel would learn of that too
/// late. It is walked from copies until it has stayed this long.
const SETTLE_NS: u64 = 2_000_000_000;

/// What the kernel has, and should have, for one image.
#[derive(Default)]
pub struct Published {
    entries: Vec<table::Mapping>,
    /// An address in each mapping that its stacks have passed through, the latest first.
    wanted: VecDeque<u64>,
}

pub struct Publisher {
    map: HashMap<MapData, Plain<ImageKey>, Plain<Mappings>>,
    pub tables: Tables,
    listed: FxHashSet<ImageKey>,
}

impl Publisher {
    pub fn new(map: HashMap<MapData, Plain<ImageKey>, Plain<Mappings>>, tables: Tables) -> Self {
        Self {
            map,
            tables,
            listed: FxHashSet::default(),
        }
    }

    /// Sees to it that the kernel can walk through these frames next time.
    pub fn cover(
        &mut self,
        (image, space, published): (ImageKey, &Space, &mut Published),
        frames: &[u64],
        time_ns: u64,
    ) {
        if !self.listed.contains(&image) {
            published.entries.clear();
        }
        let mut outdated = false;
        let mut previous = 0..0;
        for &address in frames {
            let is_listed = |entry: &table::Mapping| (entry.start..entry.end).contains(&address);
            if previous.contains(&address) || published.entries.iter().any(is_listed) {
                continue;
            }
            let Some(mapping) = space.at(address) else {
                continue;
            };
            previous = mapping.range.clone();
            if let Some(file) = &mapping.file {
                self.tables.request(file);
            }
            published
                .wanted
                .retain(|other| !mapping.range.contains(other));
            published.wanted.truncate(MAPPINGS_PER_IMAGE - 1);
            published.wanted.push_front(address);
            outdated |= entry(mapping, time_ns).is_some();
        }
        if outdated {
            self.write((image, space, published), time_ns);
        }
    }

    /// Call when code has been replaced.
    pub fn renew(&mut self, target: (ImageKey, &Space, &mut Published), time_ns: u64) {
        if self.listed.contains(&target.0) {
            self.write(target, time_ns);
        }
    }

    fn write(&mut self, (image, space, published): (ImageKey, &Space, &mut Published), now: u64) {
        let ready = |mapping| entry(mapping, now);
        let mut entries: Vec<_> = if space.iter().len() <= MAPPINGS_PER_IMAGE {
            space.iter().filter_map(ready).collect()
        } else {
            let wanted = published.wanted.iter().filter_map(|&at| space.at(at));
            wanted.filter_map(ready).collect()
        };
        entries.sort_by_key(|entry| entry.start);
        entries.dedup();
        let mut list = Mappings {
            generation: space.generation,
            image,
            entries: [table::Mapping::PADDING; MAPPINGS_PER_IMAGE],
        };
        list.entries[..entries.len()].copy_from_slice(&entries);
        published.entries = entries;

        // Any image will do to make room: if it is busy, its next sample brings it back.
        if self.listed.len() >= MAX_MAPPED_IMAGES as usize - 1 {
            let index = rand::random_range(0..self.listed.len());
            if let Some(&other) = self.listed.iter().nth(index) {
                self.withdraw(other);
            }
        }
        self.listed.insert(image);
        if insert_patiently(|| self.map.insert(Plain(image), Plain(list), 0)).is_err() {
            self.withdraw(image);
        }
    }

    pub fn withdraw(&mut self, image: ImageKey) {
        if self.listed.remove(&image) {
            // It fails only if the entry is not there.
            let _ = self.map.remove(&Plain(image));
        }
    }

    pub fn listed(&self) -> usize {
        self.listed.len()
    }
}

fn entry(mapping: &Mapping, now_ns: u64) -> Option<table::Mapping> {
    let is_fresh = (mapping.replaced).is_some_and(|when| when.time_ns + SETTLE_NS > now_ns);
    if is_fresh || mapping.range.end > table::Mapping::PADDING.start {
        return None;
    }
    let mut entry = table::Mapping {
        start: mapping.range.start,
        end: mapping.range.end,
        row_address: 0,
        table: NO_TABLE,
    };
    if let Some(file) = mapping.compiled_file() {
        entry.table = file.table.get()?.id;
        let (binary, info) = file.unwind()?;
        // A mapping may begin before the code, where the rows do.
        let address = binary.address_of(mapping.offset)?;
        entry.start = entry
            .start
            .checked_add(info.base().saturating_sub(address))?;
        entry.row_address = u32::try_from(address.saturating_sub(info.base())).ok()?;
        let reach = u64::from(u32::MAX - entry.row_address);
        entry.end = entry.end.min(entry.start.saturating_add(reach));
    }
    (entry.start < entry.end).then_some(entry)
}
