//! HotSpot 8 to 25. It describes its own structures, in tables that are filled as it starts.

mod layout;
mod method;
mod names;
mod scopes;
mod stream;
mod tables;

use caliper_base::text;
use caliper_binary::Binary;
use caliper_common::runtime::{RuntimeFrame, Runtimes, frame_flag, hotspot, walker};
use caliper_model::{Language, Symbol};

use self::method::Methods;
use self::scopes::Scopes;
use self::tables::{Exports, Tables};
use crate::function::Function;
use crate::interface::{Build, Place, Runtime, UNKNOWN_VERSION, Unready, check_processor};
use crate::memory::{Memory, window};

pub fn recognize(binary: &Binary) -> Option<Build> {
    let exports = Exports::find(binary)?;
    let runtime = check_processor(binary, Language::Java);
    Some(Build {
        language: Language::Java,
        name: "HotSpot".into(),
        dispatch: Vec::new(),
        handlers: Vec::new(),
        runtime: runtime.map(|()| HotSpot::boxed(exports)),
    })
}

/// For the fuzzer: one whose tables have these values.
pub fn with_tables(
    tables: impl Fn(&str) -> Option<u64> + Send + Sync + 'static,
) -> Box<dyn Runtime> {
    Box::new(HotSpot {
        exports: Exports::default(),
        tables: Some(Tables(Box::new(tables))),
        started: None,
    })
}

struct HotSpot {
    exports: Exports,
    /// Until it has started.
    tables: Option<Tables>,
    started: Option<Started>,
}

struct Started {
    walk: hotspot::Layout,
    blob_name: u32,
    /// Where the stub by which native code calls Java is returned to. It shares its blob with others.
    call_stub: u64,
    methods: Methods,
    scopes: Scopes,
}

impl HotSpot {
    fn boxed(exports: Exports) -> Box<dyn Runtime> {
        Box::new(Self {
            exports,
            tables: None,
            started: None,
        })
    }
}

impl Runtime for HotSpot {
    fn duplicate(&self) -> Box<dyn Runtime> {
        Self::boxed(self.exports.clone())
    }

    fn describe(
        &mut self,
        place: &Place,
        memory: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready> {
        if self.started.is_none() {
            let read = || Tables::read(&self.exports, place.bias, memory);
            self.tables = self.tables.take().or_else(read);
            let tables = self.tables.as_ref().ok_or(Unready::Starting)?;
            self.started = Some(Started::read(tables, memory)?);
            self.tables = None;
        }
        let walk = self.started.as_ref().ok_or(Unready::Starting)?.walk;
        runtimes.generator = walker::HOTSPOT;
        runtimes.owns_anonymous = 0;
        runtimes.hotspot = walk;
        runtimes.ranges = [[walk.heaps_start, walk.heaps_bytes], [0, 0]];
        Ok(())
    }

    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function> {
        self.started
            .as_mut()?
            .symbols(frame, memory)
            .map(Function::of)
    }

    fn forget(&mut self) {
        if let Some(started) = &mut self.started {
            started.methods.forget();
        }
    }
}

impl Started {
    fn read(tables: &Tables, memory: Memory) -> Result<Self, Unready> {
        let major = layout::started_version(tables, memory).ok_or(Unready::Starting)?;
        let read = || {
            Some(Self {
                walk: layout::read(tables, major, memory)
                    .filter(|_| matches!(major, 8 | 11..=25))?,
                blob_name: tables.offset(&["CodeBlob::_name"])?,
                call_stub: memory.word(
                    tables.address("StubRoutines::_call_stub_return_address")?,
                    0,
                )?,
                methods: Methods::new(tables, major)?,
                scopes: Scopes::new(tables, major)?,
            })
        };
        read().ok_or_else(|| Unready::Unknown(format!("HotSpot {major}"), UNKNOWN_VERSION.into()))
    }

    fn symbols(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Vec<Symbol>> {
        if frame.flags & frame_flag::INTERPRETED != 0 {
            if frame.object == 0 {
                return Some(vec![Symbol::named("Interpreter".into())]);
            }
            let method = self.methods.get(memory, frame.object)?;
            return Some(vec![method.symbol(method.index_of(frame.context))]);
        }
        let (block, mut header) = (
            frame.object.wrapping_sub(self.walk.block_bytes.into()),
            window(),
        );
        if !self.walk.load(&mut header, &memory, block)
            || self.walk.compile_id(&header) != frame.context
        {
            return None;
        }
        if frame.context == 0 {
            let pc =
                (self.walk.code_start(&header, frame.object)).wrapping_add(frame.position.into());
            let name = if pc == self.call_stub {
                b"call_stub".to_vec()
            } else {
                memory.c_string(memory.word(frame.object, self.blob_name)?)?
            };
            return Some(vec![Symbol::named(text::from_bytes(&name))]);
        }
        let is_return = frame.flags & frame_flag::INTERRUPTED == 0;
        let scopes = self
            .scopes
            .at(memory, frame.object, frame.position, is_return)?;
        let symbol = |(method, index)| Some(self.methods.get(memory, method)?.symbol(index));
        scopes.into_iter().map(symbol).collect()
    }
}
