//! Waits: what holds work up, for how long, and who ends it.

pub mod idle;
pub mod opening;
mod tables;
pub mod words;

pub use tables::{causes, lengths, longest, reasons, wakers};
