//! `--repeat`.

use std::fs;

use nix::sys::signal::Signal;

use super::{runs, words};
use crate::support::{FAULTS, Guard, Scratch, args, run, spinner};

/// Sets `$n` to the number of the run.
const COUNT: &str = "echo >> count; n=$(wc -l < count)";

fn numbers(scratch: &Scratch) -> Vec<(u32, u32)> {
    let repeats = runs(scratch).into_iter().map(|run| run.repeat.unwrap());
    repeats.map(|repeat| (repeat.number, repeat.of)).collect()
}

fn databases(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.join(".caliper_databases")).unwrap();
    let mut names: Vec<String> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn every_run_lands_in_one_database() {
    let scratch = Scratch::new();
    scratch.ok(args!["fprof", "true"]);
    scratch
        .ok(args![
            "fprof",
            "-s",
            FAULTS,
            "--repeat",
            3,
            spinner("spin"),
            100
        ])
        .prints("spin");
    assert_eq!(numbers(&scratch), [(1, 3), (2, 3), (3, 3)]);
    scratch.table("samples").assert_faults("spin", 300);
    assert_eq!(databases(&scratch), ["fprof", "fprof.old", "latest"]);
    assert_eq!(scratch.table_of("runs", args!["fprof.old"]).len(), 1);
}

#[test]
fn each_run_starts_in_the_same_state() {
    let scratch = Scratch::new();
    // The upper half of a mask has the signals that glibc takes over when it starts a thread.
    let show = "grep -hE '^(Sig(Blk|Ign)|Max open|Cpus_allowed:)' /proc/self/status /proc/self/limits | sed -E 's/\\t[0-9a-f]{8}/ /'; ls /proc/self/fd";
    let script = r#"ulimit -Sn 512; sh -c "$1" > plain; exec "$0" fprof --repeat 3 -o report sh -c "$1" > measured"#;
    run(scratch
        .program("sh")
        .args(args!["-c", script, crate::support::binary(), show]))
    .exits(0);
    assert!(scratch.read("plain").contains(" 512 "));
    assert_eq!(scratch.read("measured"), scratch.read("plain").repeat(3));
}

#[test]
fn a_failing_run_is_the_last_and_is_left_out() {
    let scratch = Scratch::new();
    let script = format!("{COUNT}; [ $n -lt 3 ] || exit 7");
    let message =
        "run 3 of 5 exited with status 7; it was left out, and the 2 runs before it were kept";
    scratch
        .caliper(args!["fprof", "--repeat", 5, "sh", "-c", script])
        .exits(7)
        .says(message);
    assert_eq!(scratch.read("count").len(), 3);
    assert_eq!(numbers(&scratch), [(1, 5), (2, 5)]);
    scratch
        .ok(args!["report", "--width", 0])
        .prints("run 3 of 5 exited");
}

#[test]
fn a_first_run_that_fails_is_kept() {
    let scratch = Scratch::new();
    scratch
        .caliper(words("fprof --repeat 4 false"))
        .exits(1)
        .says("only that run was kept");
    assert_eq!(numbers(&scratch), [(1, 4)]);
    assert_eq!(runs(&scratch)[0].target.exit_status, Some(1));
}

#[test]
fn an_interruption_ends_the_runs_even_if_the_program_takes_it_well() {
    let scratch = Scratch::new();
    let script = format!(
        "{COUNT}; [ $n = 1 ] && exit; trap 'exit 0' INT; echo waiting; while :; do sleep 0.05; done"
    );
    let mut caliper =
        Guard::spawn(&mut scratch.command(args!["fprof", "--repeat", 9, "sh", "-c", script]));
    caliper.wait_for("waiting");
    caliper.signal(Signal::SIGINT);
    caliper
        .wait()
        .exits(130)
        .says("run 2 of 9 was interrupted by SIGINT");
    assert_eq!(numbers(&scratch), [(1, 9)]);
    assert_eq!(databases(&scratch), ["fprof", "latest"]);
}

#[test]
fn a_program_that_can_no_longer_start_leaves_the_earlier_runs() {
    let scratch = Scratch::new();
    let program = scratch.script("once", "#!/bin/sh\nrm \"$0\"\n");
    let output = scratch.caliper(args!["fprof", "--repeat", 3, program]);
    output.exits(127).says("run 2 of 3 could not be measured");
    assert_eq!(numbers(&scratch), [(1, 3)]);
}

#[test]
fn runs_that_are_cut_by_time_end_their_programs() {
    let scratch = Scratch::new();
    scratch.ok(words("fprof --repeat 2 -e 0.1 --kill sleep 1000"));
    assert_eq!(numbers(&scratch), [(1, 2), (2, 2)]);
}

#[test]
fn what_cannot_be_repeated_is_refused() {
    let scratch = Scratch::new();
    for (line, text) in [
        ("--repeat 2 99999999", "needs a program"),
        ("--repeat 2 -e 1 true", "needs --kill"),
        ("--repeat 0 true", "1..=1000"),
        ("--repeat 1001 true", "1..=1000"),
    ] {
        scratch.caliper(words(line)).exits(2).says(text);
    }
    scratch
        .caliper(words("--repeat 2 -d /proc/none/out touch ran"))
        .exits(125);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
