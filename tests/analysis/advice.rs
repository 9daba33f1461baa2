//! `caliper advise`: each rule, with a run that has its problem and one that has not.

use std::ffi::OsString;

use caliper_model::{DataKind, EventKind, ThreadState, WaitReason};
use nix::sys::signal::Signal;
use serde_json::Value;

use super::sections::{ended, traps, waits, wall_clock};
use super::{assert_has, json, saved, text, typed};
use crate::support::{
    Build, Cgroup, FAULTS, Guard, Scratch, args, binary, run, spinner, wait_until,
};
use crate::synthetic::{Recording, save_repeats};

pub fn finding(scratch: &Scratch, database: &str, rule: &str) -> Option<Value> {
    let advice = json(scratch, &format!("advise {database}"));
    advice["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|advice| advice["rule"] == rule)
        .cloned()
}

/// Asserts that the rule fires on `bad` with this evidence and not on `good`. Returns the next command.
#[track_caller]
pub fn assert_tells_apart(scratch: &Scratch, rule: &str, evidence: &str) -> String {
    assert_eq!(finding(scratch, "good", rule), None);
    let found = finding(scratch, "bad", rule)
        .unwrap_or_else(|| panic!("no {rule} in {}", text(scratch, "report bad")));
    assert_has(&found["evidence"].to_string(), evidence);
    assert_has(
        include_str!("../../docs/advice.md"),
        &format!("| `{rule}` |"),
    );
    let next = found["next"].as_str().unwrap();
    if let Some(options) = next.strip_prefix("caliper report") {
        assert_eq!(
            typed(scratch, &format!("report {options}")).exits(0).stderr,
            ""
        );
    }
    next.to_owned()
}

#[track_caller]
fn assert_measured_apart(
    rule: &str,
    evidence: &str,
    bad: Vec<OsString>,
    good: Vec<OsString>,
) -> String {
    let scratch = Scratch::new();
    scratch.ok([args!["-d", "bad"], bad].concat());
    scratch.ok([args!["-d", "good"], good].concat());
    assert_tells_apart(&scratch, rule, evidence)
}

macro_rules! habits {
    ($($test:ident: $rule:literal, $habit:literal, $next:literal;)*) => {$(
        #[test]
        fn $test() {
            let habits = Build::cpp("habits.cpp").path();
            let (bad, good) = (args!["-s", "1ms", habits, $habit, 90], args!["-s", "1ms", habits, $habit, 1]);
            let evidence = if $rule == "hot-spot" { "is in" } else { "called from" };
            assert_has(&assert_measured_apart($rule, &format!("{evidence} {}", $habit), bad, good), $next);
        }
    )*};
}

habits! {
    time_in_the_allocator_is_found: "allocator", "allocate", "report bad --where";
    time_in_the_dynamic_loader_is_found: "dynamic-loader", "reload", "module = 'ld-linux";
    time_in_the_kernel_is_found: "kernel", "read_zeros", "module = '[kernel]'";
    time_in_page_faults_is_found: "page-faults", "fault", "caliper traps -- /";
    time_in_copying_is_found: "copying", "copy", "stack LIKE";
    time_in_locks_is_found: "locking", "lock", "caliper offcpu -- /";
    time_in_exceptions_is_found: "exceptions", "fail", "stack LIKE";
    time_in_the_clock_is_found: "clock-reads", "tell_time", "clock_gettime";
    time_in_starting_threads_is_found: "thread-churn", "hire", "pthread_";
    one_hot_function_is_found: "hot-spot", "dwell", "-r all";
}

#[test]
fn many_brief_processes_are_churn_and_a_few_long_ones_are_not() {
    let (repeat, spin) = (Build::c("repeat.c").path(), spinner("spin"));
    assert_measured_apart(
        "process-churn",
        "most of all spin",
        args![repeat, 100, spin, 1],
        args![repeat, 3, spin, 50],
    );
}

#[test]
fn a_sleeper_is_mostly_waiting_and_a_spinner_is_not() {
    // The spinner must get its CPU, however busy the host.
    let busy = args!["nice", "-n", -20, spinner("spin"), 400];
    let next = assert_measured_apart("mostly-waiting", "of one CPU", args!["sleep", 0.5], busy);
    assert_eq!(next, "caliper cstack -- sleep 0.5");
}

#[test]
fn a_short_run_has_few_samples_until_its_advice_is_followed() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "-s",
        "10,0,page-faults:u",
        "-d",
        "bad",
        spinner("spin"),
        100
    ]);
    let next = finding(&scratch, "bad", "few-samples").unwrap()["next"]
        .as_str()
        .unwrap()
        .to_owned();
    text(
        &scratch,
        &next.replace("caliper scgprof", "scgprof -d good"),
    );
    assert_has(
        &assert_tells_apart(&scratch, "few-samples", "with under 100"),
        "-s '1,,page-faults:u'",
    );
}

/// Runs the command that a rule suggests in a shell, and returns it.
#[track_caller]
fn follow(scratch: &Scratch, selection: &str, rule: &str) -> String {
    let found = finding(scratch, selection, rule).unwrap_or_else(|| {
        panic!(
            "no {rule} in {}",
            text(scratch, &format!("advise {selection}"))
        )
    });
    let next = found["next"].as_str().unwrap();
    let script = format!("caliper() {{ \"$0\" \"$@\"; }}; {next}");
    run(scratch.program("sh").args(args!["-c", script, binary()])).exits(0);
    next.to_owned()
}

#[test]
fn a_suggested_run_launches_the_same_words_and_keeps_both_filters() {
    let scratch = Scratch::new();
    scratch.install(&spinner("spin"), "my app");
    scratch.install(&spinner("spin"), "other");
    let script = "'./my app' 20; ./other 20; printf '%s|' \"$0\" >> words";
    // A clock misses periods if the machine stalls, and the advice is then about those.
    scratch.ok(args![
        "-s",
        "4,0,page-faults:u",
        "-p",
        "(ignore)other",
        "sh",
        "-c",
        script,
        "it's $x"
    ]);
    let next = follow(&scratch, "-p 'my app'", "few-samples");
    assert_has(&next, "-p 'my app' -p '(ignore)other' -- sh");
    assert_eq!(scratch.read("words"), "it's $x|it's $x|");
    assert_eq!(scratch.table("samples").distinct("process"), ["my app"]);
}

#[test]
fn a_suggested_run_keeps_the_cgroup_or_the_pid_and_the_duration() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let busy = cgroup.start(args!["nice", "-n", -20, spinner("spin"), 600_000]);
    for (target, words) in [
        (
            args!["--cgroup", cgroup.path()],
            format!("-w --cgroup {} -e ", cgroup.path()),
        ),
        (args![busy.pid()], format!("ms {}", busy.pid())),
    ] {
        scratch.ok([args!["-s", "50ms", "-e", "300ms"], target].concat());
        assert_has(&follow(&scratch, "", "few-samples"), &words);
        let samples = scratch.table("samples");
        assert!(!samples.is_empty());
        assert!(
            samples
                .iter()
                .all(|row| row.int("pid") == i64::from(busy.pid()))
        );
    }
}

#[test]
fn a_suggested_report_reads_the_same_data_after_another_run() {
    let scratch = Scratch::new();
    scratch.ok(args!["fprof", "-s", "1ms", spinner("spin"), 100]);
    let next = follow(&scratch, "--since +1ms", "hot-spot");
    assert_eq!(next, "caliper report fprof --since +1ms -r all --top 1");
    scratch.ok(args!["ecount", "true"]);
    assert_has(&text(&scratch, next.trim_start_matches("caliper ")), "spin");
}

#[test]
fn a_suggested_run_lasts_as_long_as_the_saved_one_but_not_as_long_as_a_store() {
    let lasting = |micros| {
        let mut recording = Recording::of(&[("main;work", 5)]);
        recording.run.end = recording.run.start + micros;
        recording.run.target.exit_status = None;
        recording
    };
    let scratch = saved([("a", lasting(30_004_000)), ("b", lasting(512_000))]);
    lasting(600_000_000).store(&scratch.join("store"));
    for (selection, words) in [
        ("a", "-e 30 -- app"),
        ("b", "-e 500ms -- app"),
        ("store -p app", "-w -p app -e 60"),
    ] {
        let found = finding(&scratch, selection, "few-samples").unwrap();
        assert!(found["next"].as_str().unwrap().ends_with(words), "{found}");
        assert_has(found["next"].as_str().unwrap(), "-s 100us");
    }
}

#[test]
fn a_stripped_program_lacks_symbols() {
    let stripped = Build::c("spinner.c").flag("-s").path();
    assert_measured_apart(
        "missing-symbols",
        "no symbol: spinner",
        args![stripped, 100],
        args![spinner("spin"), 100],
    );
}

#[test]
fn generated_code_without_a_frame_pointer_breaks_stacks() {
    let shapes = Build::c("shapes.c").path();
    assert_measured_apart(
        "broken-stacks",
        "no_unwind_info",
        args![shapes, "generated-bare", 100],
        args![shapes, "recursion", 100, 5],
    );
}

#[test]
fn a_profiler_that_falls_behind_loses_samples() {
    // Deep stacks fill the ring soon.
    let shapes = Build::c("shapes.c").path();
    let (scratch, busy) = (
        Scratch::new(),
        Guard::start(args![shapes, "recursion", 600_000, 900]),
    );
    let mut caliper = scratch.start(args!["-d", "bad", "-r", "none", "-s", "1ms", busy.pid()]);
    let start = busy.cpu_ms();
    wait_until("it is walked in the kernel", || {
        busy.cpu_ms() > start + 1000.0
    });
    caliper.signal(Signal::SIGSTOP);
    let stopped = busy.cpu_ms();
    wait_until("the rings are full", || busy.cpu_ms() > stopped + 2000.0);
    busy.signal(Signal::SIGSTOP);
    caliper.signal(Signal::SIGCONT);
    caliper.interrupt();
    scratch.ok(args!["-d", "good", "-s", FAULTS, spinner("spin"), 300]);
    let next = assert_tells_apart(&scratch, "lost-samples", "are absent");
    assert!(
        next.contains("-s 4000us -e ") && next.ends_with(&busy.pid().to_string()),
        "{next}"
    );
}

#[test]
fn the_rules_on_waits_counts_and_data_tell_their_runs_apart() {
    let with = |mut recording: Recording, change: fn(&mut Recording)| {
        change(&mut recording);
        recording
    };
    let starved = || {
        with(wall_clock(), |recording| {
            recording.glimpse(0, "main", ThreadState::Runnable, 400)
        })
    };
    let relaxed = with(wall_clock(), |recording| {
        recording.glimpse(0, "main", ThreadState::Running, 400)
    });
    let idle_pool = with(Recording::of(&[]), |recording| {
        recording.switch_to("offcpu", EventKind::Waits, 1_000_000);
        recording.wait(
            0,
            "main;libc.so.6!pthread_cond_wait;schedule_[k]",
            ended(WaitReason::Lock),
            (10, 100),
        );
    });
    let syncing = with(waits(), |recording| {
        recording.wait(
            0,
            "main;save;io_schedule_[k]",
            ended(WaitReason::Disk),
            (100, 10),
        )
    });
    let growing = with(traps(), |recording| {
        recording.touch(0, "main;grow", (DataKind::Heap, "[heap]"), 10_000)
    });
    const G: u64 = 1_000_000_000;
    let pair = |a, b, count| Recording::counting(&[(a, G), (b, count)]);
    for (rule, bad, good, evidence, next) in [
        (
            "mostly-blocked",
            wall_clock(),
            starved(),
            "75.0% of the threads' time: nap",
            "caliper offcpu -- app",
        ),
        (
            "cpu-starved",
            starved(),
            relaxed,
            "not running for 4.200 s",
            "caliper offcpu -- app",
        ),
        (
            "lock-waits",
            waits(),
            idle_pool,
            "200 waits took 800.0 ms",
            "reason = 'lock'",
        ),
        (
            "disk-waits",
            syncing,
            waits(),
            "1.000 s for the disk in save",
            "reason = 'disk'",
        ),
        (
            "fresh-memory",
            growing,
            traps(),
            "10,030 faults",
            "caliper scgprof -- app",
        ),
        (
            "low-ipc",
            pair("cycles", "instructions", G / 4),
            pair("cycles", "instructions", 2 * G),
            "0.25 instructions per cycle",
            "caliper dcache",
        ),
        (
            "branch-misses",
            pair("branches", "branch-misses", G / 5),
            pair("branches", "branch-misses", G / 100),
            "20.0%",
            "caliper branch",
        ),
        (
            "context-switches",
            pair("task-clock", "context-switches", 50_000),
            pair("task-clock", "context-switches", 2000),
            "20.0 us",
            "--min-wait",
        ),
    ] {
        assert_has(
            &assert_tells_apart(&saved([("bad", bad), ("good", good)]), rule, evidence),
            next,
        );
    }
    let scratch = Scratch::new();
    for (name, times) in [("bad", [50, 100, 150]), ("good", [99, 100, 101])] {
        save_repeats(
            &scratch.join(name),
            times.map(|ms| Recording::counting(&[("task-clock", ms * G / 1000)])),
        );
    }
    assert_has(
        &assert_tells_apart(&scratch, "noisy-runs", "deviation of 50.0%"),
        "--repeat 12",
    );
}

#[test]
fn names_reach_the_next_command_only_as_quoted_words() {
    let mut recording = Recording::of(&[
        ("main;libc.so.6!malloc@'$(x)`y`", 200),
        ("main;handle_mm_fault_[k]", 100),
    ]);
    recording.run.target.command = vec!["-a b".into(), "$(x);y".into()];
    recording.run.target.filters = vec!["-p 'a b'; x".into()];
    let scratch = saved([("my db", recording)]);
    let words = |rule| {
        let found = finding(&scratch, "'my db' --where 'cpu < 9'", rule).unwrap();
        let script = format!(
            "caliper() {{ printf '%s|' \"$@\"; }}; {}",
            found["next"].as_str().unwrap()
        );
        crate::support::tool("sh", args!["-c", script])
    };
    assert_eq!(
        words("allocator"),
        "report|my db|--where|cpu < 9|--where|stack LIKE '%malloc@''$(x)`y`%'|"
    );
    assert_eq!(words("page-faults"), "traps|-p|a b;|x|--|-a b|$(x);y|");
    assert_has(
        &text(&scratch, "advise 'my db'"),
        "1. Much time goes to allocating memory [allocator]",
    );
}

#[test]
fn a_run_with_nothing_to_remark_on_says_so() {
    let unmatched = saved([("db", Recording::of(&[("a", 200)]))]);
    assert_eq!(finding(&unmatched, "db -p nobody", "few-samples"), None);
    let scratch = saved([("db", Recording::of(&[("a", 100), ("b", 100), ("c", 100)]))]);
    assert_has(
        &text(&scratch, "advise db"),
        "No rule found anything that stands out. Next caliper report db",
    );
}
