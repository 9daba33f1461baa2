//! Formats for other tools, one to a file.

pub mod csv;
pub mod folded;
pub mod json;
pub mod parquet;
mod values;
