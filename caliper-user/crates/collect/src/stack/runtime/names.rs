//! Reads the name of each of a runtime's functions once, and keeps it by the key that the walk gave.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use caliper_common::runtime::{Reader, RuntimeFrame, frame_flag};
use caliper_model::{Language, ProcessId};
use caliper_runtime::{Function, Memory};
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::loaded::SharedRuntime;
use crate::event::Pieces;
use crate::stack::live_memory::{LiveMemory, Target};

/// A name that could not be read is tried again after this long.
const RETRY_NS: u64 = 100_000_000;
/// So is one whose key may come to stand for another function.
pub const REFRESH_NS: u64 = 10_000_000_000;
const ENTRY_BYTES: usize = 128;

pub struct Named {
    pub function: Function,
    /// Equal for equal functions, in any process.
    pub digest: u64,
}

struct Entry {
    named: Option<Arc<Named>>,
    read_ns: u64,
}

impl Entry {
    fn memory(&self) -> usize {
        ENTRY_BYTES
            + self
                .named
                .as_ref()
                .map_or(0, |named| named.function.memory())
    }
}

/// The functions of one runtime in one image, at one time.
pub struct Asked<'a> {
    pub image: ProcessId,
    pub language: Language,
    pub runtime: &'a SharedRuntime,
    pub target: Target,
    pub time_ns: u64,
}

pub struct Names {
    entries: LruCache<(ProcessId, u64), Entry, FxBuildHasher>,
    bytes: usize,
    most_bytes: usize,
    hasher: RandomState,
}

impl Names {
    pub fn new(most_bytes: usize) -> Self {
        Self {
            entries: LruCache::unbounded_with_hasher(FxBuildHasher),
            bytes: 0,
            most_bytes,
            hasher: RandomState::new(),
        }
    }

    pub fn get(&mut self, image: ProcessId, frame: &RuntimeFrame) -> Option<Arc<Named>> {
        self.entries.get(&(image, frame.key))?.named.clone()
    }

    /// Whether it is worth reading. With pieces from the kernel, any that has no name is.
    pub fn is_due(&self, image: ProcessId, frame: &RuntimeFrame, time_ns: u64) -> bool {
        self.entries.peek(&(image, frame.key)).is_none_or(|entry| {
            let age_ns = time_ns.saturating_sub(entry.read_ns);
            match entry.named {
                None => age_ns > RETRY_NS,
                Some(_) => frame.flags & frame_flag::UNVERSIONED != 0 && age_ns > REFRESH_NS,
            }
        })
    }

    /// From the pieces that the kernel has copied, and from the process where those are not enough.
    pub fn read(&mut self, asked: &Asked, frames: Vec<(RuntimeFrame, Pieces)>, live: &LiveMemory) {
        let mut rest = Vec::new();
        for (frame, pieces) in frames {
            let memory = Layers::new(&pieces, None);
            let runtime = asked.runtime.try_lock().ok().filter(|_| !pieces.is_empty());
            let function =
                runtime.and_then(|mut runtime| runtime.function(&frame, Memory(&memory)));
            let is_whole = !pieces.is_empty() && !memory.missed.get();
            self.keep(asked, &frame, function);
            if !is_whole {
                rest.push((frame, pieces));
            }
        }
        if rest.is_empty() {
            return;
        }
        let runtime = asked.runtime.clone();
        let read = live.run(asked.target, move |reader| {
            let mut runtime = runtime.try_lock().ok()?;
            let read = rest.into_iter().map(|(frame, pieces)| {
                let memory = Layers::new(&pieces, Some(reader));
                (frame, runtime.function(&frame, Memory(&memory)))
            });
            Some(Vec::from_iter(read))
        });
        for (frame, function) in read.flatten().unwrap_or_default() {
            self.keep(asked, &frame, function);
        }
    }

    /// A name that can no longer be read stays as it was.
    fn keep(&mut self, asked: &Asked, frame: &RuntimeFrame, function: Option<Function>) {
        let key = (asked.image, frame.key);
        let earlier = self.entries.pop(&key);
        self.bytes -= earlier.as_ref().map_or(0, Entry::memory);
        let named = function.map(|function| {
            let digest = self.hasher.hash_one((asked.language, &function.symbols));
            Arc::new(Named { function, digest })
        });
        let entry = Entry {
            named: named.or(earlier.and_then(|entry| entry.named)),
            read_ns: asked.time_ns,
        };
        self.bytes += entry.memory();
        self.entries.put(key, entry);
        while self.bytes > self.most_bytes
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.bytes -= oldest.memory();
        }
    }

    /// Drops the names of the images that are gone.
    pub fn retain(&mut self, is_present: impl Fn(ProcessId) -> bool) {
        let keys = self.entries.iter().map(|(key, _)| *key);
        for key in Vec::from_iter(keys.filter(|key| !is_present(key.0))) {
            self.bytes -= self.entries.pop(&key).as_ref().map_or(0, Entry::memory);
        }
    }
}

/// Memory as it was at a sample, over memory as it is.
struct Layers<'a> {
    pieces: &'a Pieces,
    live: Option<&'a dyn Reader>,
    missed: Cell<bool>,
}

impl<'a> Layers<'a> {
    fn new(pieces: &'a Pieces, live: Option<&'a dyn Reader>) -> Self {
        Self {
            pieces,
            live,
            missed: Cell::new(false),
        }
    }
}

impl Reader for Layers<'_> {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        let copied = self.pieces.iter().find_map(|(start, piece)| {
            piece
                .get(usize::try_from(address.checked_sub(*start)?).ok()?..)?
                .get(..bytes.len())
        });
        if let Some(copied) = copied {
            bytes.copy_from_slice(copied);
            return true;
        }
        self.missed.set(true);
        self.live.is_some_and(|live| live.read(bytes, address))
    }
}
