//! `caliper diff`.

use caliper_model::{EventKind, Note, Tally, ThreadState};
use serde_json::{Value, json};

use super::{assert_has, json, saved, text, typed};
use crate::support::{Build, Scratch, args};
use crate::synthetic::{Recording, lines_under, save_repeats};

fn app(parse: u64, emit: u64) -> Recording {
    Recording::of(&[
        ("main;parse;work", parse),
        ("main;emit;work", emit),
        ("main;idle", 100),
    ])
}

/// Each row's name, change in milliseconds, and whether that is beyond its noise.
fn changes<'a>(rows: &'a Value, key: &str) -> Vec<(&'a str, f64, bool)> {
    let row = |row: &'a Value| {
        let own = &row["self"];
        (
            row[key].as_str().unwrap(),
            own["change"].as_f64().unwrap() / 1e6,
            own["significant"] == true,
        )
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_function_and_the_path_that_grew_stand_out_from_the_noise() {
    let scratch = saved([("base", app(600, 300)), ("new", app(850, 310))]);
    let diff = json(&scratch, "diff base new");
    assert_eq!(
        [&diff["metric"], &diff["per"], &diff["gate"]],
        [&json!("cpu_ns"), &json!("run"), &Value::Null]
    );
    assert_eq!(diff["total"]["change_percent"], 26.0);
    assert_eq!(
        changes(&diff["functions"], "function")[..2],
        [("work", 260.0, true), ("idle", 0.0, false)]
    );
    assert_eq!(
        changes(&diff["paths"], "stack")[..2],
        [
            ("main;parse;work", 250.0, true),
            ("main;emit;work", 10.0, false)
        ]
    );

    let report = text(&scratch, "diff base new");
    assert_has(
        &report,
        "CPU time: 1000.0 ms to 1260.0 ms, +26.0%, beyond the noise",
    );
    let work = &lines_under(&report, "Changes by Function")[1];
    assert!(
        work.starts_with("* +260.0 ms +28.9%")
            && work.ends_with("900.0 ms 1160.0 ms +260.0 ms app work"),
        "{work}"
    );
    assert_eq!(
        lines_under(&report, "Changes by Call Path")[1..],
        ["main > parse > work"]
    );

    let narrowed = json(&scratch, r#"diff base new --where "stack LIKE '%emit%'""#);
    assert_eq!(
        (
            &narrowed["total"]["change"],
            &narrowed["total"]["significant"]
        ),
        (&json!(1e7), &json!(false))
    );
}

#[test]
fn the_gate_trips_only_past_both_the_limit_and_the_noise() {
    let tiny = |samples| Recording::of(&[("main", samples)]);
    let scratch = saved([
        ("base", app(600, 300)),
        ("slow", app(850, 300)),
        ("five", tiny(5)),
        ("seven", tiny(7)),
    ]);
    typed(&scratch, "diff base slow --fail-above 10%")
        .exits(1)
        .says("grew by 25.0%")
        .says("in work (+250.0 ms)");
    for (line, verdict) in [
        ("base slow --fail-above 30%", "within_limit"),
        ("slow base --fail-above 0", "within_limit"),
        ("five seven --fail-above 10%", "within_noise"),
    ] {
        assert_eq!(
            json(&scratch, &format!("diff {line}"))["gate"]["verdict"],
            verdict
        );
    }
    for limit in ["0.1", "-5%", "nan%", "much"] {
        typed(&scratch, &format!("diff base slow --fail-above {limit}"))
            .exits(2)
            .says("percentage");
    }
}

#[test]
fn the_gate_refuses_runs_that_it_cannot_judge() {
    let spoilt = |spoil: fn(&mut Recording)| {
        let mut recording = app(600, 300);
        spoil(&mut recording);
        recording
    };
    for (new, why) in [
        (
            spoilt(|recording| recording.run.target.exit_status = Some(3)),
            "exit status 3",
        ),
        (
            spoilt(|recording| {
                recording
                    .run
                    .notes
                    .push(Note::warning("repeat_stopped", "run 2 failed"))
            }),
            "run 2 failed",
        ),
        (
            spoilt(|recording| recording.run.finished = false),
            "has not finished",
        ),
        (
            spoilt(|recording| recording.run.target.exit_status = None),
            "a stretch of time",
        ),
        (
            spoilt(|recording| recording.run.target.system_wide = true),
            "the whole host",
        ),
        (
            spoilt(|recording| recording.run.events[0].name = "task-clock".into()),
            "may not agree",
        ),
        (
            spoilt(|recording| recording.run.events[0].lost = recording.run.events[0].kept),
            "50.0% of the samples",
        ),
        (Recording::of(&[]), "has no samples"),
    ] {
        let scratch = saved([("base", app(600, 300)), ("new", new)]);
        typed(&scratch, "diff base new --fail-above 10%")
            .exits(125)
            .says(why);
        typed(&scratch, "diff base new").exits(0).says(why);
    }
    let scratch = saved([
        ("base", app(6, 3)),
        ("counts", Recording::counting(&[("task-clock", 5)])),
    ]);
    typed(&scratch, "diff base base --metric page-faults")
        .exits(125)
        .says("the base sampled cpu-clock");
    typed(&scratch, "diff base counts")
        .exits(125)
        .says("the new side counted task-clock");
}

#[test]
fn periods_losses_phases_and_lengths_are_evened_out() {
    let mut coarse = Recording::of(&[]);
    coarse.switch_to("cpu-clock", EventKind::Perf, 10_000_000);
    coarse.sample(0, "main", 100);
    let mut lossy = Recording::of(&[("main", 900)]);
    lossy.run.events[0].lost = Tally {
        samples: 100,
        weight: 100_000_000,
    };
    let mut phased = Recording::of(&[("main", 250)]);
    phased.run.end += 750_000;
    (phased.run.events[0].phase, phased.run.events[0].active_ns) =
        (Some("fprof".into()), 250_000_000);
    let mut wall = Recording::of(&[]);
    wall.switch_to("wall-clock", EventKind::WallClock, 10_000_000);
    wall.glimpse(0, "main", ThreadState::Running, 100);
    wall.glimpse(0, "nap", ThreadState::Blocked, 300);
    for new in [coarse, lossy, phased, wall] {
        let scratch = saved([("base", Recording::of(&[("main", 1000)])), ("new", new)]);
        assert_eq!(
            changes(&json(&scratch, "diff base new")["functions"], "function"),
            [("main", 0.0, false)]
        );
    }

    let scratch = saved([("db", Recording::of(&[("early", 200), ("late", 800)]))]);
    let diff = json(
        &scratch,
        "diff db db --base-until +200ms --since +200ms --sort-by name",
    );
    assert_eq!(
        (&diff["per"], &diff["total"]["change"]),
        (&json!("second"), &json!(0.0))
    );
    assert_eq!(
        changes(&diff["functions"], "function"),
        [("early", -1000.0, true), ("late", 1000.0, true)]
    );
}

#[test]
fn runs_that_differ_among_themselves_widen_the_noise() {
    let scratch = Scratch::new();
    for (name, runs) in [
        ("base", [500, 500, 500]),
        ("steady", [600, 601, 599]),
        ("erratic", [350, 600, 850]),
    ] {
        save_repeats(
            &scratch.join(name),
            runs.map(|samples| Recording::of(&[("main", samples)])),
        );
    }
    typed(&scratch, "diff base steady --fail-above 10%")
        .exits(1)
        .says("per run grew by 20.0%");
    typed(&scratch, "diff base erratic --fail-above 10%")
        .exits(0)
        .says("within the noise");
}

#[test]
fn the_gate_passes_only_what_it_could_have_seen() {
    let scratch = Scratch::new();
    for (name, runs) in [
        ("one", &[500][..]),
        ("two", &[490]),
        ("base", &[500, 502, 498]),
        ("steady", &[510, 511, 509]),
        ("erratic", &[440, 510, 580]),
        ("wild", &[500, 650, 800]),
    ] {
        let runs = runs
            .iter()
            .map(|&samples| Recording::of(&[("main", samples)]));
        save_repeats(&scratch.join(name), runs);
    }
    for (sides, status, outcome, verdict, words) in [
        (
            "base steady",
            0,
            "passed",
            "within_limit",
            "which is within the limit of 10%",
        ),
        (
            "base erratic",
            3,
            "undecided",
            "within_limit",
            "the noise could hide a growth past the limit of 10%; about 38 runs",
        ),
        (
            "base wild",
            3,
            "undecided",
            "within_noise",
            "grew by 30.0% (-49.7% to +109.7%)",
        ),
        (
            "one two",
            3,
            "undecided",
            "within_limit",
            "one run on each side cannot show",
        ),
    ] {
        let line = format!("diff {sides} --fail-above 10%");
        let report = typed(&scratch, &format!("{line} --strict"))
            .exits(status)
            .stdout;
        assert_has(report.lines().nth(2).unwrap(), &format!("Gate {outcome}:"));
        assert_has(&report, words);
        // Without --strict, each exits with 0.
        let gate = &json(&scratch, &line)["gate"];
        assert_eq!([&gate["outcome"], &gate["verdict"]], [outcome, verdict]);
        assert_eq!(gate["runs_needed"].is_u64(), status == 3);
    }
    typed(&scratch, "diff base steady --fail-above 0.5% --strict").exits(1);
    typed(&scratch, "diff base steady --strict")
        .exits(2)
        .says("--fail-above");
}

#[test]
fn clones_unnamed_code_and_renamed_modules_are_matched() {
    let base = Recording::of(&[("v1!main;v1!parse", 100), ("v1!main;lib!lib+0x10", 50)]);
    let new = Recording::of(&[
        ("v2!main;v2!parse.isra.0", 60),
        ("v2!main;v2!parse.isra.0;v2!parse.cold", 40),
        ("v2!main;lib!lib+0x80", 50),
    ]);
    let diff = json(&saved([("base", base), ("new", new)]), "diff base new");
    assert_eq!(
        changes(&diff["paths"], "stack"),
        [("main;parse", 0.0, false), ("main;[unnamed]", 0.0, false)]
    );
    assert_has(
        &diff["notes"].to_string(),
        "v1 of the base is compared with v2",
    );
}

#[test]
fn a_rebuilt_program_that_is_slower_fails_the_gate_and_its_function_is_named() {
    let scratch = Scratch::new();
    let build = || Build::c("two_steps.c");
    scratch.ok(args!["-d", "base", build().path(), 400, 400]);
    let rebuilt = build()
        .flags(args!["-O1", "-no-pie"])
        .named("two_steps_v2")
        .path();
    scratch.ok(args!["-d", "same", rebuilt, 400, 400]);
    scratch.ok(args!["-d", "slow", rebuilt, 400, 600]);
    typed(&scratch, "diff base same --fail-above 10%").exits(0);
    typed(&scratch, "diff base slow --fail-above 10%")
        .exits(1)
        .says("most of all in second");
}
