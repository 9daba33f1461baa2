//! Measuring without eBPF. Every run in this module has `--collector perf`, and the tests of stacks
//! and names are here a second time.

#![expect(
    clippy::duplicate_mod,
    reason = "the same tests run under each collector"
)]

mod accounts;
#[path = "../hard_stacks.rs"]
mod hard_stacks;
#[path = "../names/mod.rs"]
mod names;
mod rights;
mod runtimes;
#[path = "../stacks.rs"]
mod stacks;
mod targets;
