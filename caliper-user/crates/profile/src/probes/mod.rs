//! What the precise measurements counted.

mod blocks;
mod counts;

pub use blocks::Blocks;
pub use counts::{CountedCall, CountedFunction, HitCounts};
