//! The runtimes that one image has mapped.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytemuck::Zeroable;
use caliper_common::runtime::Runtimes;
use caliper_model::Language;
use caliper_runtime::{Build, Memory, Place, Runtime, Unready};

use crate::files::{CodeFile, Mapping};
use crate::process::AddressSpace;
use crate::stack::live_memory::{LiveMemory, Target};

/// A job that is stuck in a read holds the lock, so it is never waited for.
pub type SharedRuntime = Arc<Mutex<Box<dyn Runtime>>>;

/// A runtime that is starting is asked again after a pause, which grows from the first to the longest.
const FIRST_PAUSE_NS: u64 = 500_000;
const LONGEST_PAUSE_NS: u64 = 1_000_000_000;

/// Of all runtimes of one image.
const MOST_MAPPINGS: usize = 32;

pub enum State {
    Starting {
        due_ns: u64,
        pause_ns: u64,
    },
    Ready,
    /// Its name, and why its frames cannot be read.
    Unknown(String, String),
}

pub struct Loaded {
    pub build: Arc<Build>,
    pub place: Place,
    pub path: String,
    /// The file's mappings.
    pub code: Vec<Range<u64>>,
    pub runtime: Option<SharedRuntime>,
    pub state: State,
}

impl Loaded {
    fn new(build: Arc<Build>, file: &CodeFile, place: Place, code: Vec<Range<u64>>) -> Self {
        let runtime = build.runtime.as_ref();
        Self {
            runtime: runtime
                .ok()
                .map(|runtime| Arc::new(Mutex::new(runtime.duplicate()))),
            state: runtime.map_or_else(
                |why| State::Unknown(build.name.clone(), why.clone()),
                |_| State::STARTING,
            ),
            path: caliper_base::text::from_bytes(file.mapped.path().as_os_str().as_encoded_bytes()),
            build,
            place,
            code,
        }
    }

    /// Whether its frames are on the machine stack.
    pub fn is_generator(&self) -> bool {
        matches!(self.build.language, Language::Java | Language::JavaScript)
    }

    pub fn has_code(&self, address: u64) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }

    pub fn is_dispatch(&self, address: u64) -> bool {
        let address = address.wrapping_sub(self.place.bias);
        (self.build.dispatch.iter()).any(|range| range.contains(&address))
    }

    pub fn is_handler(&self, address: u64) -> bool {
        (self.place.handlers.iter()).any(|range| range.contains(&address))
    }
}

impl State {
    const STARTING: Self = Self::Starting {
        due_ns: 0,
        pause_ns: FIRST_PAUSE_NS,
    };
}

pub struct ImageRuntimes {
    pub loaded: Vec<Loaded>,
    pub description: Box<Runtimes>,
    /// The PID under which the source has been given that.
    pub told: Option<u32>,
}

impl Default for ImageRuntimes {
    fn default() -> Self {
        Self {
            loaded: Vec::new(),
            description: Box::new(Runtimes::zeroed()),
            told: None,
        }
    }
}

impl ImageRuntimes {
    pub fn of_language(&self, language: Language) -> Option<&Loaded> {
        let mut ready = (self.loaded.iter()).filter(|loaded| matches!(loaded.state, State::Ready));
        ready.find(|loaded| loaded.build.language == language)
    }

    /// Brings the list up to date. `recognize` says which runtime a file is.
    pub fn scan(
        &mut self,
        space: &AddressSpace,
        recognize: impl Fn(&CodeFile) -> Option<Arc<Build>>,
    ) {
        let mut found: Vec<(Arc<Build>, Vec<&Mapping>)> = Vec::new();
        let of_runtimes = (space.iter())
            .filter_map(|mapping| Some((recognize(mapping.file.as_ref()?)?, mapping)));
        for (build, mapping) in of_runtimes.take(MOST_MAPPINGS) {
            match found
                .iter_mut()
                .find(|(known, _)| Arc::ptr_eq(known, &build))
            {
                Some((_, mappings)) => mappings.push(mapping),
                None => found.push((build, vec![mapping])),
            }
        }
        let has_musl = !found.is_empty() && space.files().any(|file| is_musl(file));
        let loaded = found.into_iter().filter_map(|(build, mappings)| {
            let largest = mappings
                .iter()
                .max_by_key(|mapping| mapping.range.end - mapping.range.start)?;
            let place = Place {
                bias: bias(largest)?,
                has_musl,
                handlers: mappings
                    .iter()
                    .flat_map(|mapping| mapped(&build.handlers, mapping))
                    .collect(),
            };
            let code = mappings
                .iter()
                .map(|mapping| mapping.range.clone())
                .collect();
            Some(Loaded::new(build, largest.file.as_ref()?, place, code))
        });
        let mut loaded = Vec::from_iter(loaded);
        let is_same = |(old, new): (&Loaded, &Loaded)| {
            Arc::ptr_eq(&old.build, &new.build) && old.place == new.place
        };
        if loaded.len() == self.loaded.len() && self.loaded.iter().zip(&loaded).all(is_same) {
            return;
        }
        for is_generator in [false, true] {
            let usable = loaded.iter_mut().filter(|one| one.runtime.is_some());
            for other in usable
                .filter(|one| one.is_generator() == is_generator)
                .skip(1)
            {
                let why = "its process has another runtime of that kind, and only one is read";
                other.state = State::Unknown(other.build.name.clone(), why.into());
            }
        }
        self.loaded = loaded;
        *self.description = Runtimes::zeroed();
    }

    /// Asks the runtimes that are starting, if it is time to. Gives whether the description has grown.
    pub fn start(&mut self, memory: &LiveMemory, target: Target, time_ns: u64) -> bool {
        let mut has_grown = false;
        for loaded in &mut self.loaded {
            let (&State::Starting { due_ns, pause_ns }, Some(runtime)) =
                (&loaded.state, &loaded.runtime)
            else {
                continue;
            };
            if time_ns < due_ns {
                continue;
            }
            let (runtime, place, mut description) =
                (runtime.clone(), loaded.place.clone(), *self.description);
            let described = memory.run(target, move |reader| {
                let mut runtime = runtime.try_lock().or(Err(Unready::Starting))?;
                runtime.describe(&place, Memory(reader), &mut description)?;
                Ok(description)
            });
            loaded.state = match described.unwrap_or(Err(Unready::Starting)) {
                Ok(description) => {
                    *self.description = description;
                    has_grown = true;
                    State::Ready
                }
                Err(Unready::Unknown(name, why)) => State::Unknown(name, why),
                Err(Unready::Starting) => State::Starting {
                    due_ns: time_ns + pause_ns,
                    pause_ns: (pause_ns + pause_ns / 8).min(LONGEST_PAUSE_NS),
                },
            };
        }
        has_grown
    }
}

fn is_musl(file: &CodeFile) -> bool {
    let name = file.mapped.path().file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"ld-musl-")
}

/// What the process adds to the file's addresses in this mapping.
fn bias(mapping: &Mapping) -> Option<u64> {
    let binary = mapping.file.as_ref()?.mapped.binary().ok()?;
    Some(
        mapping
            .range
            .start
            .wrapping_sub(binary.address_of(mapping.offset)?),
    )
}

/// Where a mapping shows these ranges of its file.
fn mapped(ranges: &[Range<u64>], mapping: &Mapping) -> Vec<Range<u64>> {
    let shown = ranges.iter().filter_map(|range| {
        let bias = bias(mapping)?;
        let (first, end) = (
            mapping.range.start.wrapping_sub(bias),
            mapping.range.end.wrapping_sub(bias),
        );
        let (start, end) = (range.start.max(first), range.end.min(end));
        (start < end).then(|| start.wrapping_add(bias)..end.wrapping_add(bias))
    });
    shown.collect()
}
