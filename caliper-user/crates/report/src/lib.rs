//! The text report, advice and comparisons.

pub mod advice;
pub mod block;
mod calls;
mod counters;
mod data;
pub mod diff;
pub mod file_names;
mod functions;
pub mod grid;
pub mod header;
mod instructions;
mod json;
pub mod numbers;
mod overview;
pub mod page;
mod phases;
mod probes;
pub mod quality;
mod rates;
mod report;
mod section;
pub mod shorten;
pub mod source;
mod statements;
mod states;
pub mod style;
mod summaries;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

pub use report::{Report, Topic};
