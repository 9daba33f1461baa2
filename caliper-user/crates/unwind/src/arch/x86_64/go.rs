//! The frames of Go's functions.

use caliper_common::rule::Rule;

/// How much of the code after a function first moves its stack pointer has a rule of its own.
pub const OPENING_BYTES: u64 = 0;

/// The rule where the stack pointer is `depth` bytes below its value at entry.
pub fn rule(depth: u32, _is_opening: bool) -> Rule {
    // A function with a frame keeps its caller's frame pointer right below the return address.
    Rule::on_sp(depth / 8 + 1, if depth == 0 { 0 } else { 2 })
}
