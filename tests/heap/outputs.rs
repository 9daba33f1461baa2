//! A heap profile in the report, the advice, comparisons and exports.

use serde_json::Value;

use super::three;
use crate::support::{Build, Scratch, args, tool};

#[test]
fn the_report_leads_with_the_leak_that_grows_and_not_with_a_larger_table_or_a_late_buffer() {
    let (scratch, service) = (Scratch::new(), Build::c("heap/service.c").path());
    let report = scratch
        .ok(args!["heap", "-s", 1, "--width", 200, service])
        .stdout;
    let opening = Vec::from_iter(report.lines().take_while(|line| *line != "Leaks"));
    let line = |text: &str| {
        opening
            .iter()
            .position(|line| line.contains(text))
            .unwrap_or_else(|| panic!("{text}:\n{report}"))
    };
    let leak = line("Leaks");
    assert!(
        opening[leak].contains("grows") && opening[leak].contains("under remember_request"),
        "{report}"
    );
    assert!(
        opening[leak + 1].contains("50.0 MB") && opening[leak + 1].contains("made early"),
        "{report}"
    );
    assert_eq!(line("100.0 MB at the end"), line("most by last_buffer"));
    assert!(
        line("last_buffer") < leak
            && leak < line("Resident")
            && line("Resident") < line("Allocated")
    );
    line("the probes took about");

    let advice: Value =
        serde_json::from_str(&scratch.ok(args!["advise", "--format", "json"]).stdout).unwrap();
    let first = &advice["findings"][0];
    assert_eq!(first["rule"], "memory-leak", "{advice}");
    assert_eq!(first["evidence"].as_array().unwrap().len(), 1, "{advice}");
    assert!(
        first["evidence"][0]
            .as_str()
            .unwrap()
            .contains("remember_request"),
        "{advice}"
    );
}

#[test]
fn exports_are_in_bytes() {
    let scratch = Scratch::new();
    scratch.ok(args!["heap", "-s", 1, three(), "plain", 1_000_000]);
    let export = |words| scratch.ok([args!["export"], words].concat());
    export(args!["--format", "folded", "-o", "-"]).prints(";six 600000000\n");
    export(args!["--event", "live", "--format", "folded", "-o", "-"]).prints(";one 100000000\n");
    export(args!["--format", "flamegraph", "-o", "-"]).prints("600.0 MB");
    export(args!["--format", "firefox", "-o", "-"]).prints(r#""weightType":"bytes""#);
    export(args!["-o", "heap.pb.gz"]);
    for (index, line) in [
        ("alloc_space", "600000000B 60.00%"),
        ("inuse_space", "100000000B   100%"),
    ] {
        let options = args![
            "tool",
            "pprof",
            "-top",
            "-unit=B",
            format!("-sample_index={index}"),
            scratch.join("heap.pb.gz")
        ];
        let top = tool("go", options);
        assert!(top.contains(line), "{top}");
    }
    let imported = scratch
        .table_of("functions", args!["heap.pb.gz"])
        .having("function", "one");
    assert_eq!(
        imported.having("event", "inuse_space").sum("self_weight"),
        100_000_000
    );
}

#[test]
fn two_commands_are_compared_by_turns_under_heap() {
    let [base, new] =
        ["plain", "fork"].map(|mode| format!("{} {mode} 10000000", three().display()));
    let output = Scratch::new().caliper(args![
        "diff",
        "--run",
        "--metric",
        "live",
        "--fail-above",
        "5%",
        base,
        new
    ]);
    output.exits(1).prints("100.0 MB to 200.0 MB");
}

#[test]
fn the_gate_fails_on_more_bytes_and_passes_on_as_many() {
    let scratch = Scratch::new();
    for (name, mode) in [("base", "plain"), ("same", "plain"), ("more", "fork")] {
        scratch.ok(args![
            "heap",
            "-s",
            1,
            "-d",
            name,
            three(),
            mode,
            10_000_000
        ]);
    }
    let gate = |new, metric: Vec<_>| {
        scratch.caliper([args!["diff", "base", new, "--fail-above", "5%"], metric].concat())
    };
    gate("same", args![]).exits(0);
    gate("more", args![])
        .exits(1)
        .prints("1000.0 MB to 2000.0 MB");
    gate("more", args!["--metric", "live"])
        .exits(1)
        .prints("100.0 MB to 200.0 MB");
}
