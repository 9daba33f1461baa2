//! Formats for other tools, one to a file.

pub mod csv;
pub mod firefox;
pub mod flamegraph;
pub mod folded;
pub mod html;
pub mod json;
pub mod lcov;
pub mod parquet;
pub mod pprof;
pub mod text;
mod values;
