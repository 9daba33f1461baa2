//! perf's own records, whether from the kernel or from a file, and how they become events.

mod layout;
mod record;
mod registers;
mod stack;
mod tasks;
mod tops;

pub use layout::Layout;
pub use record::{Mmap, Mode, RawSample, Record};
pub use registers::USER_REGISTERS;
pub use stack::Walk;
pub use tasks::{Process, Tasks};
