//! Everything about registers and machine code that the walk depends on.

mod x86_64;

pub use x86_64::*;
