//! From a sample and an address space to a stack of frames, each with an ID.

mod frames;
mod generated;
mod interner;
mod live_memory;
pub mod precise;
mod runtime;
mod sampled;
mod unwinder;
mod unwound;

pub use frames::FrameInterner;
pub use interner::StackInterner;
pub use live_memory::{Direct, LiveMemory, Target};
pub use runtime::ProcessRuntimes;
pub use unwinder::Unwinder;
pub use unwound::Unwound;
