//! Command lines that were written for perf.

use std::ffi::OsString;

use crate::support::{Guard, Output, Scratch, args, spinner};

fn words(line: &str) -> Vec<OsString> {
    let words = shlex::split(line).unwrap();
    words.into_iter().map(Into::into).collect()
}

/// The words after `caliper` in the command that the hint gives.
#[track_caller]
fn hinted(output: &Output) -> Vec<OsString> {
    let hint = output.stderr.split_once("run `caliper ");
    let (_, command) = hint.unwrap_or_else(|| panic!("no hint in {output:?}"));
    words(command.split('`').next().unwrap())
}

#[test]
fn the_hint_for_a_line_of_perfs_measures_and_shows_what_that_would() {
    let scratch = Scratch::new();
    scratch.install(&spinner("spin"), "my app");
    let follow = |line: &str, status| {
        let refused = scratch.caliper(words(line)).exits(status);
        assert_eq!(refused.stdout, "");
        scratch.ok(hinted(&refused))
    };
    follow(
        "record -g -c 1 -e page-faults:pp -o before './my app' 50",
        2,
    );
    let samples = scratch.table_of("samples", args!["before"]);
    samples.assert_faults("spin", 50);
    follow("report -i before --stdio --no-children", 2).prints("spin");
    follow("annotate -i before spin", 127).prints("spin");
    follow("list sw", 127).prints("page-faults");
    follow("-e cycles -F250 './my app' 1", 2);
    assert_eq!(scratch.table("runs").only().int("period"), 4_000_000);
}

#[test]
fn the_hint_for_a_pid_and_a_sleep_attaches_for_that_long() {
    let (scratch, busy) = (Scratch::new(), Guard::start(args!["sleep", 600]));
    for line in ["record -F 99 --call-graph dwarf -p", "--pid"] {
        let line = format!("{line} {} -- sleep 0.2", busy.pid());
        scratch.ok(hinted(&scratch.caliper(words(&line)).exits(2)));
        assert_eq!(
            scratch.table("processes").only().int("pid"),
            i64::from(busy.pid())
        );
    }
    assert!(busy.is_running());
}

#[test]
fn a_program_that_is_named_as_a_command_of_perfs_runs_with_its_own_options() {
    let scratch = Scratch::new();
    scratch.install(&spinner("spin"), "app");
    for name in ["stat", "top", "script", "record"] {
        scratch.script(
            format!("bin/{name}"),
            "#!/bin/sh\necho \"got $*\"; exit 7\n",
        );
    }
    let typed = |line: &str| {
        let mut command = scratch.command(words(line));
        crate::support::run(command.env("PATH", scratch.join("bin"))).exits(7)
    };
    let output = typed("stat -r 2 -e cycles,minor-faults:u -e cs -- ./app 1").prints("got -r 2 -e");
    assert_eq!(
        hinted(&output),
        words("ecount --repeat 2 -m cycles,minor-faults:u,cs ./app 1")
    );
    scratch.ok(hinted(&typed("stat -r 2 -e cycles,task-clock ./app 1")));
    assert_eq!(
        scratch
            .table("counters")
            .having("event", "task-clock")
            .len(),
        2
    );
    assert_eq!(hinted(&typed("stat /etc/passwd")), words("ecount PROGRAM"));
    assert_eq!(hinted(&typed("top")), words("--live -w"));
    assert_eq!(hinted(&typed("record -g ./app")), words("./app"));
    scratch
        .ok(hinted(&typed("script")))
        .prints("time,host,event");
    for line in ["-- stat -a", "fprof top -g", "bin/stat -F 99"] {
        let output = typed(line).prints("got -");
        assert!(!output.stderr.contains("hint"), "{output:?}");
    }
}
