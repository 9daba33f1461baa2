//! Keeps the rules of the ranges that were needed last, of all files together.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use caliper_base::threads::lock;
use caliper_binary::{Binary, unless_stalled};
use caliper_common::table::RANGE_BYTES;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::part::Part;
use super::sources::Sources;

/// For an entry, its allocations and its place in the cache.
const ENTRY_BYTES: usize = 512;

pub struct Cache {
    entries: Mutex<Entries>,
    most_bytes: usize,
    has_cut: AtomicBool,
}

/// A file, and the start of a range or else `None`.
type Key = (u64, Option<u64>);

struct Entries {
    /// Each with its size. A file's sources are used after each of its parts, which may point into
    /// them, and so stay for longer.
    by_use: LruCache<Key, (Entry, usize), FxBuildHasher>,
    bytes: usize,
}

#[derive(Clone)]
enum Entry {
    Sources(Arc<Sources>),
    Part(Arc<Part>),
}

impl Cache {
    pub fn new(most_bytes: usize) -> Self {
        let entries = Entries {
            by_use: LruCache::unbounded_with_hasher(FxBuildHasher),
            bytes: 0,
        };
        Self {
            entries: Mutex::new(entries),
            most_bytes,
            has_cut: AtomicBool::new(false),
        }
    }

    pub fn memory(&self) -> usize {
        lock(&self.entries).bytes
    }

    /// The rules around an address of a file, for which `file` is a number that no other has.
    /// `None` if the file does not answer just now.
    pub fn part(&self, file: u64, binary: &Binary, address: u64) -> Option<Arc<Part>> {
        let start = address - address % u64::from(RANGE_BYTES);
        let sources = {
            let mut entries = lock(&self.entries);
            if let Some((Entry::Part(part), _)) = entries.by_use.get(&(file, Some(start))) {
                let part = part.clone();
                entries.by_use.promote(&(file, None));
                return Some(part);
            }
            entries
                .by_use
                .get(&(file, None))
                .map(|(entry, _)| entry.clone())
        };
        let sources = match sources {
            Some(Entry::Sources(sources)) => sources,
            _ => Arc::new(unless_stalled(|| {
                Sources::read(binary, self.most_bytes / 4)
            })?),
        };
        self.has_cut.fetch_or(sources.is_cut, Ordering::Relaxed);
        let part = Arc::new(unless_stalled(|| Part::read(binary, &sources, start))?);
        self.put(
            (file, Some(start)),
            part.memory(),
            Entry::Part(part.clone()),
        );
        self.put((file, None), sources.memory(), Entry::Sources(sources));
        Some(part)
    }

    /// Whether, since the last call, a file's unwind data had no index and could not be read whole.
    pub fn take_cut(&self) -> bool {
        self.has_cut.swap(false, Ordering::Relaxed)
    }

    pub fn clear(&self) {
        lock(&self.entries).shrink_to(0);
    }

    fn put(&self, key: Key, bytes: usize, entry: Entry) {
        let (mut entries, bytes) = (lock(&self.entries), bytes + ENTRY_BYTES);
        let replaced = entries.by_use.put(key, (entry, bytes));
        entries.bytes = entries.bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
        entries.shrink_to(self.most_bytes);
    }
}

impl Entries {
    fn shrink_to(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes
            && let Some((_, (_, bytes))) = self.by_use.pop_lru()
        {
            self.bytes -= bytes;
        }
    }
}
