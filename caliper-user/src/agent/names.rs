//! Keeps the names of frames from one interval to the next, since finding them costs the most.

use std::time::{Duration, Instant};

use caliper_model::{Frame, FrameId, Module, ModuleId, Note, Segment, Symbol};
use caliper_plan::Continuous;
use caliper_symbolize::{FrameAddress, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};

/// A frame that no sample has had for this long is forgotten.
const IDLE_LIFE: Duration = Duration::from_secs(600);

/// A file's ID, or 0 for the kernel, and the offset in it.
type Key = (u64, u64);

struct Entry {
    /// `None` if its name holds only for this interval.
    key: Option<Key>,
    /// `None` until it is named.
    frame: Option<Frame>,
    used: Instant,
}

pub struct FrameNames {
    symbolizer: Symbolizer,
    entries: FxHashMap<FrameId, Entry>,
    modules: FxHashMap<ModuleId, Module>,
    most_bytes: usize,
    is_evicting: bool,
}

impl FrameNames {
    pub fn new(continuous: Continuous) -> Self {
        let limits = continuous.limits();
        let mut symbolizer = Symbolizer::new(limits.names, limits.generated_names, true);
        symbolizer.warm_kernel();
        Self {
            symbolizer,
            entries: FxHashMap::default(),
            modules: FxHashMap::default(),
            most_bytes: continuous.share(32),
            is_evicting: false,
        }
    }

    pub fn add(&mut self, mut frames: Vec<(FrameId, FrameAddress)>) {
        let used = Instant::now();
        frames.retain(|(id, address)| {
            let key = match address {
                FrameAddress::File { file, offset, .. } => Some((file.id(), *offset)),
                FrameAddress::Kernel { address } if self.symbolizer.is_core_kernel(*address) => {
                    Some((0, *address))
                }
                _ => None,
            };
            // An agent can outlast the collector's IDs, which then start again.
            let known = self.entries.remove(id).filter(|entry| entry.key == key);
            let frame = known.and_then(|entry| entry.frame);
            let is_unnamed = frame.is_none();
            self.entries.insert(*id, Entry { key, frame, used });
            is_unnamed
        });
        self.symbolizer.add(frames, &[]);
    }

    /// Names all frames so far. Gives what went wrong with that since the last call.
    pub fn settle(&mut self) -> Vec<Note> {
        let mut rows = Segment::default();
        let mut notes = self.symbolizer.drain(&mut rows, false);
        notes.extend(
            self.symbolizer
                .end_interval(|id| self.entries.contains_key(&id)),
        );
        (self.modules).extend(rows.modules.into_iter().map(|module| (module.id, module)));
        for frame in rows.frames {
            if let Some(entry) = self.entries.get_mut(&frame.id) {
                entry.frame = Some(frame);
            }
        }
        notes
    }

    /// Once it is settled.
    pub fn get(&self, id: FrameId) -> Option<(&Frame, &Module)> {
        let frame = self.entries.get(&id)?.frame.as_ref()?;
        Some((frame, self.modules.get(&frame.module)?))
    }

    /// The names that have been found stay.
    pub fn drop_tables(&mut self) {
        self.symbolizer.evict();
    }

    /// Drops the symbol tables now, and the names at the end of the interval.
    pub fn evict(&mut self) {
        self.drop_tables();
        self.is_evicting = true;
    }

    /// Forgets the frames that are not worth their memory.
    pub fn end_interval(&mut self) {
        let (now, is_evicting) = (Instant::now(), std::mem::take(&mut self.is_evicting));
        (self.entries)
            .retain(|_, entry| entry.key.is_some() && now - entry.used < IDLE_LIFE && !is_evicting);
        if self.entries.values().map(Entry::bytes).sum::<usize>() > self.most_bytes {
            let mut by_age: Vec<_> = self
                .entries
                .iter()
                .map(|(id, entry)| (entry.used, *id))
                .collect();
            by_age.sort_unstable();
            let mut bytes = 0;
            for (_, id) in by_age.into_iter().rev() {
                bytes += self.entries[&id].bytes();
                if bytes > self.most_bytes / 4 * 3 {
                    self.entries.remove(&id);
                }
            }
        }
        let frames = self.entries.values().flat_map(|entry| &entry.frame);
        let modules = frames
            .map(|frame| frame.module)
            .chain(self.symbolizer.modules());
        let modules: FxHashSet<ModuleId> = modules.collect();
        self.modules.retain(|id, _| modules.contains(id));
        if is_evicting {
            self.entries.shrink_to_fit();
        }
    }
}

impl Entry {
    /// Roughly, with the slack of the tables and the heap.
    fn bytes(&self) -> usize {
        let of = |symbol: &Symbol| {
            128 + symbol.function.len()
                + symbol.definition.len()
                + symbol.file.as_ref().map_or(0, String::len)
        };
        let symbols = self.frame.iter().flat_map(|frame| &frame.symbols);
        2 * size_of::<Self>() + symbols.map(of).sum::<usize>()
    }
}
