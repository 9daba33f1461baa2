//! Exact counts of hardware events.

use super::arm64_only;
use crate::support::{Build, Scratch, args, assert_near};

#[test]
fn a_loop_of_a_billion_instructions_is_counted_within_1_percent() {
    let program = Build::c("arm64/count_down.c").arm64().path();
    arm64_only!();
    let scratch = Scratch::new();
    scratch.ok(args!["ecount", program, 250_000_000]);
    let counted = scratch.table("counters").having("event", "instructions");
    assert_near("instructions", counted.sum("count") as f64, 1e9, 1e7);
}
