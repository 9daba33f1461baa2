//! The files that measured processes map: opening them in time, and keeping them open.

mod cache;
mod code_file;
mod identity;
mod mapping;
mod opener;
mod variables;

pub use code_file::CodeFile;
pub use identity::{Identity, jit_process};
pub use mapping::{Mapping, Replacement};
pub use opener::{Opener, Thread, is_memory, without_deleted};
pub use variables::Variable;
