//! CPython 3.9 to 3.15.

mod lines;
mod versions;

use caliper_base::text;
use caliper_binary::Binary;
use caliper_common::runtime::{PIECE_BYTES, PieceRule, Reach, RuntimeFrame, Runtimes, walker};
use caliper_model::Language;

use self::versions::Offsets;
use crate::code;
use crate::function::{Function, Lines};
use crate::interface::{Build, Place, Runtime, Unready, check_processor};
use crate::memory::{LARGEST_TABLE, LONGEST_NAME, Memory, window};
use crate::symbols::Symbols;

const DISPATCH: &str = "_PyEval_EvalFrameDefault";
/// Before `Py_Version`, each version is known by a symbol that it was the first to have.
const FIRST_SYMBOLS: [(&str, (u8, u8)); 6] = [
    ("PyIter_Send", (3, 10)),
    ("PyThreadState_GetFrame", (3, 9)),
    ("PyConfig_Read", (3, 8)),
    ("_PyRuntime", (3, 7)),
    (DISPATCH, (3, 6)),
    ("PyString_Type", (2, 7)),
];

pub fn recognize(binary: &Binary) -> Option<Build> {
    let mut names = FIRST_SYMBOLS.map(|(name, _)| name).to_vec();
    names.extend(["Py_Version", "PyEval_EvalFrameEx"]);
    let symbols = Symbols::named(binary, &names);
    let stated = symbols.value("Py_Version");
    let stated = stated.map(|version| ((version >> 24) as u8, (version >> 16) as u8));
    let first = FIRST_SYMBOLS.iter().find(|(name, _)| symbols.has(name));
    let (major, minor) = stated.or(first.map(|first| first.1)).unwrap_or((3, 5));
    let dispatch = (symbols.range(DISPATCH)).or(symbols.range("PyEval_EvalFrameEx"))?;
    let offsets = check_processor(binary, Language::Python)
        .and_then(|()| versions::offsets(binary, (major, minor), symbols.address("_PyRuntime")));
    Some(Build {
        language: Language::Python,
        name: format!("CPython {major}.{minor}"),
        // Later versions keep something on the machine stack, by which a call is found in any part.
        dispatch: if minor == 9 || offsets.is_err() {
            code::with_cold_part(binary, dispatch)
        } else {
            vec![dispatch]
        },
        handlers: Vec::new(),
        runtime: offsets.map(|offsets| Box::new(Python(offsets)) as _),
    })
}

/// For the fuzzer.
pub fn of_version(minor: u8) -> Box<dyn Runtime> {
    Box::new(Python(versions::complete(versions::fixed(minor), minor, 0)))
}

#[derive(Clone)]
struct Python(Offsets);

impl Runtime for Python {
    fn duplicate(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    fn describe(
        &mut self,
        place: &Place,
        _: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready> {
        let walk = self.0.walk;
        runtimes.interpreter = walker::PYTHON;
        runtimes.python = walk;
        runtimes.python.interpreters = walk.interpreters.wrapping_add(place.bias);
        let piece = |offset: u32, number: usize| PieceRule {
            from: 0,
            offset: offset as u16,
            skip: (number * PIECE_BYTES) as u32,
        };
        runtimes.set_pieces(&[
            piece(walk.code_name, 0),
            piece(walk.code_qualified_name, 0),
            piece(walk.code_file, 0),
            piece(walk.code_lines, 0),
            piece(walk.code_lines, 1),
            piece(walk.code_lines, 2),
            piece(walk.code_lines, 3),
        ]);
        Ok(())
    }

    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function> {
        let (walk, mut code) = (&self.0.walk, window());
        if !code.load(&memory, frame.object, walk.code_bytes.into(), Reach::Object)
            || walk.key(&code, &mut window(), &memory) != frame.key
        {
            return None;
        }
        let name = self.string(memory, code.word(walk.code_qualified_name))?;
        let file = self.string(memory, code.word(walk.code_file))?;
        // The interpreter puts this under a call of a class.
        if name == "__init__" && file == name {
            return Some(Function::default());
        }
        let first_line = code.int(walk.code_first_line);
        let is_unique = name == "<module>" || (walk.minor >= 11 && !name.ends_with('>'));
        let table = self.bytes(memory, code.word(walk.code_lines));
        Some(Function {
            symbols: vec![Function::symbol(name, file, first_line, is_unique)],
            lines: table.map_or(Lines::Table(Vec::new()), |table| {
                lines::decode(walk.minor, first_line, &table)
            }),
        })
    }
}

impl Python {
    fn bytes(&self, memory: Memory, object: u64) -> Option<Vec<u8>> {
        let header = self.0.object_bytes;
        let start = object.wrapping_add(u64::from(header) + 16);
        memory.bytes(start, memory.word(object, header)?, LARGEST_TABLE)
    }

    /// A name is always a compact string, whose characters follow its header and end in a zero.
    fn string(&self, memory: Memory, object: u64) -> Option<String> {
        let Offsets {
            object_bytes,
            ascii_bytes,
            compact_bytes,
            state_shift,
            ..
        } = self.0;
        let length = memory.word(object, object_bytes)?.checked_add(1)?;
        let state = memory.int(object, object_bytes + 16)? >> state_shift;
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) || length > LONGEST_NAME {
            return None;
        }
        let header = if is_ascii { ascii_bytes } else { compact_bytes };
        let start = object.wrapping_add(header.into());
        let bytes = memory.bytes(start, length * u64::from(width), 4 * LONGEST_NAME)?;
        let mut characters = (bytes.chunks(width as usize)).map(|unit| {
            unit.iter()
                .rfold(0, |sum, &byte| sum << 8 | u32::from(byte))
        });
        characters.next_back().filter(|&last| last == 0)?;
        let mut utf8 = Vec::new();
        for character in characters {
            match char::from_u32(character) {
                Some(character) => utf8.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                // A lone surrogate stands for a byte of a path that is not UTF-8.
                None => utf8.push(character as u8),
            }
        }
        Some(text::from_bytes(&utf8))
    }
}
