//! End-to-end tests: the real binary, with real eBPF, on real processes.

mod attach;
mod cgroup_filters;
mod containers;
mod endings;
mod launch;
mod names;
mod namespaces;
mod process_filters;
mod processes;
mod real_programs;
mod rights;
mod sampling;
mod settings;
mod soak;
mod stacks;
#[expect(dead_code, reason = "not every helper has a test yet")]
mod support;
mod terminal;
mod usage;

mod databases;
mod details;
mod exports;
mod narrowing;
mod reports;
mod saving;
mod synthetic;
