//! PHP 7.4 to 8.5, unless it is built for threads.

use std::ops::Range;

use caliper_base::text;
use caliper_binary::{Binary, c_string};
use caliper_common::rule::Rule;
use caliper_common::runtime::php::{Layout, offset};
use caliper_common::runtime::{PieceRule, Reader, RuntimeFrame, Runtimes, fixed_frame, walker};
use caliper_model::{Language, Symbol};

use crate::code;
use crate::function::{Function, Lines};
use crate::interface::{Build, Place, Runtime, UNKNOWN_VERSION, Unready, check_processor};
use crate::memory::{LONGEST_NAME, Memory, window};
use crate::symbols::Symbols;

const CLASS_NAME: u32 = 8;
const STRING_LENGTH: u32 = 16;
const STRING_BYTES: u64 = 24;

pub fn recognize(binary: &Binary) -> Option<Build> {
    let symbols = Symbols::named(
        binary,
        &["execute_ex", "executor_globals", "zend_execute_ex"],
    );
    let dispatch = (symbols.range("execute_ex")).filter(|_| symbols.has("zend_execute_ex"))?;
    let version = version(binary).unwrap_or_default();
    let runtime = check_processor(binary, Language::Php).and_then(|()| {
        let globals = symbols.address("executor_globals");
        let globals = globals.ok_or("it is built for threads (ZTS)")?;
        Ok(Box::new(Php {
            walk: layout(&version, globals).ok_or(UNKNOWN_VERSION)?,
            compiled: code::body_rule(binary, &dispatch).zip(code::extent(binary)),
        }) as _)
    });
    Some(Build {
        language: Language::Php,
        name: format!("PHP {version}").trim().to_owned(),
        dispatch: code::with_cold_part(binary, dispatch),
        handlers: Vec::new(),
        runtime,
    })
}

/// Not every version has a symbol for it, but each has it in a header that it sends.
fn version(binary: &Binary) -> Option<String> {
    const HEADER: &[u8] = b"X-Powered-By: PHP/";
    const STEP: u64 = 256 << 10;
    let constants = binary
        .section_header(".rodata")
        .map(|section| section.range());
    let constants = constants.unwrap_or(0..binary.file_size());
    let mut starts = constants.step_by(STEP as usize).take(256);
    starts.find_map(|start| {
        let bytes = binary.read(start, STEP + 64)?;
        let at = memchr::memmem::find(&bytes, HEADER)? + HEADER.len();
        let version = c_string(&bytes, at).filter(|version| version.len() <= 32)?;
        Some(text::from_bytes(version))
    })
}

fn layout(version: &str, globals: u64) -> Option<Layout> {
    let mut numbers = version.split('.');
    let (current_frame, instruction_count, instructions, file) =
        match (numbers.next()?, numbers.next()?) {
            ("7", "4") => (488, 60, 64, 136),
            ("8", "0" | "1") => (488, 68, 72, 144),
            ("8", "2") => (488, 80, 88, 152),
            ("8", "3") => (488, 80, 88, 144),
            ("8", "4") => (488, 96, 104, 168),
            ("8", "5") => (512, 96, 104, 168),
            _ => return None,
        };
    Some(Layout {
        current_frame: globals.wrapping_add(current_frame),
        instructions,
        instruction_count,
        file,
        lines: file + 8,
    })
}

/// For the fuzzer.
pub fn of_version(version: &str) -> Option<Box<dyn Runtime>> {
    Some(Box::new(Php {
        walk: layout(version, 0)?,
        compiled: Some((Rule::on_sp(4, 2), 0..1 << 16)),
    }))
}

#[derive(Clone)]
struct Php {
    /// Its address is one in the file.
    walk: Layout,
    /// The rule of the dispatch loop, into whose frame opcache's compiled code is jumped, and the file's code.
    compiled: Option<(Rule, Range<u64>)>,
}

impl Runtime for Php {
    fn duplicate(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    fn describe(
        &mut self,
        place: &Place,
        _: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready> {
        runtimes.interpreter = walker::PHP;
        runtimes.php = self.walk;
        runtimes.php.current_frame = self.walk.current_frame.wrapping_add(place.bias);
        let piece = |from, offset: u32| PieceRule {
            from,
            offset: offset as u16,
            skip: 0,
        };
        runtimes.set_pieces(&[
            piece(0, offset::FUNCTION_CLASS),
            piece(1, CLASS_NAME),
            piece(0, offset::FUNCTION_NAME),
            piece(0, self.walk.file),
        ]);
        if let Some((rule, code)) = &self.compiled {
            runtimes.offer_fixed_frame(fixed_frame::Layout {
                callers_start: code.start.wrapping_add(place.bias),
                callers_bytes: code.end.saturating_sub(code.start),
                rule: *rule,
                pushed: 0,
            });
        }
        Ok(())
    }

    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function> {
        let mut function = window();
        let hash = |string: u64, _| memory.word_or_zero(string.wrapping_add(offset::STRING_HASH));
        if !self.walk.load(&mut function, &memory, frame.object)
            || self.walk.key(&function, hash) != frame.key
        {
            return None;
        }
        let fields = [offset::FUNCTION_CLASS, offset::FUNCTION_NAME];
        let name = match fields.map(|field| function.word(field)) {
            [_, 0] => "{main}".to_owned(),
            [0, name] => string(memory, name)?,
            [class, name] => {
                let class = string(memory, memory.word(class, CLASS_NAME)?)?;
                format!("{class}::{}", closure_or(string(memory, name)?))
            }
        };
        if Layout::is_internal(&function) {
            return Some(Function::of(vec![Symbol::named(name)]));
        }
        let (name, file) = (
            closure_or(name),
            string(memory, function.word(self.walk.file))?,
        );
        let is_unique = !name.ends_with("{closure}") && !name.contains('@');
        let first_line = function.int(self.walk.lines);
        Some(Function {
            symbols: vec![Function::symbol(name, file, first_line, is_unique)],
            lines: Lines::Position,
        })
    }
}

/// Some versions put a closure's namespace in its name, and some its file and line.
fn closure_or(name: String) -> String {
    if name.starts_with("{closure") || name.ends_with("\\{closure}") {
        "{closure}".to_owned()
    } else {
        name
    }
}

/// The name of an anonymous class goes on after a zero, with a number that differs from run to run.
fn string(memory: Memory, string: u64) -> Option<String> {
    let length = memory.word(string, STRING_LENGTH)?.checked_add(1)?;
    let bytes = memory.bytes(string.wrapping_add(STRING_BYTES), length, LONGEST_NAME)?;
    c_string(&bytes, 0)
        .filter(|_| bytes.ends_with(&[0]))
        .map(text::from_bytes)
}
