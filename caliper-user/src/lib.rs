//! Caliper's user-space half. The library exists for the binary, the fuzz targets and the
//! benchmarks; it is not a public API.
//!
//! docs/architecture.md gives each module's job, and the one way in which data flows through them.

pub mod agent;
pub mod analysis;
pub mod binary;
pub mod cli;
pub mod collect;
pub mod database;
pub mod error;
pub mod export;
pub mod gui;
pub mod output;
pub mod plan;
pub mod report;
pub mod run;
pub mod suggest;
pub mod symbolize;
pub mod sys;
#[cfg(test)]
mod testing;
pub mod text;
pub mod threads;
pub mod unwind;
