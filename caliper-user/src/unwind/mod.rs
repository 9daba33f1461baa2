//! Unwind tables, and the walk of copied stacks.
