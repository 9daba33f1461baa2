//! One recorder for each kind of event, each with its own state by image ID.

mod counts;
mod data;
mod faults;
mod heap;
mod samples;
mod threads;
mod waits;

pub use counts::CountRecorder;
pub use heap::{Blocks, HeapRecorder};
pub use samples::{Attribution, SampleRecorder};
pub use threads::ThreadRecorder;
pub use waits::EarlyStacks;
