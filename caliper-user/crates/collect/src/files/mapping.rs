//! One executable mapping of a process.

use std::ops::Range;
use std::sync::Arc;

use super::code_file::CodeFile;

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Of `range.start`, in the file.
    pub offset: u64,
    /// `None` for anonymous memory.
    pub file: Option<Arc<CodeFile>>,
    pub replaced: Option<Replacement>,
}

/// When a mapping took the place of other code.
#[derive(Clone, Copy)]
pub struct Replacement {
    pub generation: u64,
    pub time_ns: u64,
}

impl Mapping {
    pub fn new(range: Range<u64>, offset: u64, file: Option<Arc<CodeFile>>) -> Self {
        Self {
            range,
            offset,
            file,
            replaced: None,
        }
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        (address - self.range.start).wrapping_add(self.offset)
    }

    /// `None` for generated code, even if that is in a file.
    pub fn compiled_file(&self) -> Option<&Arc<CodeFile>> {
        self.file
            .as_ref()
            .filter(|file| !file.holds_generated_code())
    }

    /// Whether both put the same code at any address that they share.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let bias = |mapping: &Self| mapping.range.start.wrapping_sub(mapping.offset);
        match (&self.file, &other.file) {
            (None, None) => true,
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs) && bias(self) == bias(other),
            _ => false,
        }
    }

    pub fn part(&self, range: Range<u64>) -> Self {
        Self {
            offset: self.offset_of(range.start),
            range,
            ..self.clone()
        }
    }
}
