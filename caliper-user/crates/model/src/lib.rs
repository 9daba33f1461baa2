//! What a run hands to the database.
//!
//! IDs are unique within one run and never reused. A row may refer to one of an earlier
//! [`Segment`] or of its own. A [`Frame`], [`Module`], [`Process`] or [`Code`] that comes again
//! under the same key replaces the earlier one. Equal stacks, frames, threads, cgroups or modules
//! can come under several IDs, because the collector's caches are bounded: group by value.

mod heap;
mod host;
mod language;
mod named;
mod probes;
mod rows;
mod run;
mod segment;
mod tally;

pub use heap::*;
pub use host::*;
pub use language::Language;
pub use named::Named;
pub use probes::*;
pub use rows::*;
pub use run::*;
pub use segment::Segment;
pub use tally::Tally;
