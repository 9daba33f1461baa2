//! The files that processes map: their identity, and safe access to their bytes.
//!
//! No foreign file is ever mapped into Caliper. Each read is bounded, has a deadline, and is
//! thrown away unless the file still is the version that the process mapped.

mod bytes;
mod code_symbols;
mod compressed;
mod contents;
pub mod deadline;
mod dynamic;
mod elf;
mod frame_index;
mod frames;
pub mod go;
pub mod helper;
mod layout;
mod mapped;
pub mod remote;
mod root;
mod stalls;
mod stamp;
mod symbol_search;
mod symbols;
mod unreadable;

pub use bytes::{LONGEST_STRING, c_string, number};
use caliper_base::threads::lock;
pub use code_symbols::{CodeSymbol, CodeSymbols};
pub use compressed::expand;
pub use contents::{limit_copies, read_range};
pub use dynamic::Relocation;
pub use elf::{Binary, InstructionSet};
pub use frame_index::{FrameEntries, FrameIndex};
pub use go::GoFunction;
pub use layout::{Section, SectionHeader};
pub use mapped::MappedFile;
pub use root::Root;
pub use stalls::{noting_stalls, unless_stalled};
pub use stamp::{Stamp, Watched, open_files};
pub use symbols::{Binding, ElfSymbol, SymbolKind, SymbolTable};
pub use unreadable::Unreadable;
