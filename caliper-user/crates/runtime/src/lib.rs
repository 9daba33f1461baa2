//! Language runtimes: which one a file is, what the kernel needs to walk its frames, and their names.
//!
//! Each has a folder behind [`Runtime`]. Its walk is in [`caliper_common::runtime`]. Nothing here does
//! any I/O on a process: it is handed a [`Memory`], and trusts none of what that gives.

mod code;
mod function;
mod fuzzing;
mod hotspot;
mod interface;
mod memory;
mod php;
mod python;
mod ruby;
mod symbols;
mod v8;

use caliper_binary::Binary;

pub use function::Function;
pub use fuzzing::exercise;
pub use interface::{Build, Place, Runtime, Unready};
pub use memory::Memory;
use symbols::Symbols;

type Recognize = fn(&Binary) -> Option<Build>;

/// Each runtime with a symbol that its main file defines in every version.
const RUNTIMES: [(&str, Recognize); 5] = [
    ("PyEval_EvalFrameEx", python::recognize),
    ("gHotSpotVMStructs", hotspot::recognize),
    ("v8dbg_SmiTag", v8::recognize),
    ("execute_ex", php::recognize),
    ("ruby_version", ruby::recognize),
];

/// No runtime's main file is smaller.
pub const SMALLEST_FILE: u64 = 1 << 20;

/// Reads the strings of the file's symbol tables, and more if it is a runtime.
pub fn recognize(binary: &Binary) -> Option<Build> {
    let symbols = Symbols::named(binary, &RUNTIMES.map(|(marker, _)| marker));
    let mut marked = RUNTIMES.iter().filter(|(marker, _)| symbols.has(marker));
    marked.find_map(|(_, recognize)| recognize(binary))
}
