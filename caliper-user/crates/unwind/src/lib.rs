//! Unwind tables, and the walk of copied stacks.
//!
//! Two walkers use a file's [`UnwindInfo`]. The kernel gets it as compact rows ([`nodes`]); a copied
//! stack is walked here with the full rules ([`copied`]). They must agree.

mod arch;
mod cfi;
pub mod copied;
mod effect;
mod flow;
mod fuzzing;
mod go;
mod info;
pub mod nodes;
mod span;
#[cfg(test)]
mod tests;

pub use fuzzing::exercise;
pub use info::UnwindInfo;

use span::{Span, covering, push_span, words};
