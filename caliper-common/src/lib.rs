//! What the eBPF programs and user space share: record layouts, unwind rules and the table walk.
//!
//! Functions that the kernel runs are `#[inline(always)]`: a BPF call takes five registers and
//! returns one, so it cannot carry Rust's enums.

#![no_std]

pub mod arch;
pub mod config;
pub mod detail;
pub mod heap;
pub mod latency;
pub mod probe;
pub mod record;
pub mod rule;
pub mod run_queue;
pub mod runtime;
pub mod statistics;
pub mod status;
pub mod table;
pub mod wait;
pub mod walk;
