//! What is particular to HotSpot.

use super::{assert_calls, for_each, profile, runtime_frames, under};
use crate::support::{args, assert_within};

#[test]
fn a_lambda_has_a_name_without_numbers_that_vary() {
    for_each("java", |runtime| {
        let path = [
            "Shapes.lambda(int)",
            "Shapes$$Lambda.accept(int)",
            "Shapes.lambda$lambda$0(int)",
            "Shapes.spin(int)",
        ];
        assert_calls(&profile(runtime, args![], &[], "lambda", 300), &path);
    });
}

#[test]
fn a_native_method_is_above_its_library() {
    for_each("java", |runtime| {
        let path = [
            "JavaMain",
            "Shapes.squeeze(int)",
            "java.util.zip.Deflater.deflate(byte[])",
            "deflate",
        ];
        assert_calls(&profile(runtime, args![], &[], "squeeze", 300), &path);
    });
}

#[test]
fn a_deoptimized_frame_keeps_its_inlined_calls_and_their_lines() {
    for_each("java", |runtime| {
        let flags = [
            "-Xbatch",
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=exclude,Shapes::disturb",
            "-XX:CompileCommand=exclude,Shapes::deoptimized",
        ];
        let samples = profile(runtime, args![], &flags, "deoptimized", 400);
        let [outer, inner] =
            ["in outer", "in inner"].map(|comment| runtime.line("shapes", comment));
        let expected = [
            ("Shapes.outer(Shapes$Step, int)", outer),
            ("Shapes.inner(int)", inner),
        ];
        let share = under(&samples, "Shapes.spin(int)").share(|row| {
            let lines = Vec::from_iter(
                runtime_frames(row)
                    .iter()
                    .map(|frame| (frame.function, frame.line)),
            );
            lines.windows(2).any(|pair| pair == expected) && row.text("stack_status") == "complete"
        });
        assert_within("the share under the inlined call", share, 0.98..=1.0);
    });
}
