//! What the precise measurements counted.

mod blocks;
mod counts;
mod latency;

pub use blocks::Blocks;
pub use counts::{CountedCall, CountedFunction, HitCounts};
pub use latency::Latency;
