//! Keeps the names of frames from one interval to the next, since finding them costs the most.

use std::time::{Duration, Instant};

use caliper_model::{Frame, FrameId, Module, ModuleId, Note, Segment, Symbol};
use caliper_plan::Continuous;
use caliper_symbolize::{FrameAddress, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};

/// A frame that no sample has had for this long is forgotten.
const IDLE_LIFE: Duration = Duration::from_secs(600);

/// A file's ID, or 0 for the kernel, and the place in it.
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
    /// The symbolizer's IDs, which outlast the collector's.
    ids: FxHashMap<Key, FrameId>,
    last_id: FrameId,
    entries: FxHashMap<FrameId, Entry>,
    modules: FxHashMap<ModuleId, Module>,
    /// By the collector's ID.
    of_interval: FxHashMap<FrameId, FrameId>,
    most_bytes: usize,
    is_evicting: bool,
}

impl FrameNames {
    pub fn new(continuous: Continuous) -> Self {
        let mut symbolizer = Symbolizer::continuous(continuous.share(4));
        symbolizer.warm_kernel();
        Self {
            symbolizer,
            ids: FxHashMap::default(),
            last_id: 0,
            entries: FxHashMap::default(),
            modules: FxHashMap::default(),
            of_interval: FxHashMap::default(),
            most_bytes: continuous.share(32),
            is_evicting: false,
        }
    }

    pub fn add(&mut self, places: Vec<(FrameId, FrameAddress)>) {
        let (mut unnamed, used) = (Vec::new(), Instant::now());
        for (collectors, place) in places {
            let key = match &place {
                FrameAddress::File { file, offset } => Some((file.id(), *offset)),
                FrameAddress::Kernel { address } if self.symbolizer.is_core_kernel(*address) => {
                    Some((0, *address))
                }
                _ => None,
            };
            let id = key.and_then(|key| self.ids.get(&key).copied());
            let id = id.unwrap_or_else(|| {
                let id = self.free_id();
                self.ids.extend(key.map(|key| (key, id)));
                unnamed.push((id, place));
                id
            });
            let frame = None;
            let entry = self.entries.entry(id);
            entry.or_insert(Entry { key, frame, used }).used = used;
            self.of_interval.insert(collectors, id);
        }
        self.symbolizer.add(unnamed, &[]);
    }

    fn free_id(&mut self) -> FrameId {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if !self.entries.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }

    /// Names all frames so far. Gives what went wrong with that since the last call.
    pub fn settle(&mut self) -> Vec<Note> {
        let mut rows = Segment::default();
        let mut notes = self.symbolizer.drain(&mut rows, false);
        notes.extend(self.symbolizer.end_interval());
        (self.modules).extend(rows.modules.into_iter().map(|it| (it.id, it)));
        for frame in rows.frames {
            if let Some(entry) = self.entries.get_mut(&frame.id) {
                entry.frame = Some(frame);
            }
        }
        notes
    }

    /// By the collector's ID, once it is settled.
    pub fn get(&self, id: FrameId) -> Option<(&Frame, &Module)> {
        let frame = self
            .entries
            .get(self.of_interval.get(&id)?)?
            .frame
            .as_ref()?;
        Some((frame, self.modules.get(&frame.module)?))
    }

    /// Drops the symbol tables now, and the names at the end of the interval.
    pub fn evict(&mut self) {
        self.symbolizer.evict();
        self.is_evicting = true;
    }

    /// Forgets the collector's IDs, and the frames that are not worth their memory.
    pub fn end_interval(&mut self) {
        self.of_interval = FxHashMap::default();
        let (now, is_evicting) = (Instant::now(), std::mem::take(&mut self.is_evicting));
        (self.entries)
            .retain(|_, it| it.key.is_some() && now - it.used < IDLE_LIFE && !is_evicting);
        if self.entries.values().map(Entry::bytes).sum::<usize>() > self.most_bytes {
            let mut by_age: Vec<_> = self.entries.iter().map(|(id, it)| (it.used, *id)).collect();
            by_age.sort_unstable();
            let mut bytes = 0;
            for (_, id) in by_age.into_iter().rev() {
                bytes += self.entries[&id].bytes();
                if bytes > self.most_bytes / 4 * 3 {
                    self.entries.remove(&id);
                }
            }
        }
        self.ids.retain(|_, id| self.entries.contains_key(id));
        let frames = self.entries.values().flat_map(|entry| &entry.frame);
        let modules = frames.map(|it| it.module).chain(self.symbolizer.modules());
        let modules: FxHashSet<ModuleId> = modules.collect();
        self.modules.retain(|id, _| modules.contains(id));
        if is_evicting {
            self.entries.shrink_to_fit();
            self.ids.shrink_to_fit();
        }
    }
}

impl Entry {
    /// Roughly, with the slack of the tables and the heap.
    fn bytes(&self) -> usize {
        let of = |it: &Symbol| 96 + it.function.len() + it.file.as_ref().map_or(0, String::len);
        let symbols = self.frame.iter().flat_map(|frame| &frame.symbols);
        2 * size_of::<Self>() + symbols.map(of).sum::<usize>()
    }
}
