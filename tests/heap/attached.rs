//! Running processes and cgroups, and the budget for them.

use super::harmless::breakpoints;
use super::{USUAL_PERIOD, assert_three, feed, notes, sums, three, under};
use crate::support::{Build, Cgroup, Guard, Scratch, args, assert_within, wait_until};

const UNLIMITED: [&str; 2] = ["--max-slowdown", "none"];

#[test]
fn attached_halfway_it_has_the_second_half() {
    for (period, error) in [("512KiB", USUAL_PERIOD), ("1", 0.0)] {
        let (scratch, mut target) = (
            Scratch::new(),
            Guard::start(args![three(), "attach", 100_000]),
        );
        target.wait_for("ready");
        let mut caliper = scratch.start(args![
            "heap",
            "-s",
            period,
            UNLIMITED[0],
            UNLIMITED[1],
            target.pid()
        ]);
        feed(&mut target, "round 1");
        caliper.interrupt().prints("from before the run");
        assert_three(&scratch, "", 1, error);
        feed(&mut target, "round 2");
    }
}

#[test]
fn a_cgroup_has_its_own_processes_and_those_that_start_in_it() {
    let (scratch, cgroup, words) = (
        Scratch::new(),
        Cgroup::new(),
        args![three(), "attach", 100_000],
    );
    let (mut early, mut outside) = (cgroup.start(words.clone()), Guard::start(words.clone()));
    early.wait_for("ready");
    let mut caliper = scratch.start(args!["heap", "-s", 1, "--cgroup", cgroup.path()]);
    let mut late = cgroup.start(words);
    late.wait_for("ready");
    wait_until("it has its probes", || breakpoints(late.pid()) > 0);
    // Whatever it did before they were all there, it does that again after this.
    feed(&mut late, "round 1");
    for (target, done) in [
        (&mut early, "round 1"),
        (&mut outside, "round 1"),
        (&mut late, "round 2"),
    ] {
        feed(target, done);
    }
    caliper.interrupt();
    let bytes = |target: &Guard| {
        let own = scratch.table_of(
            "functions",
            args!["--where", format!("pid = {}", target.pid())],
        );
        own.having("event", "live")
            .having("function", "one")
            .sum("self_weight")
    };
    assert_eq!([bytes(&early), bytes(&outside)], [100_000_000, 0]);
    assert_within("the late one's live bytes", bytes(&late) as f64, 1e8..=3e8);
    assert!(notes(&scratch).contains("probed_late"));
}

#[test]
fn a_program_that_a_second_thread_starts_during_the_run_gets_probes() {
    let script = "import os, sys, threading; print('waiting'); input(); \
                  threading.Thread(target=os.execv, args=(sys.argv[1], sys.argv[1:])).start(); threading.Event().wait()";
    let scratch = Scratch::new();
    let mut target = Guard::start(args![
        "/usr/bin/python3",
        "-uc",
        script,
        three(),
        "attach",
        100_000
    ]);
    target.wait_for("waiting");
    let mut caliper = scratch.start(args!["heap", "-s", 1, target.pid()]);
    let all = breakpoints(target.pid());
    feed(&mut target, "ready");
    wait_until("it has its probes", || breakpoints(target.pid()) == all);
    feed(&mut target, "round 1");
    caliper.interrupt();
    // Part of the work before "ready" may have had probes too.
    let live = under(&sums(&scratch), "live", "one").sum("bytes");
    assert_within("the live bytes", live as f64, 1e8..=2e8);
}

#[test]
fn an_allocator_that_is_opened_during_the_run_gets_probes_and_is_said_to_get_them_late() {
    let script = "import ctypes; print('ready'); input(); ctypes.CDLL('libmimalloc.so.2'); print('opened'); input()";
    let (scratch, mut target) = (
        Scratch::new(),
        Guard::start(args!["/usr/bin/python3", "-uc", script]),
    );
    target.wait_for("ready");
    let mut caliper = scratch.start(args!["heap", UNLIMITED[0], UNLIMITED[1], target.pid()]);
    let before = breakpoints(target.pid());
    feed(&mut target, "opened");
    wait_until("it has more probes", || breakpoints(target.pid()) > before);
    let output = caliper.interrupt().says("libmimalloc.so.2");
    output.says("for the first milliseconds after it was opened");
}

#[test]
fn past_its_budget_it_measures_in_windows_and_gives_up_live() {
    let busy = Build::c("heap/busy.c").path();
    let (scratch, mut target) = (
        Scratch::new(),
        Guard::start(args![busy, 1_000_000_000_000u64, 200]),
    );
    target.wait_for("ready");
    let mut caliper = scratch.start(args!["heap", target.pid()]);
    std::io::Write::write_all(target.stdin(), b"\n").unwrap();
    caliper.wait_for("`live` was given up");
    wait_until("the probes are out", || breakpoints(target.pid()) == 0);
    wait_until("they are back", || breakpoints(target.pid()) > 0);
    let output = caliper
        .interrupt()
        .prints("Allocated   about")
        .prints("of the 5.0% allowed");
    assert!(!output.stdout.contains("Leaks"), "{}", output.stdout);
    let (sums, runs) = (sums(&scratch), scratch.table("runs"));
    assert_eq!(sums.distinct("event"), ["allocated"]);
    // The probes saw a small part of the calls.
    let seen = runs.having("event", "allocated").only().int("event_count");
    let scaled = under(&sums, "allocated", "churn").sum("bytes");
    assert!(scaled > 2 * seen, "{scaled} of {seen}: {}", output.stdout);
    let gate = scratch.caliper(args![
        "diff",
        "heap",
        "heap",
        "--metric",
        "live",
        "--fail-above",
        "5%"
    ]);
    gate.exits(125).says("gave up `live`");
}

#[test]
fn what_makes_no_sense_for_a_heap_is_refused_before_anything_runs() {
    let scratch = Scratch::new();
    for (words, text) in [
        (args!["heap", "-w"], "cannot measure the whole host"),
        (args!["heap", "-s", "1ms", "true"], "takes no time or rate"),
        (
            args!["heap", "--max-slowdown", "5", "true"],
            "not a percentage",
        ),
        (
            args!["heap", "--collector", "perf", "true"],
            "heap needs eBPF",
        ),
        (
            args!["fprof", "--max-slowdown", "5%", "true"],
            "an option of `caliper heap`",
        ),
        (
            args!["fprof", "-s", "4KiB", "true"],
            "cannot be sampled by a size",
        ),
    ] {
        scratch.caliper(words).exits(2).says(text);
    }
}
