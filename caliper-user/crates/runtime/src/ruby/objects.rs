//! Ruby's strings, symbols and classes.

use caliper_base::text;
use caliper_common::runtime::ruby::{internal, offset};

use crate::memory::{LONGEST_NAME, Memory};

/// The low bits of an object's first word.
mod kind {
    pub const MASK: u64 = 0x1f;
    pub const CLASS: u64 = 2;
    pub const MODULE: u64 = 3;
    pub const STRING: u64 = 5;
    pub const ARRAY: u64 = 7;
}

/// A string that has it keeps its bytes apart, and an array that has it does not.
const EMBEDDING_FLAG: u64 = 1 << 13;
const IDS_PER_PAGE: u64 = 512;
/// A class's name is among the first of its instance variables.
const MOST_VARIABLES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V3_1,
    V3_2,
    V3_3,
    V3_4,
    V4_0,
}

impl Version {
    pub fn of(version: &str) -> Option<Self> {
        Some(match version.rsplit_once('.')?.0 {
            "3.1" => Self::V3_1,
            "3.2" => Self::V3_2,
            "3.3" => Self::V3_3,
            "3.4" => Self::V3_4,
            "4.0" => Self::V4_0,
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct Objects {
    pub version: Version,
    /// The addresses of `ruby_global_symbols` and `ruby_current_vm_ptr` in the file.
    pub symbols: u64,
    pub machine: u64,
    pub bias: u64,
}

/// The first word of a value that is an object of this kind.
fn flags(memory: Memory, value: u64, kind: u64) -> Option<u64> {
    let flags = memory.word(value, 0).filter(|_| value.is_multiple_of(8))?;
    (flags & kind::MASK == kind).then_some(flags)
}

fn element(memory: Memory, array: u64, index: u64) -> Option<u64> {
    let flags = flags(memory, array, kind::ARRAY)?;
    let (elements, length) = if flags & EMBEDDING_FLAG != 0 {
        (array.wrapping_add(16), flags >> 15 & 127)
    } else {
        (memory.word(array, 32)?, memory.word(array, 16)?)
    };
    memory.number(
        elements,
        index.checked_mul(8).filter(|_| index < length)?,
        8,
    )
}

impl Objects {
    pub fn string(&self, memory: Memory, string: u64) -> Option<String> {
        let flags = flags(memory, string, kind::STRING)?;
        let (start, length) = if flags & EMBEDDING_FLAG != 0 {
            (memory.word(string, 24)?, memory.word(string, 16)?)
        } else if self.version == Version::V3_1 {
            (string.wrapping_add(16), flags >> 14 & 31)
        } else {
            (string.wrapping_add(24), memory.word(string, 16)?)
        };
        Some(text::from_bytes(&memory.bytes(
            start,
            length,
            LONGEST_NAME,
        )?))
    }

    /// It is a string, or else the path as it was given and the real one.
    pub fn path(&self, memory: Memory, path: u64) -> Option<String> {
        let at = |index| self.string(memory, element(memory, path, index)?);
        (self.string(memory, path))
            .or_else(|| at(1))
            .or_else(|| at(0))
    }

    fn symbol(&self, memory: Memory, id: u64) -> Option<String> {
        let last_operator = if self.version < Version::V4_0 {
            0xa9
        } else {
            0xab
        };
        let serial = if id > last_operator { id >> 4 } else { id };
        let pages = memory.word(self.symbols.wrapping_add(self.bias), 16)?;
        let page = element(memory, pages, serial / IDS_PER_PAGE)?;
        self.string(memory, element(memory, page, serial % IDS_PER_PAGE * 2)?)
    }

    pub fn method_name(&self, memory: Memory, method: u64) -> Option<String> {
        let definition = memory.word(method, offset::METHOD_DEFINITION)?;
        self.symbol(memory, memory.word(definition, 32)?)
    }

    /// `Work#` for a method of instances, `Work.` for one of the class, and nothing if that has no name
    /// or this is no method.
    pub fn qualifier(&self, memory: Memory, method: u64) -> Option<String> {
        if memory.word(method, 0)? & internal::MASK != internal::METHOD {
            return Some(String::new());
        }
        let owner = memory.word(method, offset::METHOD_OWNER)?;
        let singleton = if self.version < Version::V3_4 {
            1 << 12
        } else {
            1 << 13
        };
        let qualifier =
            if flags(memory, owner, kind::CLASS).is_some_and(|flags| flags & singleton != 0) {
                let attached = match self.version {
                    Version::V3_1 | Version::V3_2 => self.variable(memory, owner, "__attached__"),
                    Version::V3_3 | Version::V3_4 => memory.word(owner, 128),
                    Version::V4_0 => memory.word(owner, 136),
                };
                attached.and_then(|class| Some(self.class_name(memory, class)? + "."))
            } else {
                self.class_name(memory, owner).map(|name| name + "#")
            };
        // A process that has just ended would seem to have no class names.
        memory.word(owner, 0).map(|_| qualifier.unwrap_or_default())
    }

    /// What lies in an anonymous module has that one's address in its name.
    fn class_name(&self, memory: Memory, class: u64) -> Option<String> {
        flags(memory, class, kind::CLASS).or_else(|| flags(memory, class, kind::MODULE))?;
        let path = if self.version < Version::V3_3 {
            self.variable(memory, class, "__classpath__")?
        } else {
            memory.word(class, 152)?
        };
        self.string(memory, path)
            .filter(|name| !name.starts_with('#'))
    }

    /// An instance variable of a class: in a hash table in 3.1, and found by the class's shape in 3.2.
    fn variable(&self, memory: Memory, class: u64, name: &str) -> Option<u64> {
        let is_it = |id| self.symbol(memory, id).as_deref() == Some(name);
        if self.version == Version::V3_1 {
            let table = memory.word(memory.word(class, 24)?, 8)?;
            let (entries, count) = (memory.word(table, 48)?, memory.word(table, 40)?);
            let mut entries =
                (0..count.min(MOST_VARIABLES)).map(|at| entries.wrapping_add(24 * at));
            let entry = entries.find(|&entry| memory.word(entry, 8).is_some_and(is_it))?;
            return memory.word(entry, 16);
        }
        let shapes = memory.word(memory.word(self.machine.wrapping_add(self.bias), 0)?, 376)?;
        let mut id = memory.int(class, 4)?;
        for _ in 0..MOST_VARIABLES {
            let shape = shapes.wrapping_add(32 * u64::from(id));
            if is_it(memory.word(shape, 8)?) {
                let index = memory.int(shape, 16)?.checked_sub(1)?;
                return memory.number(memory.word(class, 32)?, 8 * u64::from(index), 8);
            }
            id = memory.int(shape, 28).filter(|&parent| parent < id)?;
        }
        None
    }
}
