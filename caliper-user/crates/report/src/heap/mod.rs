//! What a report says of a heap profile: its leaks first, then how much of the memory that explains.

mod opening;
mod profile;
mod tables;

pub use opening::{print as print_opening, print_cost};
pub use profile::{HeapProfile, explained, is_aside};
pub use tables::print as print_tables;
