//! Stored data: a manifest and Parquet tables. Nothing else writes it.

pub mod records;
