//! Events from the kernel or a recording, turned into rows. Each module imports only those above it:
//!
//! - `files` opens the files that processes map;
//! - `event` is what a source delivers, as plain data;
//! - `process` follows process images and their address spaces;
//! - `batch` is what the collector hands on;
//! - `host` reads what the machine and the measured cgroups go through;
//! - `stack` turns a sample and an address space into frames;
//! - `record` makes the rows of each kind of event;
//! - `source` is where events come from;
//! - `pipeline` joins them all.

mod batch;
mod event;
mod files;
mod host;
mod pipeline;
mod process;
mod record;
mod source;
mod stack;

pub use batch::Batch;
pub use pipeline::{Collector, Cut, EventProcessor, Progress, RecordedRun, Step};
pub use process::ImageRow;
pub use source::ebpf::exercise_allocator;
pub use source::perf_data::{Input, MAGIC as PERF_MAGIC};
