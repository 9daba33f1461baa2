//! End-to-end tests: the real binary, with real eBPF, on real processes.

mod analysis;
mod arm64;
mod attach;
mod cgroup_filters;
mod containers;
mod databases;
mod details;
mod endings;
mod events;
mod exports;
mod launch;
mod names;
mod namespaces;
mod narrowing;
mod process_filters;
mod processes;
mod real_programs;
mod reports;
mod rights;
mod sampling;
mod saving;
mod settings;
mod soak;
mod stacks;
#[expect(dead_code, reason = "not every helper has a test yet")]
mod support;
mod synthetic;
mod terminal;
mod usage;
