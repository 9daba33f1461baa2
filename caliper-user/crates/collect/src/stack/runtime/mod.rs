//! The frames of language runtimes: which runtimes an image has, and their frames among its native ones.

mod guide;
mod loaded;
mod locate;
mod merge;
mod names;
mod processes;
mod shortfall;

pub use merge::Placed;
pub use processes::ProcessRuntimes;
