//! CRuby 3.1 to 4.0. It states no offsets, so each version's are constants here.

mod lines;
mod locate;
mod objects;

use std::ops::Range;

use caliper_base::text;
use caliper_binary::{Binary, c_string};
use caliper_common::rule::Rule;
use caliper_common::runtime::ruby::{Layout, internal, offset};
use caliper_common::runtime::{Reach, RuntimeFrame, Runtimes, fixed_frame, frame_flag, walker};
use caliper_model::{Language, Symbol};

use self::objects::{Objects, Version};
use crate::code;
use crate::function::{Function, Lines};
use crate::interface::{Build, Place, Runtime, UNKNOWN_VERSION, Unready, check_processor};
use crate::memory::{Memory, window};
use crate::symbols::Symbols;

/// YJIT's code is called with a return address, and pushes three registers.
const COMPILED_FRAME: Rule = Rule::on_sp(4, 0);

pub fn recognize(binary: &Binary) -> Option<Build> {
    let symbols = Symbols::named(
        binary,
        &[
            "ruby_version",
            "ruby_current_ec",
            "ruby_current_vm_ptr",
            "ruby_global_symbols",
            "rb_id2str",
            "rb_vm_exec",
            "vm_exec_core",
        ],
    );
    symbols.address("rb_id2str")?;
    let version = binary.read(symbols.address("ruby_version")?, 16)?;
    let version = text::from_bytes(c_string(&version, 0)?);
    let runtime = check_processor(binary, Language::Ruby).and_then(|()| {
        let version = Version::of(&version).ok_or(UNKNOWN_VERSION)?;
        let walk = locate::context(binary, symbols.address("ruby_current_ec"));
        let walk = walk.ok_or("it has no thread-local variables")?;
        let objects = Objects {
            version,
            symbols: locate::global_symbols(binary, &symbols).unwrap_or(0),
            machine: symbols.address("ruby_current_vm_ptr").unwrap_or(0),
            bias: 0,
        };
        Ok(Ruby::boxed(
            walk,
            code::extent(binary).unwrap_or_default(),
            objects,
        ))
    });
    let parts = |name| {
        let function = symbols.range(name);
        function.map_or(Vec::new(), |range| code::with_cold_part(binary, range))
    };
    Some(Build {
        language: Language::Ruby,
        name: format!("Ruby {version}"),
        dispatch: parts("rb_vm_exec"),
        handlers: parts("vm_exec_core"),
        runtime,
    })
}

/// For the fuzzer.
pub fn of_version(version: &str) -> Option<Box<dyn Runtime>> {
    let walk = Layout {
        vector_entry_bytes: 16,
        tls_bytes: 64,
        ..Layout::default()
    };
    let objects = Objects {
        version: Version::of(version)?,
        symbols: 0,
        machine: 0,
        bias: 0,
    };
    Some(Ruby::boxed(walk, 0..1 << 16, objects))
}

/// Its addresses are those in the file.
#[derive(Clone)]
struct Ruby {
    walk: Layout,
    code: Range<u64>,
    objects: Objects,
}

impl Ruby {
    fn boxed(mut walk: Layout, code: Range<u64>, objects: Objects) -> Box<dyn Runtime> {
        walk.frame_bytes = if objects.version < Version::V3_3 {
            64
        } else {
            56
        };
        Box::new(Self {
            walk,
            code,
            objects,
        })
    }
}

impl Runtime for Ruby {
    fn duplicate(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    fn describe(
        &mut self,
        place: &Place,
        _: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready> {
        self.objects.bias = place.bias;
        runtimes.interpreter = walker::RUBY;
        runtimes.ruby = self.walk;
        if self.walk.tls_slot != 0 {
            runtimes.ruby.tls_slot = self.walk.tls_slot.wrapping_add(place.bias);
        }
        if place.has_musl {
            runtimes.ruby.vector_entry_bytes /= 2;
        }
        runtimes.offer_fixed_frame(fixed_frame::Layout {
            callers_start: self.code.start.wrapping_add(place.bias),
            callers_bytes: self.code.end.saturating_sub(self.code.start),
            rule: COMPILED_FRAME,
            pushed: fixed_frame::MAX_PUSHED,
        });
        Ok(())
    }

    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function> {
        let (objects, mut object) = (&self.objects, window());
        if frame.flags & frame_flag::BUILTIN != 0 {
            if !object.load(&memory, frame.object, offset::METHOD_BYTES, Reach::Object)
                || Layout::builtin_key(&object) != frame.key
            {
                return None;
            }
            let name = objects.method_name(memory, frame.object)?;
            let name = objects.qualifier(memory, frame.object)? + &name;
            return Some(Function::of(vec![Symbol::named(name)]));
        }
        let body = memory.number(frame.object, offset::SEQUENCE_BODY, 8)?;
        if memory.word(frame.object, 0)? & internal::MASK != internal::SEQUENCE
            || !object.load(&memory, body, offset::BODY_BYTES, Reach::Object)
            || Layout::key(&object, frame.object, frame.context) != frame.key
        {
            return None;
        }
        let mut name = objects.string(memory, object.word(offset::BODY_LABEL))?;
        let base = objects.string(memory, object.word(offset::BODY_BASE_LABEL))?;
        let is_unique = name == base;
        // A block's label is that of its method, after words such as "block in ".
        if frame.context != 0
            && let Some(words) = name.strip_suffix(&base)
        {
            name = format!("{words}{}{base}", objects.qualifier(memory, frame.context)?);
        }
        let file = objects.path(memory, object.word(offset::BODY_PATH))?;
        let is_tagged = objects.version == Version::V3_1;
        let first_line = object.int(offset::BODY_FIRST_LINE) >> u32::from(is_tagged);
        let lines = lines::read(memory, body, objects.version);
        Some(Function {
            symbols: vec![Function::symbol(name, file, first_line, is_unique)],
            lines: lines.unwrap_or(Lines::Table(Vec::new())),
        })
    }
}
