//! Which functions `caliper diff` says explain a change.

use serde_json::Value;

use super::{assert_has, json, text, typed};
use crate::support::Scratch;
use crate::synthetic::{Recording, lines_under, save_repeats};

type Stacks<'a> = &'a [(&'a str, u64)];

const STEADY: Stacks = &[
    ("main;run;load;read", 900),
    ("main;run;load;copy", 400),
    ("main;run;save;write", 700),
    ("main;run;save;hash", 400),
    ("main;run;draw;copy", 100),
    ("main;run;draw;hash", 100),
    ("main;run;draw;write", 100),
];

/// `base` and `new`, each with one run of `STEADY` for each of its speeds. Each run of `new` has `more` too.
fn sides(speeds: [&[f64]; 2], more: Stacks) -> Scratch {
    let scratch = Scratch::new();
    for (name, speeds, more) in [("base", speeds[0], &[][..]), ("new", speeds[1], more)] {
        let run = |speed: &f64| {
            let scaled = |&(stack, samples): &(_, u64)| (stack, (samples as f64 * speed) as u64);
            Recording::of(&Vec::from_iter(STEADY.iter().chain(more).map(scaled)))
        };
        save_repeats(&scratch.join(name), speeds.iter().map(run));
    }
    scratch
}

fn causes(diff: &Value) -> Vec<(&str, bool)> {
    let rows = diff["causes"].as_array().unwrap().iter();
    Vec::from_iter(rows.map(|row| {
        (
            row["function"].as_str().unwrap(),
            row["with_callees"] == true,
        )
    }))
}

#[test]
fn a_new_function_comes_first_however_the_machine_varies() {
    let own: Stacks = &[("main;run;check", 194)];
    let in_callees: Stacks = &[
        ("main;run;check;scan;copy", 94),
        ("main;run;check;scan;hash", 100),
    ];
    for more in [own, in_callees] {
        let scratch = sides([&[0.8, 1.2], &[1.1, 1.7]], more);
        let diff = json(&scratch, "diff base new");
        let first = &diff["functions"][0];
        assert!(
            first["function"] == "check" && first["total"]["significant"] == true,
            "{first}"
        );
        assert_eq!(
            (causes(&diff).len(), &diff["total"]["significant"]),
            (1, &Value::Bool(false))
        );
        let report = text(&scratch, "diff base new");
        assert_has(&report, "in check, which is new");
        let row = &lines_under(&report, "Changes by Function")[1];
        assert!(row.starts_with('*') && row.ends_with("check"), "{report}");
    }
}

#[test]
fn a_caller_that_calls_more_is_named_and_its_ancestors_are_not() {
    let more = [
        ("main;run;draw;copy", 150),
        ("main;run;draw;hash", 150),
        ("main;run;draw;write", 150),
    ];
    let scratch = sides([&[1.0], &[1.0]], &more);
    assert_eq!(causes(&json(&scratch, "diff base new")), [("draw", true)]);
    let gated = typed(&scratch, "diff base new --fail-above 10%").exits(1);
    let gated = gated.says("most of all in draw (+450.0 ms) and what it calls");
    assert!(lines_under(&gated.stdout, "Changes by Function")[1].ends_with("* +450.0 ms app draw"));
}

#[test]
fn a_function_that_is_slower_for_all_its_callers_is_named_and_they_are_not() {
    let more = [
        ("main;run;load;copy", 400),
        ("main;run;draw;copy", 100),
        ("main;run;save;write", 350),
        ("main;run;draw;write", 50),
    ];
    let diff = json(&sides([&[1.0], &[1.0]], &more), "diff base new");
    assert_eq!(causes(&diff), [("copy", false), ("write", false)]);
}

#[test]
fn a_slower_machine_is_told_from_a_slower_function() {
    let slower = sides([&[1.0], &[1.5]], &[]);
    let diff = json(&slower, "diff base new");
    assert_eq!(
        (causes(&diff), &diff["common_factor"]),
        (vec![], &Value::from(1.5))
    );
    assert_has(
        &text(&slower, "diff base new"),
        "the functions changed alike, by about +50%",
    );

    // `read` gains 450 ms from the machine, which is more than all that `draw` gains.
    let more = [("main;run;draw;copy", 150)];
    let both = sides([&[1.0], &[1.5]], &more);
    assert_eq!(causes(&json(&both, "diff base new")), [("draw", true)]);
}

#[test]
fn a_new_caller_of_all_the_hot_functions_is_not_taken_for_a_slower_machine() {
    let more = [
        ("main;check;read", 450),
        ("main;check;copy", 250),
        ("main;check;write", 400),
        ("main;check;hash", 250),
    ];
    let diff = json(&sides([&[1.0], &[1.0]], &more), "diff base new");
    assert_eq!(
        (causes(&diff), &diff["common_factor"]),
        (vec![("check", true)], &Value::Null)
    );
}

#[test]
fn a_new_thread_is_named_for_its_work_and_not_for_its_start() {
    let more = [
        ("clone3;start_thread;flush;write", 200),
        ("clone3;start_thread;flush;hash", 200),
    ];
    let scratch = sides([&[1.0], &[1.0]], &more);
    assert_eq!(causes(&json(&scratch, "diff base new")), [("flush", true)]);
    let report = text(&scratch, "diff base new");
    assert!(
        lines_under(&report, "Changes by Call Path")[1].starts_with("flush > "),
        "{report}"
    );
}

#[test]
fn a_share_that_grew_shows_through_runs_of_unequal_speed() {
    let scratch = sides(
        [&[0.7, 1.0, 1.3], &[1.3, 0.7, 1.0]],
        &[("main;run;load;read", 400)],
    );
    let diff = json(&scratch, "diff base new");
    let functions = diff["functions"].as_array().unwrap().iter();
    let real = Vec::from_iter(functions.filter(|row| row["self"]["significant"] == true));
    assert!(real.len() == 1 && real[0]["function"] == "read", "{real:?}");
    assert_eq!(
        [
            &real[0]["share"]["significant"],
            &diff["total"]["significant"]
        ],
        [true, false]
    );
}
