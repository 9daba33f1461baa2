//! What is particular to Ruby.

use super::{assert_calls, assert_made_in_turn, for_each, profile};
use crate::support::args;

#[test]
fn a_block_in_a_thread_is_under_the_c_methods_that_call_it() {
    for_each("ruby", |runtime| {
        let path = [
            "block in Shapes.blocks",
            "Enumerable#sort_by",
            "rb_block_call_kw",
            "block (2 levels) in Shapes.blocks",
            "Shapes.spin",
        ];
        assert_calls(&profile(runtime, args![], &[], "blocks", 400), &path);
    });
}

#[test]
#[ignore = "only a release build keeps up; `cargo xtask runtimes` runs it"]
fn methods_that_the_collector_frees_have_their_own_names() {
    for_each("ruby", |runtime| {
        assert_made_in_turn(&profile(runtime, args![], &[], "replace", 30), 30);
    });
}
