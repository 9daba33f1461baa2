//! From stored rows to answers.
//!
//! [`Profile::load`] reads the names of one or several databases into a [`Catalog`], then streams
//! the selected samples into totals by ID. A [`View`] of those totals gives summaries, call graphs
//! and call paths, and [`tables`] gives the public tables. Strings are touched last.

pub mod call_tree;
pub mod catalog;
pub mod condition;
pub mod counters;
pub mod diff;
pub mod disassembly;
pub mod graph;
pub mod group;
mod ids;
pub mod interner;
mod loader;
pub mod probes;
pub mod process_tree;
mod profile;
pub mod query;
pub mod selection;
mod sql;
pub mod tables;
pub mod time_range;
mod totals;
mod view;
pub mod waits;

pub use catalog::Catalog;
pub use profile::Profile;
pub use selection::Selection;
pub use totals::Context;
pub use view::{View, ranked};
