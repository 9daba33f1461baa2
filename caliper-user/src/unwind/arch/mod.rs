//! The parts of unwinding in user space that depend on the processor.

mod x86_64;

pub use x86_64::*;
