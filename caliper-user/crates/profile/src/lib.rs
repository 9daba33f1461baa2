//! A profile as plain data, and the views of it. Nothing here reads a file.
//!
//! A [`Profile`] has a [`Catalog`] of names, and totals of samples by ID. A [`View`] of those
//! totals gives call graphs and call paths. Strings are touched last.

pub mod awaited;
pub mod call_tree;
pub mod catalog;
pub mod counters;
pub mod diff;
pub mod disassembly;
pub mod graph;
pub mod group;
pub mod host;
pub mod identity;
pub mod ids;
pub mod leaks;
pub mod library;
mod module;
pub mod probes;
pub mod process_tree;
mod profile;
pub mod programs;
pub mod queries;
pub mod runtimes;
mod sample;
pub mod selected;
pub mod time_range;
pub mod timeline;
pub mod totals;
pub mod view;
pub mod waits;

pub use catalog::Catalog;
pub use profile::Profile;
pub use queries::Queries;
pub use view::View;
