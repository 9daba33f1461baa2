//! `caliper diff --run`.

use std::time::Instant;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{assert_has, json, typed};
use crate::support::{Build, FAULTS, Guard, Scratch, args, tool};

/// Counts only, which starts soonest.
const QUICK: &str = "diff --run --measurement ecount --warmup 0";

fn names_in(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = scratch.join(folder).read_dir().unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn it_stops_once_it_can_tell_and_a_later_diff_agrees() {
    let scratch = Scratch::in_own_cgroup();
    scratch.install(&Build::c("two_steps.c").path(), "app");
    // Only the faults that the workload takes on purpose, so that every run is the same.
    let gate = r#"--metric page-faults:u --where "function IN ('first', 'second')" --strict --format json"#;
    let commands = format!("--run './app 50 50' './app 50 80' --warmup 0 -s {FAULTS}");
    let measured = typed(
        &scratch,
        &format!("diff {commands} {gate} --fail-above 10%"),
    );
    let measured = measured
        .exits(1)
        .says("grew by 30.0%")
        .says("most of all in second");
    let diff: Value = serde_json::from_str(&measured.stdout).unwrap();
    assert!(diff["paired"] == true && diff["new"]["runs"] == 4, "{diff}");
    assert_eq!(diff["gate"]["culprit"], "second");
    assert_eq!(
        names_in(&scratch, ".caliper_databases"),
        ["diff-base", "diff-new", "latest"]
    );

    let saved = format!("diff .caliper_databases/diff-base .caliper_databases/diff-new {gate}");
    let again = |limit| typed(&scratch, &format!("{saved} --fail-above {limit}%"));
    assert_eq!(again(10).exits(1).stdout, measured.stdout);
    again(50).exits(0).prints("passed");
}

#[test]
fn the_commands_take_turns_to_go_first_and_keep_out_of_the_report() {
    let scratch = Scratch::new();
    let commands = "'printf a >> order; echo noise; cat' 'printf b >> order; echo complaint >&2'";
    let line = format!("{QUICK} --warmup 1 --repeat 2 -d out {commands} --format json");
    let mut caliper = Guard::spawn(scratch.command(args![]).args(shlex::split(&line).unwrap()));
    // `cat` would wait for ever on Caliper's own input.
    let output = caliper.wait_with_stdin_open().exits(0).says("complaint");
    assert_eq!(scratch.read("order"), ["ab", "ab", "ba"].concat());
    let diff: Value = serde_json::from_str(&output.stdout).unwrap();
    assert!(
        diff["base"]["runs"] == 2 && !output.stderr.contains("noise\n"),
        "{output:?}"
    );
    assert_eq!(names_in(&scratch, "out"), ["base", "new"]);
}

#[test]
fn too_few_pairs_leave_the_gate_undecided() {
    let line =
        format!("{QUICK} --repeat 1 --fail-above 10% --strict --show-output 'echo shown' true");
    let output = typed(&Scratch::new(), &line).exits(3).says("shown\n");
    assert_has(&output.stdout, "Gate undecided:");
}

#[test]
fn a_warning_is_not_repeated_for_each_run() {
    let scratch = Scratch::new();
    let app = scratch.install(&Build::c("two_steps.c").path(), "app");
    // Its link names a debug file that is not there.
    let link = format!(
        "--add-gnu-debuglink={}",
        scratch.write("gone.debug", "").display()
    );
    tool("objcopy", args!["--strip-debug", link, app]);
    std::fs::remove_file(scratch.join("gone.debug")).unwrap();
    let line = format!("diff --run './app 30 30' true --repeat 3 --warmup 0 -s {FAULTS}");
    let output = typed(&scratch, &line).exits(0);
    let warnings = output.stderr.matches("found no debug file");
    assert_eq!(warnings.count(), 1, "{output:?}");
}

#[test]
fn a_command_that_fails_is_no_regression_and_no_pass() {
    let scratch = Scratch::new();
    let second_fails = "'echo >> count; [ $(wc -l < count) -lt 2 ]'";
    typed(
        &scratch,
        &format!("{QUICK} true {second_fails} --fail-above 10%"),
    )
    .exits(125)
    .says("the command of the new side")
    .says("exited with status 1");
    typed(&scratch, "diff diff-base diff-new --fail-above 10%")
        .exits(125)
        .says("after 1 pair");
    // With no whole pair, the older databases stay.
    typed(&scratch, &format!("{QUICK} false true"))
        .exits(125)
        .says("the base, `false`");
    assert_eq!(
        names_in(&scratch, ".caliper_databases"),
        ["diff-base", "diff-new", "latest"]
    );
}

#[test]
fn an_interruption_keeps_and_compares_the_whole_pairs() {
    let scratch = Scratch::new();
    let new = "echo >> count; [ $(wc -l < count) = 1 ] && exit; echo waiting >&2; exec sleep 1000";
    let mut caliper = Guard::spawn(
        scratch
            .command(args![])
            .args(QUICK.split(' '))
            .args(["true", new]),
    );
    caliper.wait_for("waiting");
    caliper.signal(Signal::SIGINT);
    caliper
        .wait()
        .exits(130)
        .says("after 1 whole pair")
        .prints("Total");
    assert_eq!(json(&scratch, "diff diff-base diff-new")["base"]["runs"], 1);
}

#[test]
fn what_cannot_be_run_is_refused_before_anything_runs() {
    let scratch = Scratch::new();
    for (line, status, words) in [
        ("--run 'touch ran' ./missing", 127, "no such file"),
        ("--run 'touch ran' ' '", 2, "NEW: the command is empty"),
        (r#"--run 'touch ran' 'echo "a'"#, 2, "open quote"),
        (
            "--run 'touch ran' true --measurement nothing",
            2,
            "not a measurement",
        ),
        (
            "--run 'touch ran' true --since +1s",
            2,
            "cannot be used with",
        ),
        ("--run 'touch ran' true --repeat 1001", 2, "1..=1000"),
        ("--run 'touch ran' true -d /proc/none", 125, "cannot write"),
        ("base new --repeat 3", 2, "--run"),
    ] {
        typed(&scratch, &format!("diff {line}"))
            .exits(status)
            .says(words);
    }
    assert_eq!(names_in(&scratch, "."), [""; 0]);
}

#[test]
#[ignore = "an experiment of several minutes"]
fn the_gate_holds_beside_two_busy_processes() {
    const TRIALS: usize = 20;
    let scratch = Scratch::new();
    let program = scratch.install(&Build::c("fixed_work.c").path(), "app");
    let _busy = [(); 2].map(|()| Guard::start(args![program, 1_000_000_000, 0]));
    let trials = |new: &str| {
        let start = Instant::now();
        let line =
            format!("diff --run --strict --fail-above 10% './app 200 200' '{new}' --format json");
        let trial = |_| {
            let output = typed(&scratch, &line);
            let diff: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
            let (gate, growth) = (&diff["gate"], &diff["total"]["change_percent"]);
            println!(
                "{new}: {} after {} pairs, {growth}% in {}, culprit {}",
                gate["outcome"], diff["new"]["runs"], gate["interval_percent"], gate["culprit"]
            );
            (output.status, gate["culprit"] == "second")
        };
        let outcomes = Vec::from_iter((0..TRIALS).map(trial));
        let with = |status| {
            outcomes
                .iter()
                .filter(|outcome| outcome.0 == status)
                .count()
        };
        let named = outcomes
            .iter()
            .filter(|&&outcome| outcome == (1, true))
            .count();
        let (passed, failed, undecided) = (with(0), with(1), with(3));
        println!(
            "{new}: {passed} passed, {failed} failed ({named} named `second`), {undecided} undecided, in {:.0?}",
            start.elapsed()
        );
        assert_eq!(passed + failed + undecided, TRIALS);
        (passed, failed, named)
    };
    let (slower, equal) = (trials("./app 200 280"), trials("./app 200 200"));
    assert!(slower.0 == 0 && slower.2 >= TRIALS - 1, "{slower:?}");
    assert_eq!(equal.1, 0);
}
