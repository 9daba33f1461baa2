//! The measurements that need a PMU, on programs whose misses are known.

use std::ffi::OsString;

use super::runs;
use crate::support::{Build, Scratch, args, has_pmu, skip, tool};

/// Why this host cannot run the measurement, if it cannot.
fn lack(name: &str) -> Option<String> {
    let output = Scratch::new().caliper(args![name, "true"]);
    let error = output
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("error: "));
    assert!(error.is_some() || has_pmu(), "{name} ran without a PMU");
    error.map(str::to_owned)
}

/// Asserts that `guilty` has at least `times` as much of the measurement's event as `innocent`.
#[track_caller]
fn assert_blames(name: &str, program: Vec<OsString>, guilty: &str, times: i64, innocent: &str) {
    if let Some(reason) = lack(name) {
        // At least the workload is known to run.
        tool(&program[0], args![1]);
        skip!("{reason}");
    }
    assert_run_blames([args![name], program].concat(), guilty, times, innocent);
}

#[track_caller]
fn assert_run_blames(words: Vec<OsString>, guilty: &str, times: i64, innocent: &str) {
    let scratch = Scratch::new();
    scratch.ok(words).prints(guilty);
    let (run, samples) = (runs(&scratch).remove(0), scratch.table("samples"));
    let misses = samples.having("event", &run.events[0].name);
    let weight = |function| misses.having("function", function).sum("weight");
    assert!(
        misses.having("function", guilty).len() >= 20 && weight(guilty) >= times * weight(innocent),
        "{:?}",
        misses.counts("function")
    );
    let base = run.events[0].rate_of.as_ref().unwrap();
    assert!(
        !samples
            .having("event", base)
            .having("function", guilty)
            .is_empty()
    );
}

fn program(source: &str, size: u32) -> Vec<OsString> {
    args![Build::c(&format!("events/{source}.c")).path(), size]
}

#[test]
fn chasing_pointers_misses_the_cache_more_than_a_scan() {
    assert_blames("dcache", program("memory", 16), "chase", 3, "scan");
}

#[test]
fn chasing_pointers_misses_the_data_tlb_more_than_a_scan() {
    assert_blames("dtlb", program("memory", 16), "chase", 10, "scan");
}

#[test]
fn chasing_pointers_stalls_more_than_a_scan() {
    assert_blames("stalls", program("memory", 16), "chase", 2, "scan");
}

#[test]
fn random_branches_are_mispredicted_more_than_sorted_ones() {
    assert_blames("branch", program("branches", 100), "shuffled", 10, "sorted");
}

#[test]
fn scattered_code_misses_the_instruction_cache_more_than_a_loop() {
    assert_blames("icache", program("code", 5000), "scattered", 5, "compact");
}

#[test]
fn scattered_code_misses_the_instruction_tlb_more_than_a_loop() {
    assert_blames("itlb", program("code", 5000), "scattered", 5, "compact");
}

/// The way from a plan to misses and their rate, with the one pair of events that every host has.
#[test]
fn filling_new_memory_faults_more_than_reading_it() {
    let words = [
        args!["dcache", "-s", "200,,minor-faults"],
        program("memory", 1),
    ];
    assert_run_blames(words.concat(), "fill", 100, "scan");
}

#[test]
fn without_its_event_a_measurement_says_why_and_what_to_run_instead() {
    let all = ["dcache", "icache", "dtlb", "itlb", "branch", "stalls"];
    let lacking: Vec<_> = all
        .into_iter()
        .filter(|name| lack(name).is_some())
        .collect();
    if lacking.is_empty() {
        skip!("this host has all the events");
    }
    let scratch = Scratch::new();
    for name in lacking {
        let output = scratch.caliper(args![name, "touch", "ran"]).exits(125);
        let hint = output.says("error: cannot sample ").stderr;
        let instead = ["`caliper traps`", "`caliper fprof`", "`caliper scgprof -r"];
        assert!(
            instead.iter().any(|command| hint.contains(command)),
            "{hint}"
        );
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
