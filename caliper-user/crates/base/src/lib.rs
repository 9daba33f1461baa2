//! The small parts that every crate uses.

pub mod error;
pub mod suggest;
#[cfg(feature = "testing")]
pub mod testing;
pub mod text;
pub mod threads;
