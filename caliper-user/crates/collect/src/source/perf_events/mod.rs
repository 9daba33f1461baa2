//! Events from perf's own records, for hosts and users without eBPF. The kernel copies the top of each
//! sampled stack, and everything else is done in user space.
//!
//! - The [`reader`] thread owns the [`events`], drains their [`rings`], and has the [`translator`]
//!   turn the records into events.
//! - A thread for each CPU reads the frames of [`interpreters`], once the target has any.

mod accounts;
mod attributes;
mod cgroup_filter;
mod counters;
mod data_mappings;
mod events;
mod interpreters;
mod outsiders;
mod reader;
mod rings;
mod source;
mod switches;
mod translator;
mod tree;

pub use source::start;
