//! `fcover`, and agreement with gcov.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{feed, fib, is_probed, waiting_fib};
use crate::support::{Scratch, args, run, tool, wait_until};

mod smoke {
    use super::*;

    #[test]
    fn fcover_tells_reached_from_unreached() {
        let scratch = Scratch::new();
        let report = scratch.ok(args!["fcover", fib(&scratch), "once", 20]);
        report
            .prints("Coverage by Source File")
            .prints("never_called");
        let coverage = scratch.table("coverage");
        for (name, reached) in [
            ("fib", true),
            ("main", true),
            ("worker", false),
            ("never_called", false),
        ] {
            assert_eq!(
                coverage.having("function", name).only().get("reached"),
                reached,
                "{name}"
            );
        }
    }
}

#[test]
fn a_probe_is_removed_once_it_has_been_hit() {
    let scratch = Scratch::new();
    let program = fib(&scratch);
    let [mut target, mut bystander] = [(); 2].map(|()| waiting_fib(&program));
    let mut caliper = scratch.start(args!["fcover", target.pid()]);
    feed(&mut bystander, "one");
    assert!(is_probed(target.pid(), &program, "fib"));
    feed(&mut target, "one");
    wait_until("the probe is gone", || {
        !is_probed(target.pid(), &program, "fib")
    });
    assert!(is_probed(target.pid(), &program, "never_called"));
    caliper.interrupt().exits(0);
    let reached = scratch
        .table("coverage")
        .filter(|row| row.get("reached") == true);
    assert_eq!(reached.distinct("function"), ["fib"]);
    scratch
        .ok(args!["report", "-p", "fib"])
        .says("coverage is of the whole run");
}

#[test]
fn calls_and_coverage_of_zlibs_examples_equal_gcovs() {
    let examples = "/usr/share/doc/zlib1g-dev/examples";
    for (name, arguments) in [
        ("enough", args![16, 5, 9]),
        ("minigzip", args!["-c", "-9", "input"]),
    ] {
        let (scratch, source) = (Scratch::new(), format!("{examples}/{name}.c"));
        scratch.write("input", "text ".repeat(20_000));
        for (output, flag) in [("plain", "-g"), ("counted", "--coverage")] {
            run(scratch
                .program("gcc")
                .args(args!["-O0", flag, "-o", output, source, "-lz"]))
            .exits(0);
        }
        run(scratch.program("./counted").args(&arguments)).exits(0);
        let notes = scratch.join(format!("counted-{name}.gcno"));
        let gcov: Value =
            serde_json::from_str(&tool("gcov", args!["--json-format", "--stdout", notes])).unwrap();
        let functions = gcov["files"][0]["functions"].as_array().unwrap().iter();
        let expected: BTreeMap<_, _> = functions
            .map(|row| {
                (
                    row["name"].as_str().unwrap(),
                    row["execution_count"].as_i64().unwrap(),
                )
            })
            .collect();
        assert!(expected.len() >= 6, "{expected:?}");

        for measurement in ["fcount", "fcover"] {
            scratch.ok([
                args![measurement, "-o", "report", "./plain"],
                arguments.clone(),
            ]
            .concat());
            let coverage = scratch.table("coverage").having("file", &source);
            let reached = coverage
                .iter()
                .map(|row| (row.text("function"), row.get("reached") == true));
            let wanted = expected.iter().map(|(name, count)| (*name, *count > 0));
            assert_eq!(BTreeMap::from_iter(reached), BTreeMap::from_iter(wanted));
            scratch.ok(args!["export", "-o", "run.info"]);
            let export = scratch.read("run.info");
            for (function, count) in &expected {
                let count = if measurement == "fcover" {
                    1.min(*count)
                } else {
                    *count
                };
                assert!(
                    export.contains(&format!("\nFNDA:{count},{function}\n")),
                    "{function}: {export}"
                );
            }
        }
    }
}
