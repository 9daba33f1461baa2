//! Two functions never share a row, and one is never split.

use serde_json::Value;

use super::profile;
use crate::agent::{Agent, table};
use crate::support::{Build, Cgroup, FAULTS, Scratch, args, needs_ebpf, run, workload_source};

/// Builds `FOLDER/program`, whose `helper` of `a.c` burns 50 ms, and that of `b.c` as given.
fn build_namesakes(scratch: &Scratch, folder: &str, debug: &str, ms: u32) {
    let source = std::fs::read(workload_source("names/namesakes.c")).unwrap();
    for file in ["a.c", "b.c"] {
        scratch.write(format!("{folder}/{file}"), &source);
    }
    let compile = format!("gcc -O2 {debug} -I{}", workload_source("").display());
    let script = format!(
        "cd {folder}; {compile} -c -DMS={ms} b.c; {compile} -DMAIN -DMS=50 a.c b.o -o program"
    );
    run(scratch.program("sh").args(["-ec", &script])).exits(0);
}

#[test]
fn static_functions_of_one_name_have_their_own_rows_with_or_without_debug_information() {
    for debug in ["-g", "-g0"] {
        let scratch = Scratch::new();
        build_namesakes(&scratch, ".", debug, 100);
        let (report, samples) = profile(&scratch, "./program");
        samples.assert_faults("helper (a.c)", 50);
        samples.assert_faults("helper (b.c)", 100);
        report.prints("helper (a.c)").prints("helper (b.c)");
        scratch
            .ok(args!["export", "--format", "folded", "-o", "-"])
            .prints("main;other;helper (b.c) 10");
    }
}

#[test]
fn a_diff_follows_each_namesake_into_another_build() {
    let scratch = Scratch::in_own_cgroup();
    for (name, ms) in [("old", 100), ("new", 300)] {
        build_namesakes(&scratch, name, "-g", ms);
        scratch.ok(args![
            "-s",
            FAULTS,
            "-d",
            format!("{name}.db"),
            format!("{name}/program")
        ]);
    }
    let words = args![
        "diff",
        "old.db",
        "new.db",
        "--metric",
        "page-faults:u",
        "--format",
        "json"
    ];
    let diff: Value = serde_json::from_str(&scratch.ok(words).stdout).unwrap();
    let grown = &diff["functions"][0];
    assert_eq!(grown["function"], "helper (b.c)");
    let sides = ["base", "new"].map(|side| grown["self"][side].as_f64().unwrap() as u32 / 10);
    assert_eq!(sides, [10, 30]);
}

#[test]
fn namesakes_stay_apart_in_a_store_and_in_its_rollup() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    build_namesakes(&scratch, ".", "-g", 100);
    let mut agent = Agent::start(&scratch, &cgroup, &format!("-s {FAULTS}"));
    cgroup.start(args![scratch.join("program")]).wait().exits(0);
    agent.interrupt();
    table(&scratch, "samples").assert_faults("helper (a.c)", 50);
    let own = || {
        table(&scratch, "functions")
            .having("function", "helper (b.c)")
            .sum("self_samples")
    };
    let before = own();
    scratch.ok(args!["compact", "store", "--older-than", 0]);
    assert!(before >= 100 && own() == before);
}

#[test]
fn inlined_lambdas_and_methods_keep_their_scopes() {
    for compiler in ["g++", "clang++"] {
        let scratch = Scratch::new();
        scratch.install(
            &Build::cpp("names/scopes.cpp").compiler(compiler).path(),
            "program",
        );
        let samples = profile(&scratch, "./program").1;
        samples.assert_faults("(anonymous namespace)::Reader::advance()", 20);
        samples.assert_faults("(anonymous namespace)::Writer::advance()", 40);
        for (scope, ms) in [("open_it()::", 60), ("close_it()::", 80)] {
            let lambda = samples.filter(|row| row.text("function").starts_with(scope));
            samples.assert_faults(lambda[0].text("function"), ms);
        }
    }
}

fn templates(compiler: &str) -> Build {
    Build::cpp("names/templates.cpp")
        .compiler(compiler)
        .flag("-std=c++20")
}

#[test]
fn long_names_and_those_of_cpp20_are_read_and_stay_apart() {
    for compiler in ["g++", "clang++-19"] {
        let scratch = Scratch::new();
        scratch.install(&templates(compiler).path(), "program");
        let samples = profile(&scratch, "./program").1;
        let long =
            samples.filter(|row| row.text("function").contains("alike<Numbers<1000000000, "));
        let mut counts = Vec::from_iter(
            long.counts("function")
                .into_values()
                .map(|count| count / 10),
        );
        counts.sort_unstable();
        assert_eq!(counts, [3, 6]);
        let constrained =
            samples.filter(|row| row.text("function").contains("constrained<int>(int)"));
        assert!(constrained.len() >= 50, "{:#?}", samples.counts("function"));
    }
}

#[test]
fn genhtml_keeps_overloads_apart() {
    needs_ebpf!("there are no probes");
    let scratch = Scratch::new();
    scratch.install(&templates("g++").path(), "program");
    scratch.ok(args!["fcover", "--function", "overloaded*", "./program"]);
    scratch.ok(args!["export", "-o", "coverage.info"]);
    run(scratch
        .program("genhtml")
        .args(["-o", "html", "coverage.info"]))
    .exits(0)
    .prints("2 of 2 functions");
}

#[test]
fn folded_code_is_said_to_have_several_names() {
    let scratch = Scratch::new();
    let flags = args!["-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"];
    scratch.install(
        &Build::c("names/twins.c")
            .compiler("clang")
            .flags(flags)
            .path(),
        "program",
    );
    profile(&scratch, "./program").0.prints("one = other");
}
