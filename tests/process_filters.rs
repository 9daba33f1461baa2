//! `-p` while measuring.

use std::ffi::OsString;

use crate::support::{Build, FAULTS, Guard, Scratch, args, run, spinner};

const BURNERS: [&str; 3] = ["in_root", "in_fork", "leaf"];

/// Three processes that burn 60 ms each: `family`, its fork, and `leaf`.
fn family() -> Vec<OsString> {
    args![Build::c("family.c").path(), 60, spinner("leaf"), 60]
}

fn options(filters: &[&str]) -> Vec<OsString> {
    filters
        .iter()
        .flat_map(|filter| args!["-p", filter])
        .collect()
}

#[track_caller]
fn assert_measured(scratch: &Scratch, expected: &[&str]) {
    let samples = scratch.table("samples");
    for function in BURNERS {
        if expected.contains(&function) {
            samples.assert_faults(function, 60);
        } else {
            samples.assert_lacks("function", function);
        }
    }
}

#[track_caller]
fn assert_launch_measures(filters: &[&str], expected: &[&str]) {
    let scratch = Scratch::new();
    scratch.ok([args!["fprof", "-s", FAULTS], options(filters), family()].concat());
    assert_measured(&scratch, expected);
}

#[test]
fn keywords_choose_by_lineage() {
    assert_launch_measures(&["root"], &["in_root"]);
    assert_launch_measures(&["root-forks"], &["in_root", "in_fork"]);
    assert_launch_measures(&["all"], &BURNERS);
}

#[test]
fn patterns_match_a_name_an_argument_or_an_origin() {
    assert_launch_measures(&["other:l?a*"], &["leaf"]);
    assert_launch_measures(&["(regexp,arg0)/family$"], &["in_root", "in_fork"]);
    assert_launch_measures(&["(arg1,exec)60"], &["leaf"]);
    assert_launch_measures(&["(fork)family"], &["in_fork"]);
}

#[test]
fn tracking_follows_children_and_ignoring_drops_them() {
    assert_launch_measures(&["(track,fork)family"], &["in_root", "leaf"]);
    assert_launch_measures(&["(ignore,fork)family"], &["in_root"]);
}

#[test]
fn the_last_filter_that_matches_decides() {
    assert_launch_measures(&["*", "(track)leaf"], &["in_root", "in_fork"]);
    assert_launch_measures(&["(track)leaf", "*"], &BURNERS);
}

#[test]
fn filters_apply_to_an_attached_tree() {
    let scratch = Scratch::new();
    let mut shell = Guard::start([args!["sh", "-c", "read line; \"$@\"", "sh"], family()].concat());
    let mut caliper = scratch.start(args!["-s", FAULTS, "-p", "leaf", shell.pid()]);
    shell.wait().exits(0);
    caliper.wait().exits(0);
    assert_measured(&scratch, &["leaf"]);
}

mod smoke {
    use super::*;

    #[test]
    fn filters_apply_to_the_whole_host() {
        let scratch = Scratch::new();
        let words = [args!["fprof", "-w", "-s", FAULTS, "-p", "leaf"], family()].concat();
        run(&mut scratch.command_in_pid_namespace(words)).exits(0);
        assert_measured(&scratch, &["leaf"]);
    }
}

#[test]
fn the_driver_or_two_programs_of_a_compilation_are_measured_alone() {
    let scratch = Scratch::new();
    scratch.write(
        "foo.c",
        "#include <stdio.h>\nint main(void) { return puts(\"foo\") < 0; }\n",
    );
    let compile = |filter| scratch.ok(args!["fprof", "-s", FAULTS, "-p", filter, "cc", "foo.c"]);

    compile("root");
    assert_eq!(scratch.table("samples").distinct("process"), ["cc"]);
    let processes = scratch.table("processes");
    assert_eq!(
        processes
            .having("handling", "measure")
            .only()
            .text("origin"),
        "root"
    );
    assert_eq!(
        processes.having("process", "cc1").only().text("handling"),
        "track"
    );

    compile("cc1:ld");
    assert_eq!(scratch.table("samples").distinct("process"), ["cc1", "ld"]);
}

#[test]
fn short_processes_that_match_are_measured_from_their_first_sample() {
    let scratch = Scratch::new();
    let repeat = "for turn in $(seq 40); do \"$0\" 5; \"$1\" 5; done";
    scratch.ok(args![
        "-s",
        FAULTS,
        "-p",
        "leaf",
        "sh",
        "-c",
        repeat,
        spinner("leaf"),
        spinner("spin")
    ]);
    let samples = scratch.table("samples");
    assert_eq!(samples.distinct("process"), ["leaf"]);
    samples.assert_faults("leaf", 40 * 5);
}

#[test]
fn a_filter_that_matches_nothing_gets_a_warning() {
    let scratch = Scratch::new();
    let output = scratch.ok([options(&["leaf", "lief"]), family()].concat());
    assert!(
        !output
            .says("warning: -p lief matched no process")
            .stderr
            .contains("-p leaf matched")
    );
    scratch
        .ok([options(&["4242"]), family()].concat())
        .says("to attach to process 4242");
    scratch
        .ok([args!["--thread-include", "none"], family()].concat())
        .says("warning: no sample matched --thread-include none");
}
