//! Go's own samples, and the heaps that Caliper cannot see into.

use super::{USUAL_PERIOD, assert_estimate, sums, under};
use crate::support::{Build, Scratch, args, report_skip, run, tools, workload_source};

#[test]
fn go_gives_its_own_samples_and_runs_as_it_does_unmeasured() {
    // Its allocator rounds 100,000 bytes up to whole pages of 8 KiB.
    const BLOCK: i64 = 106_496;
    let others = ["go1.16", "go1.26"].map(|version| tools().join(version).join("bin/go"));
    for go in [&["go".into()], &others[..]].concat() {
        if go.is_absolute() && !go.exists() {
            report_skip("that version of Go takes micromamba");
            continue;
        }
        let build = Build::go("heap/three.go", args![]).compiler(go.to_str().unwrap());
        let (scratch, program) = (Scratch::new(), build.env("CGO_ENABLED", "0").path());
        let unmeasured = run(&mut scratch.program(&program)).exits(0).stdout;
        let measured = scratch.ok(args!["heap", "-o", "report", program]);
        assert_eq!(
            (measured.stdout, measured.stderr),
            (unmeasured, String::new())
        );
        let sums = sums(&scratch);
        for (function, blocks, kept) in [
            ("main.six", 6000, 0),
            ("main.three", 3000, 0),
            ("main.one", 1000, 1000),
        ] {
            for (event, blocks) in [("allocated", blocks), ("live", kept)] {
                let bytes = under(&sums, event, function).sum("bytes");
                assert_estimate(
                    &format!("{event} of {function}"),
                    bytes,
                    blocks * BLOCK,
                    USUAL_PERIOD,
                );
            }
        }
        let inlined = under(&sums, "allocated", "main.three");
        assert!(
            inlined.iter().all(|row| row.stack().ends_with(&[
                "main.main",
                "main.three",
                "main.inlined"
            ])),
            "{inlined:#?}"
        );
    }
}

#[test]
fn go_that_is_stripped_or_takes_no_samples_is_said_to_be_unseen() {
    let scratch = Scratch::new();
    let stripped = Build::go("heap/three.go", args!["-ldflags=-s"]).path();
    scratch
        .ok(args!["heap", stripped])
        .says("the Go heap of three, as it has no symbols")
        .prints("Paged in");
    let plain = Build::go("precise/grows.go", args![]).path();
    scratch
        .ok(args!["heap", plain])
        .says("its runtime takes no samples");
}

#[test]
fn a_python_line_that_makes_numpy_allocate_is_named_and_its_small_objects_by_their_page_faults() {
    let scratch = Scratch::new();
    let output = scratch.ok(args![
        "heap",
        "/usr/bin/python3",
        workload_source("heap/arrays.py")
    ]);
    let output = output.says("cannot see into the arenas of Python's small objects");
    let line = |label: &str| {
        output
            .stdout
            .lines()
            .find(|line| line.contains(label))
            .unwrap_or_default()
    };
    assert!(
        line("800.0 MB, arrays.py:13").contains("doubled"),
        "{}",
        output.stdout
    );
    assert!(
        line("400.0 MB, arrays.py:9").contains("grid"),
        "{}",
        output.stdout
    );
    assert!(
        line("Paged in").contains("arrays.py:21"),
        "{}",
        output.stdout
    );
}

#[test]
fn the_heaps_of_the_jvm_and_v8_are_said_to_be_unseen_and_page_faults_name_who_fills_them() {
    let scratch = Scratch::new();
    let java = "class Hoard { static byte[][] kept = new byte[3000][]; \
                static void hoard() { for (int i = 0; i < 3000; i++) kept[i] = new byte[100000]; } \
                public static void main(String[] words) { hoard(); } }";
    scratch.write("Hoard.java", java);
    let output = scratch.ok(args![
        "heap",
        "java",
        "-XX:+UseSerialGC",
        "-Xmn600m",
        "-Xmx1g",
        "Hoard.java"
    ]);
    let output = output
        .says("cannot see into the JVM's heap")
        .prints("Most resident memory is not in live blocks");
    let paged_in = output.stdout.lines().find(|line| line.contains("Paged in"));
    assert!(
        paged_in.is_some_and(|line| line.contains("Hoard.hoard()")),
        "{}",
        output.stdout
    );
    scratch
        .ok(args!["heap", "node", "-e", "0"])
        .says("cannot see into V8's heap");
}
