//! What is particular to V8.

use super::{assert_made_in_turn, for_each, profile, runtime_frames, under};
use crate::support::{args, assert_within};

#[test]
fn an_inlined_function_has_its_frame_and_its_line() {
    for_each("node", |runtime| {
        let samples = profile(runtime, args![], &[], "inlined", 800);
        let expected =
            ["outer", "inner"].map(|name| (name, runtime.line("shapes", &format!("in {name}"))));
        let share = under(&samples, "outer").share(|row| {
            let lines = Vec::from_iter(
                runtime_frames(row)
                    .iter()
                    .map(|frame| (frame.function, frame.line)),
            );
            lines.ends_with(&expected)
        });
        // The two divisions are nearly all of the loop.
        assert_within("the share of the inlined call", share, 0.6..=1.0);
    });
}

#[test]
#[ignore = "only a release build keeps up; `cargo xtask runtimes` runs it"]
fn functions_that_the_collector_frees_have_their_own_names() {
    for_each("node", |runtime| {
        // The first few may be gone while Caliper is still busy with the tables of V8's file.
        assert_made_in_turn(
            &profile(runtime, args![], &["--expose-gc"], "replace", 60),
            50,
        );
    });
}
