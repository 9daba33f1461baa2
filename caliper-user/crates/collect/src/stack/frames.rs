//! Gives each distinct frame an ID, so that it is named and stored once.

use std::sync::Arc;

use caliper_binary::MappedFile;
use caliper_model::{FrameId, Language, ProcessId};
use caliper_symbolize::FrameAddress;
use caliper_sys::clock;
use rustc_hash::FxHashMap;

use super::generated::GeneratedCode;
use super::runtime::Placed;
use crate::files::{Identity, jit_process};
use crate::process::Image;

/// Seven eighths of a power of two, which is what a hash table holds before it doubles. A table that
/// is this full is emptied, and what comes again gets a new ID.
pub const MAX_ENTRIES: usize = 7 << 14;

/// What an address is relative to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Kernel,
    Nothing,
    File(u64),
    /// An image, and a spell of its generated code.
    Jit(ProcessId, u64),
    /// A runtime's function, by its digest. The address is a line.
    Runtime(u64),
    Unnamed(Language),
    /// The address is its number.
    SystemCall,
}

#[derive(Default)]
pub struct FrameInterner {
    ids: Ids,
    /// For the images that may have generated code: what was read as they mapped it.
    identities: FxHashMap<ProcessId, Arc<Identity>>,
    jit: FxHashMap<ProcessId, GeneratedCode>,
}

#[derive(Default)]
struct Ids {
    /// Each with the number of cuts before its last use.
    known: FxHashMap<(Base, u64), (FrameId, u32)>,
    last: FrameId,
    cuts: u32,
    new: Vec<(FrameId, FrameAddress)>,
}

impl Ids {
    fn of(&mut self, base: Base, address: u64, describe: impl FnOnce() -> FrameAddress) -> FrameId {
        if self.known.len() >= MAX_ENTRIES {
            self.known.clear();
        }
        let (id, used) = self.known.entry((base, address)).or_insert_with(|| {
            self.last += 1;
            (self.last, !self.cuts)
        });
        if std::mem::replace(used, self.cuts) != self.cuts {
            self.new.push((*id, describe()));
        }
        *id
    }
}

impl FrameInterner {
    pub fn kernel(&mut self, address: u64) -> FrameId {
        (self.ids).of(Base::Kernel, address, || FrameAddress::Kernel { address })
    }

    pub fn system_call(&mut self, number: usize) -> FrameId {
        (self.ids).of(Base::SystemCall, number as u64, || {
            FrameAddress::SystemCall { number }
        })
    }

    pub fn unknown(&mut self, address: u64) -> FrameId {
        (self.ids).of(Base::Nothing, address, || FrameAddress::Unknown { address })
    }

    pub fn in_file(
        &mut self,
        file: &Arc<MappedFile>,
        offset: u64,
        runtime: Option<Language>,
    ) -> FrameId {
        let describe = || FrameAddress::File {
            file: file.clone(),
            offset,
            runtime,
        };
        self.ids.of(Base::File(file.id()), offset, describe)
    }

    pub fn of_runtime(&mut self, frame: &Placed) -> FrameId {
        let language = frame.language;
        let Some(named) = &frame.named else {
            let symbols = Vec::new();
            return (self.ids).of(Base::Unnamed(language), 0, || FrameAddress::Runtime {
                language,
                symbols,
            });
        };
        let line = named.function.line(frame.position);
        (self.ids).of(
            Base::Runtime(named.digest),
            line.unwrap_or(0).into(),
            || {
                let mut symbols = named.function.symbols.clone();
                symbols[0].line = line;
                FrameAddress::Runtime { language, symbols }
            },
        )
    }

    pub fn user(&mut self, image: &Image, address: u64, time_ns: u64) -> FrameId {
        let Some(mapping) = image.space().at(address) else {
            return self.unknown(address);
        };
        if let Some(file) = mapping.compiled_file() {
            let runtime = file.known_runtime().map(|build| build.language);
            return self.in_file(&file.mapped, mapping.offset_of(address), runtime);
        }
        let row = image.row();
        let code = self.jit.entry(row.id).or_insert_with(|| {
            let earlier = self.identities.remove(&row.id);
            let process = jit_process(row.pid, clock::system_time(row.start), earlier);
            GeneratedCode::new(process, image.space())
        });
        (self.ids).of(Base::Jit(row.id, code.spell(time_ns)), address, || {
            FrameAddress::Jit {
                process: code.process.clone(),
                address,
                time_ns,
            }
        })
    }

    pub fn set_identity(&mut self, image: ProcessId, identity: Arc<Identity>) {
        self.identities.insert(image, identity);
    }

    /// Call it for each file that an image maps.
    pub fn offer(&self, image: ProcessId, file: &MappedFile) {
        self.jit.get(&image).inspect(|code| code.offer(file));
    }

    pub fn forget_generated_code(&mut self, image: ProcessId) {
        self.identities.remove(&image);
        self.jit.remove(&image);
    }

    pub fn new_count(&self) -> usize {
        self.ids.new.len()
    }

    /// The frames that have been used since the last call, for the first time since the last cut.
    pub fn take_new(&mut self) -> Vec<(FrameId, FrameAddress)> {
        std::mem::take(&mut self.ids.new)
    }

    /// About this many of the frames that were used last keep their IDs.
    pub fn cut(&mut self, kept: usize) {
        let (ids, mut kept) = (&mut self.ids, kept.min(MAX_ENTRIES / 2));
        // No interval has anywhere near half of all IDs.
        if ids.last > FrameId::MAX / 2 {
            ids.last = 0;
            kept = 0;
        }
        if ids.known.len() > kept {
            let mut newest = Vec::from_iter(std::mem::take(&mut ids.known));
            newest.sort_unstable_by_key(|(_, (_, used))| ids.cuts.wrapping_sub(*used));
            ids.known.extend(newest.into_iter().take(kept / 4 * 3));
        }
        ids.cuts = ids.cuts.wrapping_add(1);
    }
}
