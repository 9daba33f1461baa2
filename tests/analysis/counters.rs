//! Exact counts in tables, reports and comparisons.

use serde_json::json;

use super::{assert_has, json, saved, text, typed};
use crate::support::{Scratch, args};
use crate::synthetic::{Recording, lines_under, save_repeats};

const MS: u64 = 1_000_000;

/// `app` and two runs of `cc1`.
fn build() -> Recording {
    let mut recording = Recording::counting(&[
        ("task-clock", 100 * MS),
        ("cycles", 1000),
        ("instructions", 500),
    ]);
    for _ in 0..2 {
        let cc1 = recording.spawn(0, "cc1");
        for (event, count) in [
            ("task-clock", 200 * MS),
            ("cycles", 1500),
            ("instructions", 2750),
        ] {
            recording.count(cc1, event, count);
        }
    }
    recording
}

fn run(ms: u64, faults: u64) -> Recording {
    Recording::counting(&[("task-clock", ms * MS), ("page-faults", faults)])
}

#[test]
fn the_tree_and_each_program_get_their_totals_and_ratios() {
    let scratch = saved([("db", build())]);
    let report = text(&scratch, "report db");
    assert_eq!(
        lines_under(&report, "Counter Summary"),
        [
            "Count Event",
            "500.0 ms task-clock 0.50 CPUs busy",
            "4,000 cycles",
            "6,000 instructions 1.50 per cycle (IPC)",
            "1000.0 ms (elapsed)"
        ]
    );
    assert_eq!(
        lines_under(&report, "Counters by Process"),
        [
            "task-clock cycles instructions IPC PID Process",
            "400.0 ms 3,000 5,500 1.83 2 PIDs cc1",
            "100.0 ms 1,000 500 0.50 100 app"
        ]
    );
    assert!(!report.contains("ample"), "{report}");
    assert_eq!(
        lines_under(
            &text(&scratch, "report db --group-by process"),
            "Counters by Process"
        )
        .len(),
        4
    );
    assert_has(&text(&scratch, "report db -p cc1"), "400.0 ms task-clock");
    text(&scratch, "report db -o out,per");
    assert_has(
        &scratch.read("out.cc1"),
        "5,500 instructions 1.83 per cycle",
    );
    typed(&scratch, "report db --since +100ms")
        .exits(0)
        .says("cannot divide it");
}

#[test]
fn a_run_that_only_counts_has_every_table_and_no_profile() {
    let scratch = saved([("db", build())]);
    let counters = scratch.table_of("counters", args!["db", "-p", "cc1"]);
    assert_eq!(
        (
            counters.len(),
            counters.having("event", "cycles").sum("count")
        ),
        (6, 3000)
    );
    assert_eq!(counters[0].get("running_share"), &json!(1.0));
    let runs = scratch.table_of("runs", args!["db"]);
    assert!(runs.only().is_null("event") && runs.only().int("exit_status") == 0);
    assert!(scratch.table_of("functions", args!["db"]).is_empty());
    typed(&scratch, "export db -o x.svg")
        .exits(2)
        .says("--table counters");
}

#[test]
fn a_count_that_is_scaled_or_absent_is_marked() {
    let mut recording = Recording::counting(&[
        ("branches", 1000),
        ("instructions:u", 4000),
        ("LLC-load-misses:u", 10),
    ]);
    recording.count(0, "branch-misses", 50).running_share = 0.25;
    recording.count(0, "cycles:u", 0).running_share = 0.0;
    let scratch = saved([("db", recording)]);
    assert_eq!(
        lines_under(&text(&scratch, "report db"), "Counter Summary")[1..6],
        [
            "1,000 branches",
            "4,000 instructions:u",
            "10 LLC-load-misses:u 2.50 per 1,000 instructions (MPKI)",
            "~50 branch-misses ~5.00% of branches; scaled from 25.0% of the time",
            "not counted cycles:u",
        ]
    );
    typed(&scratch, "diff db db --metric cycles:u --fail-above 1%")
        .exits(125)
        .says("never had a hardware counter");
}

#[test]
fn repeats_give_a_mean_and_its_spread() {
    let scratch = Scratch::new();
    save_repeats(
        &scratch.join("db"),
        [run(90, 1000), run(100, 1000), run(110, 1000)],
    );
    assert_eq!(
        lines_under(&text(&scratch, "report db"), "Counter Summary")[..3],
        [
            "Mean Spread Least Most Sum Event",
            "100.0 ms +-10.0% 90.0 ms 110.0 ms 300.0 ms task-clock 0.10 CPUs busy",
            "1,000 +-0.0% 1,000 1,000 3,000 page-faults",
        ]
    );
    assert_eq!(
        scratch.table_of("counters", args!["db"]).sum("repeat"),
        2 * (1 + 2 + 3)
    );
}

#[test]
fn the_gate_judges_counts_by_the_spread_of_their_repeats() {
    let scratch = saved([("one", run(100, 1000)), ("other", run(115, 1000))]);
    save_repeats(
        &scratch.join("base"),
        [run(99, 1000), run(100, 1001), run(101, 999)],
    );
    save_repeats(
        &scratch.join("steady"),
        [run(119, 1000), run(120, 1000), run(121, 1000)],
    );
    save_repeats(
        &scratch.join("erratic"),
        [run(80, 1500), run(120, 1500), run(160, 1500)],
    );
    typed(&scratch, "diff base steady --fail-above 10%")
        .exits(1)
        .says("CPU time per run grew by 20.0%");
    typed(&scratch, "diff base erratic --fail-above 10%")
        .exits(0)
        .says("within the noise");
    typed(
        &scratch,
        "diff base steady --metric faults --fail-above 10%",
    )
    .exits(0);
    typed(
        &scratch,
        "diff base erratic --metric faults --fail-above 10%",
    )
    .exits(1)
    .says("page-faults per run grew by 50.0%");
    let counters = &json(&scratch, "diff base erratic")["counters"];
    assert_eq!(
        [
            &counters[0]["total"]["significant"],
            &counters[1]["total"]["significant"]
        ],
        [false, true]
    );

    let single = typed(&scratch, "diff one other --fail-above 10%").exits(1);
    assert_has(&single.stdout, "measure with --repeat");
    assert!(json(&scratch, "diff one other")["total"]["noise"].is_null());
}

#[test]
fn counters_give_the_total_and_samples_say_where() {
    let both = |samples: u64, ms: u64| {
        let mut recording = Recording::of(&[("main;work", samples)]);
        recording.count(0, "task-clock", ms * MS);
        recording
    };
    let mut slower = build();
    slower.rows.counters[3].count += 300 * MS;
    let scratch = saved([
        ("base", both(98, 100)),
        ("new", both(153, 150)),
        ("build", build()),
        ("slower", slower),
    ]);
    typed(&scratch, "diff base new --fail-above 10%")
        .exits(1)
        .says("by 50.0%")
        .says("in work (+55.0 ms)");
    assert_eq!(
        json(&scratch, "diff base new --where 'cpu = 0'")["counted"],
        false
    );
    typed(&scratch, "diff build slower --fail-above 10%")
        .exits(1)
        .says("in cc1 (+300.0 ms)");
}
