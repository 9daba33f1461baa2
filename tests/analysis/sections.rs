//! Reports and tables of the wall clock, waits, touched data, miss rates and phases.

use caliper_model::{DataKind, EventKind, ThreadState, Wait, WaitReason};

use super::{assert_has, json, saved, text};
use crate::support::args;
use crate::synthetic::{Recording, lines_under};

const NAP: &str = "main;nap;libc.so.6!nanosleep;schedule_[k]";
const LOCK: &str = "main;take;libc.so.6!pthread_mutex_lock;schedule_[k]";

pub fn ended(reason: WaitReason) -> Wait {
    Wait {
        reason,
        ..Wait::default()
    }
}

/// 3 s blocked, 0.2 s runnable and 0.8 s running.
pub fn wall_clock() -> Recording {
    let mut recording = Recording::of(&[]);
    recording.switch_to("wall-clock", EventKind::WallClock, 10_000_000);
    recording.glimpse(0, NAP, ThreadState::Blocked, 300);
    recording.glimpse(0, "main;work;schedule_[k]", ThreadState::Runnable, 20);
    recording.glimpse(0, "main;work", ThreadState::Running, 80);
    recording
}

/// 100 sleeps of 30 ms, 200 waits of 4 ms for a lock of `holder`, and a clipped one of 200 ms.
pub fn waits() -> Recording {
    let mut recording = Recording::of(&[]);
    recording.spawn(0, "holder");
    recording.switch_to("offcpu", EventKind::Waits, 1_000_000);
    recording.wait(0, NAP, ended(WaitReason::Sleep), (100, 30));
    recording.wait(
        0,
        LOCK,
        Wait {
            waker: Some((101, 101)),
            ..ended(WaitReason::Lock)
        },
        (200, 4),
    );
    recording.wait(
        0,
        "main;listen;schedule_[k]",
        Wait {
            clipped: true,
            ..ended(WaitReason::Network)
        },
        (1, 200),
    );
    recording.run.end += 4_000_000;
    recording
}

pub fn traps() -> Recording {
    let mut recording = Recording::of(&[]);
    recording.switch_to("page-faults", EventKind::Perf, 1);
    recording.touch(
        0,
        "main;clear;libc.so.6!memset",
        (DataKind::Global, "table"),
        60,
    );
    recording.touch(0, "main;grow", (DataKind::Heap, "[heap]"), 30);
    recording.touch(0, "main;grow", (DataKind::Global, "table"), 10);
    recording
}

#[test]
fn the_wall_clock_is_split_by_state_function_and_path() {
    let mut recording = wall_clock();
    recording.place("nap", "/nowhere/app.c", 7);
    let report = text(&saved([("db", recording)]), "report db");
    let mut pool = wall_clock();
    pool.sample_thread(0, (7, "app"), "work", 100);
    assert_eq!(
        lines_under(&text(&saved([("db", pool)]), "report db"), "Thread Summary")[1..],
        [
            "80.0% 4000.0 ms 400 20.0% 5.0% 75.0% 100 app app (main)",
            "20.0% 1000.0 ms 100 100.0% 0.0% 0.0% 7 app app"
        ]
    );
    assert_eq!(
        lines_under(&report, "State Summary")[1..],
        [
            "20.0% 800.0 ms 80 running on a CPU",
            "5.0% 200.0 ms 20 runnable waiting for a CPU",
            "75.0% 3000.0 ms 300 blocked waiting for anything else"
        ]
    );
    assert_has(
        &report,
        "Self Time Samples Total Running Runnable Blocked Module Function \
         75.0% 3000.0 ms 300 75.0% 0.0% 0.0% 100.0% app nap \
         25.0% 1000.0 ms 100 25.0% 80.0% 20.0% 0.0% app work Hot Call Paths",
    );
    assert_has(
        &text(&saved([("db", wall_clock())]), "report db --sort-by total"),
        "0.0% 0.0 ms 0 100.0% 20.0% 5.0% 75.0% app main",
    );
    assert_has(
        &report,
        "States blocked 75.0%, running 20.0%, runnable 5.0%",
    );
    assert_eq!(
        lines_under(&report, "Hot Call Paths")[1..3],
        [
            "75.0% 300 blocked main > nap > nanosleep > schedule_[k]",
            "20.0% 80 running main > work"
        ]
    );
    assert_has(&report, "Share Samples Line 100.0% 300 7");
}

#[test]
fn waits_are_shown_by_reason_length_and_waker() {
    let scratch = saved([("db", waits())]);
    assert_eq!(
        lines_under(&text(&scratch, "report db"), "Reason Summary")[1..],
        ["100.0% 800.0 ms 200 4.0 ms lock"]
    );
    let report = text(&scratch, "report db --top 2 --summary-cutoff 0");
    assert_has(
        &report,
        "Note 1 wait began before the run or ended after it; only the 200.0 ms within it count",
    );
    assert_eq!(
        lines_under(&report, "Reason Summary"),
        [
            "Share Time Waits Mean Clipped Reason",
            "75.0% 3000.0 ms 100 30.0 ms sleep",
            "20.0% 800.0 ms 200 4.0 ms lock",
            "5.0% 200.0 ms 1 200.0 ms 1 network"
        ]
    );
    let bar = |marks| "#".repeat(marks);
    let lengths = lines_under(&report, "Wait Lengths");
    assert_eq!(
        lengths[1],
        format!("2ms 5ms 20.0% 800.0 ms 200 {}", bar(40))
    );
    assert_eq!(
        lengths[3..5],
        [
            "10ms 20ms 0.0% 0.0 ms 0".to_owned(),
            format!("20ms 50ms 75.0% 3000.0 ms 100 {}", bar(20))
        ]
    );
    assert_eq!(
        lines_under(&report, "Waker Summary")[2],
        "20.0% 800.0 ms 200 lock 101 101 holder"
    );
    assert_eq!(
        lines_under(&report, "Longest Waits")[1..],
        [
            "200.0 ms clipped +0.300 s network 100 app listen",
            "30.0 ms +0.000 s sleep 100 app nap"
        ]
    );
    assert_has(&report, "20.0% 800.0 ms 200 20.0% lock app take");
    assert_has(
        &report,
        "Waiting for 75.0% a timer in nap (under main) (idle) 20.0% a lock in take",
    );
    let by_total = text(&scratch, "report db --sort-by total --summary-cutoff 0");
    assert_has(&by_total, "100.0% sleep 75.0%, lock 20.0% app main");
}

#[test]
fn the_waits_table_has_each_wait_and_conditions_see_its_columns() {
    let scratch = saved([("db", waits()), ("cpu", Recording::of(&[("main", 5)]))]);
    let waits = scratch.table_of("waits", args!["cpu", "db"]);
    assert_eq!(
        (waits.len(), waits.sum("duration_ns")),
        (301, 4_000_000_000)
    );
    let locks = scratch.table_of(
        "waits",
        args![
            "cpu",
            "db",
            "--where",
            "reason = 'lock' AND duration_ns > 1e6"
        ],
    );
    assert_eq!(
        (
            locks.len(),
            locks[0].int("waker_pid"),
            locks[0].int("waker_tid")
        ),
        (200, 101, 101)
    );
    assert!(waits[0].is_null("waker_pid"));
    assert_eq!(
        waits
            .filter(|row| row.get("clipped") == true)
            .only()
            .text("reason"),
        "network"
    );
}

#[test]
fn waits_are_compared_by_their_call_site() {
    let mut longer = waits();
    longer.wait(0, LOCK, ended(WaitReason::Lock), (300, 4));
    let diff = json(
        &saved([("base", waits()), ("new", longer)]),
        "diff base new --metric offcpu",
    );
    let first = &diff["functions"][0];
    assert!(
        first["function"] == "take"
            && first["self"]["change"] == 1.2e9
            && first["self"]["significant"] == true,
        "{first}"
    );
}

#[test]
fn faults_are_put_down_to_data_and_to_the_code_that_touched_it() {
    let scratch = saved([("db", traps())]);
    let report = text(&scratch, "report db");
    assert_eq!(
        lines_under(&report, "Data Summary")[1..],
        ["70.0% 70 70 global app table", "30.0% 30 30 heap [heap]"]
    );
    assert_eq!(
        lines_under(&report, "Data Access Summary")[1..],
        [
            "60.0% 60 60 global table clear",
            "30.0% 30 30 heap [heap] grow",
            "10.0% 10 10 global table grow"
        ]
    );
    let data = scratch.table_of("data", args!["db"]);
    assert_eq!(
        (
            data[0].text("data"),
            data[0].text("data_module"),
            data[0].int("self_weight")
        ),
        ("table", "app", 70)
    );
    assert_eq!(
        scratch
            .table_of("samples", args!["db"])
            .having("data_kind", "heap")
            .len(),
        30
    );
}

#[test]
fn misses_stand_beside_their_rate_down_to_the_instruction() {
    let mut recording = Recording::of(&[]);
    recording
        .switch_to("cache-misses", EventKind::Perf, 100)
        .rate_of = Some("cache-references".into());
    for (stack, samples) in [("main;chase", 80), ("main;scan", 16), ("main;rare", 4)] {
        recording.sample(0, stack, samples);
    }
    recording.switch_to("cache-references", EventKind::Perf, 1000);
    for (stack, samples) in [("main;chase", 19), ("main;scan", 80), ("main;rare", 1)] {
        recording.sample(0, stack, samples);
    }
    recording.place("scan", "/nowhere/app.c", 7);
    let report = text(&saved([("db", recording)]), "report db -r all");
    assert_has(
        &report,
        "cache-misses are 10.0% of the 100,000 cache-references",
    );
    assert_eq!(report.matches("Function Summary").count(), 1);
    assert_eq!(
        lines_under(&report, "Function Summary")[..4],
        [
            "Self Events Samples Rate Total Module Function",
            "80.0% 8,000 80 42.1% 80.0% app chase",
            "16.0% 1,600 16 2.0% 16.0% app scan",
            "4.0% 400 4 ? 4.0% app rare"
        ]
    );
    assert_has(&report, "Share Samples Rate Line 100.0% 16 2.0% 7");
    assert_has(&report, "Share Samples Rate Address 100.0% 80 42.1% 1000");
}

#[test]
fn each_phase_has_its_active_time_and_its_own_sections() {
    let mut recording = Recording::of(&[("work", 600)]);
    recording.switch_to("cache-misses", EventKind::Perf, 100);
    recording.switch_to("wall-clock", EventKind::WallClock, 1_000_000);
    recording.glimpse(0, NAP, ThreadState::Blocked, 400);
    for (event, (phase, ms)) in
        recording
            .run
            .events
            .iter_mut()
            .zip([("fprof", 600), ("dcache", 0), ("cstack", 400)])
    {
        (event.phase, event.active_ns) = (Some(phase.into()), ms * 1_000_000);
    }
    let report = text(&saved([("db", recording)]), "report db");
    assert_eq!(
        lines_under(&report, "Phases")[1..4],
        [
            "600.0 ms 60.0% 600 fprof cpu-clock",
            "0.0 us 0.0% 0 dcache cache-misses",
            "400.0 ms 40.0% 400 cstack wall-clock"
        ]
    );
    for words in [
        "ended before the turn of dcache",
        "app: 100.0% of cpu-clock in fprof",
        "app: 100.0% of wall-clock in cstack",
    ] {
        assert_has(&report, words);
    }
}
