//! The text report, advice and comparisons.

pub mod advice;
pub mod block;
mod boilerplate;
mod call_graph;
mod closing;
mod counters;
mod data;
pub mod diff;
pub mod file_names;
mod folding;
mod functions;
pub mod grid;
pub mod header;
mod heap;
mod histogram;
pub mod host;
mod instructions;
mod json;
mod latency;
mod lines;
pub mod notes;
pub mod numbers;
mod opening;
mod overview;
pub mod page;
mod paths;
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

pub use closing::Source;
pub use report::{Report, Topic};
