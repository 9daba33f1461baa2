//! From stored rows to a profile, and everything that Polars answers about one.
//!
//! [`Dataset::load`] reads the names of one or several databases into a catalog, then streams the
//! selected samples into totals by ID. Those give the flat summaries, the public [`tables`] and SQL.

mod accumulator;
pub mod condition;
mod dataset;
mod id_map;
mod loader;
mod reading_filter;
mod sample_columns;
pub mod selection;
pub mod sql;
mod sql_functions;
mod sql_guard;
mod sql_limits;
mod sql_print;
mod sql_time;
mod stack_filter;
mod summaries;
pub mod tables;
mod timings;
mod waits;
pub mod write;

pub use dataset::Dataset;
pub use sample_columns::sample_columns;
pub use selection::Selection;
