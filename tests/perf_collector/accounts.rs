//! All that the samples leave out is counted and shown.

use nix::sys::signal::Signal;

use crate::support::{Build, FAULTS, Row, Scratch, args, spinner};

const OUTCOMES: [&str; 6] = [
    "weight",
    "lost_weight",
    "missed_weight",
    "idle_weight",
    "filtered_weight",
    "outside_weight",
];

#[track_caller]
fn squared_run(scratch: &Scratch) -> Row {
    let run = scratch.table("runs").only().clone();
    assert_eq!(
        OUTCOMES.map(|column| run.int(column)).iter().sum::<i64>(),
        run.int("event_count"),
        "{run:?}"
    );
    run
}

#[test]
fn processes_that_are_shorter_than_a_period_are_counted() {
    let scratch = Scratch::new();
    let words = args![
        "-s",
        "1000,0,page-faults",
        Build::c("repeat.c").path(),
        300,
        spinner("spin"),
        1
    ];
    scratch.ok(words).prints("as threads ended within a period");
    let run = squared_run(&scratch);
    assert!(run.int("missed_weight") > 300 * 20, "{run:?}");
    let words = args![
        "-s",
        "10s",
        Build::c("repeat.c").path(),
        50,
        spinner("spin"),
        1
    ];
    scratch
        .ok(words)
        .says("51 of the 51 processes that ended were too short for any sample");
    assert!(squared_run(&scratch).int("missed_weight") >= 50_000_000);
}

#[test]
fn time_in_a_mode_that_is_not_sampled_is_counted_as_filtered() {
    let scratch = Scratch::new();
    let words = args![
        "-s",
        "1ms,0,cpu-clock:u",
        "dd",
        "if=/dev/zero",
        "of=/dev/null",
        "bs=1M",
        "count=10000"
    ];
    scratch
        .ok(words)
        .says("in the kernel, by the scheduler's account");
    let run = squared_run(&scratch);
    assert!(
        run.int("filtered_weight") > run.int("event_count") / 2,
        "{run:?}"
    );
}

#[test]
fn samples_that_find_no_room_are_counted_as_lost() {
    // The kernel reports a loss with the next sample, and in the second case none comes.
    for (script, total) in [
        ("read go; $0 2000; echo done; read end; $0 1", 2001),
        ("read go; $0 2000; echo done; read end", 2000),
    ] {
        let scratch = Scratch::new();
        let words = args![
            "-s",
            FAULTS,
            "taskset",
            "-c",
            0,
            "sh",
            "-c",
            script,
            spinner("spin")
        ];
        let mut caliper = scratch.start(words);
        caliper.signal(Signal::SIGSTOP);
        std::io::Write::write_all(caliper.stdin(), b"\n").unwrap();
        caliper.wait_for("done");
        caliper.signal(Signal::SIGCONT);
        caliper.wait().prints("lost, as Caliper fell behind");
        let run = squared_run(&scratch);
        let [kept, lost, missed] = ["samples", "lost", "missed"].map(|column| run.int(column));
        assert!(
            lost > kept && kept + lost >= total && missed == 0,
            "{run:?}"
        );
    }
}

#[test]
fn a_stack_that_is_longer_than_its_copy_is_marked() {
    let scratch = Scratch::new();
    scratch
        .ok(args!["-s", "1ms", Build::c("shapes.c").path(), "huge", 200])
        .prints("copy_truncated");
    let spinning = scratch.table("samples").having("function", "spin");
    assert_eq!(spinning.distinct("stack_status"), ["copy_truncated"]);
    assert_eq!(spinning.distinct("stack"), ["huge_frame;spin"]);
}
