//! Filters on saved data.

use caliper_model::Origin;

use crate::support::{Scratch, args, run};
use crate::synthetic::{Recording, lines_under};

/// Each process has a power of two of samples, one each millisecond, so a total says which were kept.
fn saved() -> Scratch {
    let (scratch, mut recording) = (Scratch::new(), Recording::new());
    let make = recording.process("make", None, Origin::Root);
    let worker = recording.process("make", Some(make), Origin::Fork);
    let cc = recording.spawn(make, "cc");
    let cc1 = recording.spawn(cc, "cc1");
    recording.move_to_cgroup(cc, "/system.slice/build.service");
    let cgroup = recording.move_to_cgroup(cc1, &format!("/pods/docker-{}.scope", "ab".repeat(32)));
    (cgroup.container, cgroup.pod, cgroup.namespace) = (
        Some("ab".repeat(32)),
        Some("shop".into()),
        Some("prod".into()),
    );
    recording.sample(make, "main;plan", 1);
    recording.sample(worker, "main;wait", 2);
    recording.sample(cc, "main;drive", 4);
    recording.sample(cc1, "main;parse;libc.so!malloc", 8);
    recording.sample_thread(cc1, (999, "lexer"), "start;lex", 16);
    recording.save(&scratch.join("db"));
    scratch
}

#[test]
fn each_filter_keeps_exactly_its_samples() {
    let scratch = saved();
    for (options, expected) in [
        (args![], 31),
        (args!["-p", "root"], 1),
        (args!["-p", "root-forks"], 3),
        (args!["-p", "cc:cc1"], 28),
        (args!["-p", "(track)cc"], 27),
        (args!["-p", "(ignore)cc"], 3),
        (args!["--thread-include", "lex*"], 16),
        (args!["--cgroup", "/pods"], 24),
        (args!["--exclude-cgroup", "/pods"], 7),
        (args!["--unit", "build"], 4),
        (args!["--container", "abab"], 24),
        (args!["--pod", "prod/shop"], 24),
        (args!["--since", "+3ms", "--until", "+15ms"], 12),
        (args!["--until", "2026-03-01T13:00:00.007+01:00"], 7),
        (
            args![
                "--where",
                "stack LIKE '%parse;%' OR function IN ('plan', 'drive')"
            ],
            13,
        ),
        (args!["--where", "pod IS NULL", "--where", "pid <> 100"], 6),
        (args!["--where", "time >= '2026-03-01 12:00:00.015'"], 16),
        (
            args!["--where", "true", "-p", "cc1", "--since", "+14ms"],
            17,
        ),
    ] {
        let threads = scratch.table_of("threads", [args!["db"], options.clone()].concat());
        assert_eq!(threads.sum("self_samples"), expected, "{options:?}");
    }
}

#[test]
fn report_and_export_narrow_alike() {
    let scratch = saved();
    let filters = args!["db", "-p", "cc1", "--where", "module = 'libc.so'"];
    let report = scratch
        .ok([args!["report"], filters.clone()].concat())
        .prints("Narrowed by -p cc1 --where");
    assert_eq!(
        lines_under(&report.stdout, "Function Summary")[1],
        "100.0% 8.0 ms 8 100.0% libc.so malloc"
    );
    assert_eq!(scratch.table_of("samples", filters.clone()).len(), 8);
    assert_eq!(
        scratch
            .table_of("processes", filters)
            .only()
            .text("process"),
        "cc1"
    );
}

#[test]
fn a_local_time_is_in_the_users_zone() {
    let scratch = saved();
    let mut export = scratch.command(args![
        "export",
        "db",
        "-o",
        "-",
        "--since",
        "2026-03-01 07:00:00.030"
    ]);
    assert_eq!(
        run(export.env("TZ", "EST5"))
            .exits(0)
            .stdout
            .lines()
            .count(),
        1 + 1
    );
}

#[test]
fn a_filter_that_matches_nothing_gets_a_warning() {
    let scratch = saved();
    for (options, warning) in [
        (args!["-p", "cc1", "-p", "ld"], "-p ld matches no process"),
        (args!["-p", "1234"], "attach"),
        (args!["-p", "(arg1)x"], "--record-args"),
        (args!["--thread-include", "gc"], "matches no thread"),
        (
            args!["--exclude-cgroup", "/absent"],
            "matches no saved cgroup",
        ),
        (
            args!["--module-exclude", "libm.*"],
            "matches no load module",
        ),
        (args!["--since", "+1h"], "no sample matches --since +1h"),
        (args!["--where", "cpu = 9"], "no sample matches --where"),
    ] {
        scratch
            .ok([args!["report", "db"], options].concat())
            .says(warning);
    }
    assert_eq!(
        scratch
            .ok(args!["report", "db", "-p", "cc1", "--pod", "shop"])
            .stderr,
        ""
    );
}

#[test]
fn a_bad_condition_or_time_is_wrong_usage() {
    let scratch = saved();
    let deep = vec!["cpu = 1"; 500].join(" OR ");
    for (options, complaint) in [
        (args!["--where", "proces = 'cc'"], "`process`"),
        (args!["--where", "cpu ="], "cannot use --where"),
        (args!["--where", "cpu + 1"], "neither true nor false"),
        (args!["--where", "process > 1"], "cannot use --where"),
        (
            args!["--where", "weight > avg(weight)"],
            "one sample at a time",
        ),
        (
            args!["--where", "cpu = 0; DROP TABLE samples"],
            "goes on after its end",
        ),
        (args!["--where", deep], "nests more than"),
        (args!["--since", "noon"], "+5s"),
        (args!["--since", "+5s", "--until", "+2s"], "not later"),
    ] {
        scratch
            .caliper([args!["report", "db"], options].concat())
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn a_condition_cannot_reach_a_file() {
    let scratch = saved();
    // To open a FIFO that has no writer would hang.
    nix::unistd::mkfifo(&scratch.join("trap.csv"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for sql in [
        "pid IN (SELECT a FROM read_csv('trap.csv'))",
        "EXISTS (SELECT * FROM read_parquet('trap.csv'))",
        "pid IN (WITH t AS (SELECT * FROM read_csv('trap.csv')) SELECT a FROM t)",
    ] {
        scratch
            .caliper(args!["export", "db", "-o", "-", "--where", sql])
            .exits(2)
            .says("subquery");
    }
    scratch
        .caliper(args!["report", "db", "--where", "read_csv('trap.csv')"])
        .exits(2);
}
