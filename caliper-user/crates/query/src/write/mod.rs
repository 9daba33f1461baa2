//! The formats that hold a table, one to a file.

pub mod csv;
pub mod json;
pub mod parquet;
pub mod text;
mod values;
