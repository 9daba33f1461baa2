//! Unwind tables, and the walk of copied stacks.
//!
//! Rules are read for one range of a file's code at a time, as a [`Part`], and kept in a [`Cache`].
//! Two walkers use them. The kernel gets them as compact rows ([`nodes`]); a copied stack is walked
//! here with the full rules ([`copied`]). They must agree.

mod arch;
mod cache;
mod cfi;
pub mod copied;
mod derived;
mod effect;
mod flow;
mod full_rules;
mod fuzzing;
mod go;
pub mod nodes;
mod part;
mod rows;
mod sources;
mod span;
mod stack_copy;
#[cfg(test)]
mod tests;

pub use cache::Cache;
pub use fuzzing::exercise;
pub use part::{Bounds, Part};
pub use sources::first_range;

use span::{Span, covering, push_span, words};
