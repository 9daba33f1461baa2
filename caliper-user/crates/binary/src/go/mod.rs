//! Go's function table, which the runtime needs and so survives `-ldflags='-s -w'`.

mod locate;
mod table;

use std::ops::Range;

pub use table::{Bases, GoTable};

use super::Binary;

/// What an unwinder needs to know about one Go function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoFunction {
    pub range: Range<u64>,
    /// It has no caller.
    pub is_thread_start: bool,
    /// It sets the stack pointer in a way that `sp_deltas` does not describe.
    pub switches_stack: bool,
    pub name_is_sigtramp: bool,
    /// From each address on, how far the stack pointer is below its value at entry.
    pub sp_deltas: Vec<(u64, u32)>,
}

impl Binary {
    /// By rising address. Empty unless the file was built by Go 1.16 or later.
    pub fn go_frames(&self) -> Vec<GoFunction> {
        match self.go_table() {
            Ok(Some(table)) => table.frames(),
            _ => Vec::new(),
        }
    }
}
