//! The frames of Go's functions.

use caliper_common::rule::{Kind, Rule};

use super::compact::pack;

/// How much of the code after a function first moves its stack pointer has a rule of its own: the
/// instruction that saves the frame pointer.
pub const OPENING_BYTES: u64 = 4;

/// The rule where the stack pointer is `depth` bytes below its value at entry.
pub fn rule(depth: u32, is_opening: bool) -> Rule {
    // A frame has the return address at its bottom, and the caller's frame pointer just below it.
    let depth = i64::from(depth);
    let link = (depth != 0).then_some(depth);
    let fp = link.filter(|_| !is_opening).map(|link| link + 8);
    pack(Kind::Sp, depth, link, fp).unwrap_or(Rule::UNKNOWN)
}
