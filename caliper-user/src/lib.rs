//! Caliper's user-space half. The library exists for the binary, the fuzz targets and the
//! benchmarks; it is not a public API.
//!
//! docs/architecture.md gives each module's job, and the one way in which data flows through them.

pub mod agent;
pub mod cli;
pub mod gui;
pub mod import;
mod live;
pub mod run;
