//! The name, the file and the line of a JavaScript function.

use caliper_base::text;
use caliper_common::runtime::v8::{SCRIPT_ID, is_pointer};
use caliper_model::Symbol;
use rustc_hash::FxHashMap;

use super::heap::Heap;
use crate::function::Function;

/// The offsets of a script's fields.
mod script {
    pub const SOURCE: u32 = 8;
    pub const NAME: u32 = 16;
    pub const FIRST_LINE: u32 = 24;
}

/// A scope with so many variables has a table of their names in place of a list.
const MOST_LISTED_NAMES: u32 = 75;
/// A longer script has no lines.
const LONGEST_SOURCE: u64 = 64 << 20;
const MOST_KEPT_LINES: usize = 1 << 20;
const STEP: u64 = 128 << 10;

struct Script {
    path: String,
    first_line: u32,
    /// The offset of each line's last character. V8 works them out only for an error or a debugger.
    line_ends: Option<Vec<u32>>,
}

impl Script {
    fn line(&self, offset: u32) -> Option<u32> {
        let before = self
            .line_ends
            .as_ref()?
            .partition_point(|&end| end < offset);
        Some(self.first_line.wrapping_add(before as u32).wrapping_add(1))
    }
}

#[derive(Default)]
pub struct Sources {
    /// By address and ID.
    scripts: FxHashMap<(u64, u64), Script>,
    kept_lines: usize,
}

impl Sources {
    /// With no position, the line is that of the function's start.
    pub fn symbol(&mut self, heap: Heap, shared: u64, position: Option<u32>) -> Option<Symbol> {
        let offsets = heap.offsets;
        let named = heap.field(
            heap.of_kind(shared, offsets.types.shared)?,
            offsets.shared_name,
        )?;
        let (name, start) = match heap.of_kind(named, offsets.types.scope) {
            Some(scope) => name_and_start(heap, scope)?,
            None => (heap.string(named).unwrap_or_default(), None),
        };
        let name = if name.is_empty() {
            "(anonymous)".into()
        } else {
            name
        };
        let script = heap.field(shared, offsets.walk.shared_script)?;
        if heap.kind(script)? != offsets.types.script {
            return Some(Symbol::named(name));
        }
        let script = self.script(heap, script)?;
        let first_line = start.and_then(|start| script.line(start));
        let symbol = Function::symbol(name, script.path.clone(), first_line.unwrap_or(0), false);
        Some(Symbol {
            line: position
                .and_then(|offset| script.line(offset))
                .or(first_line),
            ..symbol
        })
    }

    fn script(&mut self, heap: Heap, script: u64) -> Option<&Script> {
        let key = (script, heap.field(script, SCRIPT_ID)?);
        if !self.scripts.contains_key(&key) {
            let name = heap.string(heap.field(script, script::NAME)?);
            let read = Script {
                path: name
                    .filter(|name| !name.is_empty())
                    .map_or("(eval)".into(), path),
                first_line: heap.integer(script, script::FIRST_LINE)?,
                line_ends: line_ends(heap, heap.field(script, script::SOURCE)?),
            };
            // What could not be read because the process has ended is not worth keeping.
            heap.kind(script)?;
            if self.kept_lines > MOST_KEPT_LINES {
                *self = Self::default();
            }
            self.kept_lines += read.path.len() + read.line_ends.as_ref().map_or(0, Vec::len);
            self.scripts.insert(key, read);
        }
        self.scripts.get(&key)
    }
}

/// A module is named by a URL.
fn path(name: String) -> String {
    let Some(path) = name.strip_prefix("file://") else {
        return name;
    };
    let mut pieces = path.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece
            .get(..2)
            .and_then(|digits| u8::from_str_radix(digits, 16).ok())
        {
            Some(byte) => bytes.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            None => bytes.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    text::from_bytes(&bytes)
}

/// After a scope's variables come the function's name, a number, the name that V8 has inferred for a
/// function that has none, and in older versions the start.
fn name_and_start(heap: Heap, scope: u64) -> Option<(String, Option<u32>)> {
    let offset = |index: u32| index.checked_add(1)?.checked_mul(8);
    let (first, count) = (
        heap.offsets.scope_variables,
        heap.integer(scope, offset(2)?)?,
    );
    let names = if count < MOST_LISTED_NAMES { count } else { 1 };
    let index = first.checked_add(count)?.checked_add(names)?;
    let string = |index| heap.string(heap.field(scope, offset(index)?)?);
    let inferred = string(index.checked_add(2)?);
    let has_inferred = is_pointer(heap.field(scope, offset(index + 2)?)?);
    let start = match first {
        ..=3 => index.checked_add(2 + u32::from(has_inferred))?,
        _ => 3,
    };
    let name = string(index).filter(|name| !name.is_empty()).or(inferred);
    Some((
        name.unwrap_or_default(),
        heap.integer(scope, offset(start)?),
    ))
}

fn line_ends(heap: Heap, source: u64) -> Option<Vec<u32>> {
    let (mut ends, mut before) = (Vec::new(), 0);
    for stretch in heap.stretches(source)? {
        if before + stretch.length > LONGEST_SOURCE {
            return None;
        }
        let size = stretch.length * stretch.width;
        for done in (0..size).step_by(STEP as usize) {
            let bytes = (heap.memory).bytes(
                stretch.address.wrapping_add(done),
                STEP.min(size - done),
                STEP,
            )?;
            let is_unit = |&at: &usize| stretch.width == 1 || (at % 2 == 0 && bytes[at + 1] == 0);
            let found = memchr::memchr_iter(b'\n', &bytes).filter(is_unit);
            ends.extend(found.map(|at| (before + (done + at as u64) / stretch.width) as u32));
            if ends.len() > MOST_KEPT_LINES {
                return None;
            }
        }
        before += stretch.length;
    }
    Some(ends)
}
