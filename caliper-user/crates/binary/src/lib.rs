//! The files that processes map: their identity, and safe access to their bytes.
//!
//! No foreign file is ever mapped into Caliper. Each read is bounded, has a deadline, and is
//! thrown away unless the file still is the version that the process mapped.

mod compressed;
mod contents;
pub mod deadline;
mod dynamic;
mod elf;
mod frames;
pub mod go;
pub mod helper;
mod layout;
mod mapped;
pub mod remote;
mod root;
mod stamp;
mod symbols;
mod unreadable;

use caliper_base::threads::lock;
pub use compressed::expand;
pub use contents::{limit_copies, read_range};
pub use dynamic::Relocation;
pub use elf::{Binary, InstructionSet};
pub use go::GoFunction;
pub use layout::{Section, SectionHeader};
pub use mapped::MappedFile;
pub use root::Root;
pub use stamp::Stamp;
pub use symbols::{ElfSymbol, SymbolKind, SymbolTable};
pub use unreadable::Unreadable;

/// The string that starts at `offset` and ends before the next zero byte.
pub fn c_string(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    /// Far above the longest C++ names, yet small enough that a table with no zeros is quick.
    const LONGEST: usize = 64 << 10;
    let rest = bytes.get(offset..)?;
    let text = std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(LONGEST)]);
    Some(text.ok()?.to_bytes())
}

/// The little-endian number of `width` bytes, at most 8, at `offset`.
pub fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..width].copy_from_slice(bytes.get(offset..offset.checked_add(width)?)?);
    Some(u64::from_le_bytes(word))
}
