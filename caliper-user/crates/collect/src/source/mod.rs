//! Where events come from. Each source is a folder behind [`EventSource`].

mod cgroup_rules;
pub mod ebpf;
mod interface;
pub mod perf_data;
pub mod perf_events;
mod perf_records;
mod phases;
mod queue;
mod rate_limit;
mod split;
mod statistics;
mod throttling;

pub use interface::{EventSource, Feedback, HitOwner, Novelty, Sampling};
