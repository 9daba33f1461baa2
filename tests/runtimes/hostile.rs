//! Programs that only seem to be a runtime that Caliper knows.

use super::{profile_command, runtime_stack};
use crate::support::{Build, FAULTS, Output, Scratch, Table, args};

fn measure(minor: u32) -> (Output, Table) {
    let impostor =
        Build::c("runtimes/impostor.c").flags(args![format!("-DMINOR={minor}"), "-rdynamic"]);
    let scratch = Scratch::new();
    let samples = profile_command(&scratch, args!["-s", FAULTS], args![impostor.path()]);
    let output = scratch.ok(args!["report"]);
    (
        output,
        samples.filter(|row| row.stack().contains(&"_PyEval_EvalFrameDefault")),
    )
}

#[test]
fn an_unknown_version_keeps_its_native_stack_and_is_named_in_a_note() {
    let (output, samples) = measure(99);
    samples.assert_faults("_PyEval_EvalFrameDefault", 300);
    for row in samples.iter() {
        assert_eq!(
            (row.text("stack_status"), runtime_stack(row).len()),
            ("complete", 0)
        );
        assert_eq!(row.get("lacks_runtime_frames"), true);
    }
    let report = Vec::from_iter(output.stdout.split_whitespace()).join(" ");
    assert!(report.contains("CPython 3.99 in"), "{report}");
    let (before, _) = report.split_once("% named").expect(&report);
    let names: f64 = before.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(names < 50.0, "{report}");
}

#[test]
fn endless_frames_whose_memory_never_comes_are_cut_and_have_no_names() {
    let (output, samples) = measure(12);
    assert_eq!(samples.distinct("stack_status"), ["too_deep"]);
    assert!((300..=302).contains(&samples.len()), "{}", samples.len());
    for row in samples.iter() {
        assert_eq!(runtime_stack(row), ["[python]+0x0"; 1024]);
    }
    output.prints("runtime frames without names");
}
