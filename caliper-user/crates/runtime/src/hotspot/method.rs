//! The name, the file and the lines of a Java method.

use std::ops::Range;

use caliper_model::Symbol;
use rustc_hash::FxHashMap;

use super::names;
use super::stream::Stream;
use super::tables::Tables;
use crate::memory::Memory;

const MOST_KEPT: usize = 8192;
const HAS_LINES: u16 = 1;
/// A method has under 64 KiB of bytecode, and its table of lines a few bytes for each of those at most.
const LARGEST_LINE_TABLE: u64 = 256 << 10;

pub struct Method {
    name: String,
    file: Option<String>,
    bytecode: Range<u64>,
    /// Each line with the index of its first bytecode, by that.
    lines: Vec<(u32, u32)>,
}

impl Method {
    pub fn index_of(&self, bytecode: u64) -> Option<u32> {
        (self.bytecode.contains(&bytecode)).then(|| (bytecode - self.bytecode.start) as u32)
    }

    /// With no index, the line is its first.
    pub fn symbol(&self, index: Option<u32>) -> Symbol {
        let after = (self.lines).partition_point(|&(from, _)| from <= index.unwrap_or(0));
        Symbol {
            file: self.file.clone(),
            line: self
                .lines
                .get(after.saturating_sub(1))
                .map(|&(_, line)| line),
            ..Symbol::named(self.name.clone())
        }
    }
}

/// The offsets of fields, and the methods that have been read.
pub struct Methods {
    major: u32,
    constant_part: u32,
    constant_part_bytes: u32,
    constant_part_words: u32,
    flags: u32,
    code_size: u32,
    name: u32,
    signature: u32,
    pool: u32,
    pool_bytes: u32,
    pool_class: u32,
    /// It is in the pool or in the class.
    file: (u32, bool),
    class_name: u32,
    symbol_length: u32,
    symbol_bytes: u32,
    /// By the addresses of a method and of its constant part.
    kept: FxHashMap<(u64, u64), Method>,
}

impl Methods {
    pub fn new(tables: &Tables, major: u32) -> Option<Self> {
        let offset = |name| tables.offset(&[name]);
        let in_pool = offset("ConstantPool::_source_file_name_index").map(|field| (field, true));
        let in_class = offset("InstanceKlass::_source_file_name_index").map(|field| (field, false));
        Some(Self {
            major,
            constant_part: offset("Method::_constMethod")?,
            constant_part_bytes: offset("ConstMethod")?,
            constant_part_words: offset("ConstMethod::_constMethod_size")?,
            flags: tables.offset(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            code_size: offset("ConstMethod::_code_size")?,
            name: offset("ConstMethod::_name_index")?,
            signature: offset("ConstMethod::_signature_index")?,
            pool: offset("ConstMethod::_constants")?,
            pool_bytes: offset("ConstantPool")?,
            pool_class: offset("ConstantPool::_pool_holder")?,
            file: in_pool.or(in_class)?,
            class_name: offset("Klass::_name")?,
            symbol_length: offset("Symbol::_length")?,
            symbol_bytes: offset("Symbol::_body")?,
            kept: FxHashMap::default(),
        })
    }

    pub fn forget(&mut self) {
        self.kept = FxHashMap::default();
    }

    pub fn get(&mut self, memory: Memory, method: u64) -> Option<&Method> {
        let key = (method, memory.word(method, self.constant_part)?);
        if !self.kept.contains_key(&key) {
            let read = self.read(memory, key.1)?;
            if self.kept.len() >= MOST_KEPT {
                self.forget();
            }
            self.kept.insert(key, read);
        }
        self.kept.get(&key)
    }

    fn read(&self, memory: Memory, part: u64) -> Option<Method> {
        let pool = memory.word(part, self.pool)?;
        let class = memory.word(pool, self.pool_class)?;
        let constant = |object, field| {
            let index = memory.short(object, field).filter(|&index| index != 0)?;
            self.symbol(
                memory,
                memory.word(pool, self.pool_bytes + 8 * u32::from(index))?,
            )
        };
        let class_name = self.symbol(memory, memory.word(class, self.class_name)?)?;
        let file = constant(if self.file.1 { pool } else { class }, self.file.0);
        let start = part.checked_add(self.constant_part_bytes.into())?;
        let end = start.checked_add(memory.short(part, self.code_size)?.into())?;
        let mut lines = Vec::new();
        if memory.short(part, self.flags)? & HAS_LINES != 0 {
            let size = 8 * u64::from(memory.int(part, self.constant_part_words)?);
            let bytes = size.checked_sub(end - part)?.min(LARGEST_LINE_TABLE);
            lines = decode_lines(&memory.bytes(end, bytes, bytes)?, self.major)?;
        }
        Some(Method {
            name: names::method(
                &class_name,
                &constant(part, self.name)?,
                &constant(part, self.signature)?,
            )?,
            file: file.map(|file| names::path(&class_name, &file)),
            bytecode: start..end,
            lines,
        })
    }

    fn symbol(&self, memory: Memory, symbol: u64) -> Option<String> {
        // A symbol in a pool may be marked in its low bit.
        let symbol = symbol & !1;
        let length = memory.short(symbol, self.symbol_length)?;
        let start = symbol.wrapping_add(self.symbol_bytes.into());
        Some(names::text(&memory.bytes(
            start,
            length.into(),
            u16::MAX.into(),
        )?))
    }
}

/// A byte has both steps if they are small. After 255 they follow as numbers, and 0 is the end.
fn decode_lines(table: &[u8], major: u32) -> Option<Vec<(u32, u32)>> {
    let (mut stream, mut lines) = (Stream::new(table, major), Vec::new());
    let (mut index, mut line) = (0u32, 0u32);
    while let steps @ 1.. = stream.byte()? {
        let (to_index, to_line) = match steps {
            u8::MAX => (stream.signed()?, stream.signed()?),
            _ => ((steps >> 3).into(), (steps & 7).into()),
        };
        index = index.wrapping_add_signed(to_index);
        line = line.wrapping_add_signed(to_line);
        lines.push((index, line));
    }
    lines.sort_by_key(|&(index, _)| index);
    Some(lines)
}
