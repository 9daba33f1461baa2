//! Events from Caliper's eBPF programs. Nothing else uses aya.
//!
//! Several threads share the work, so that nothing slow stands between the kernel and its reader:
//!
//! - the sampling [`controller`] owns the perf events and redraws their periods;
//! - the [`task_iterator`] looks at waiting threads, in the measurements that do;
//! - the [`reader`] drains the rings, orders the records by time and opens each file as it is mapped;
//! - the builder in [`unwind_tables`] compiles them and loads them into the kernel;
//! - the installer in [`probes`] instruments files, in the precise measurements;
//! - the supervisor and the tracer in [`heap`] instrument each process's allocator, in a heap profile.

mod ahead;
mod controller;
mod counting;
mod decode;
mod heap;
mod loaded_tables;
mod loader;
mod mapping_uploader;
mod object;
mod outsiders;
mod perf_events;
mod preallocation;
mod probes;
mod programs;
mod reader;
mod run_queues;
mod runtime_parts;
mod runtime_uploader;
mod side_band;
mod source;
mod system_calls;
mod target;
mod task_iterator;
mod tracepoints;
mod unwind_tables;
mod windows;

pub use heap::exercise as exercise_allocator;
pub use loader::{Loaded, load};
pub use source::start;
