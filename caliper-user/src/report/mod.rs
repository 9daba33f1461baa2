//! The text report.

pub mod style;
