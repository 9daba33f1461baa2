//! Go's function table, which the runtime needs and so survives `-ldflags='-s -w'`.

mod locate;
mod table;

pub use table::{Bases, GoFunction, GoTable};

use super::Binary;

impl Binary {
    /// By rising address. Empty unless the file was built by Go 1.16 or later.
    pub fn go_frames(&self) -> Vec<GoFunction> {
        match self.go_table() {
            Ok(Some(table)) => table.frames(),
            _ => Vec::new(),
        }
    }
}
