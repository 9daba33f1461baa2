//! Events from a recording that `perf record` has made. The file is untrusted, and may be cut short.
//! `tools/perf/Documentation/perf.data-file-format.txt` in Linux describes it.
//!
//! The crate linux-perf-data allocates whatever size a file states, and panics on some damage.

mod features;
mod files;
mod header;
mod ordering;
mod plan;
mod recording;
mod source;
mod stream;
#[cfg(test)]
mod tests;

pub use header::MAGIC;
pub use recording::{Input, Recording};
pub use source::RecordedSource;
