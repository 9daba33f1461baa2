//! One entry of a procedure linkage table.

use std::ops::Range;

/// How a stub says where it leads.
pub enum StubTarget {
    /// It jumps through the pointer at this address.
    Slot(u64),
    /// It pushes the index of its relocation.
    Index(usize),
}

/// Where a stub lies in its section, and what it gives away.
pub type Stub = (Range<usize>, Option<StubTarget>);
