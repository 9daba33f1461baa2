//! The figures and names of the rows.

use caliper_base::threads::lock;
use caliper_model::{EventKind, RunEvent, Tally, ThreadState};
use caliper_profile::runtimes::frames::Frames;

use super::stage::Stage;
use crate::live::history::sums::{Cells, Context, MOST_CELLS, Sums};

const APP: &str = "/a 7 app";

/// The rows of the functions pane.
fn functions(stage: &mut Stage) -> Vec<String> {
    let panes = stage.panes().into_iter();
    (panes.skip_while(|line| !line.contains("Functions")).skip(1)).collect()
}

#[test]
fn recursion_counts_once_and_an_inlined_call_is_a_function() {
    let mut stage = Stage::new();
    stage.sample(3, APP, "main walk walk walk+step");
    stage.sample(1, APP, "main walk");
    stage.pass(1);
    assert_eq!(
        functions(&mut stage),
        ["75.0% 75.0% step", "25.0% 100.0% walk", "100.0% main"]
    );
}

#[test]
fn a_namesake_that_comes_later_labels_both_and_a_compilers_copy_joins_its_function() {
    let mut stage = Stage::new();
    stage.sample(2, APP, "init#/src/a.c");
    stage.pass(1);
    assert_eq!(functions(&mut stage), ["100.0% 100.0% init"]);
    stage.sample(1, APP, "init#/src/b.c");
    stage.sample(1, APP, "init#/src/a.c init#?/src/a.c");
    stage.pass(1);
    assert_eq!(
        functions(&mut stage),
        ["75.0% 75.0% init (a.c)", "25.0% 25.0% init (b.c)"]
    );
}

#[test]
fn a_frame_that_gets_a_better_name_renames_its_earlier_samples() {
    let mut stage = Stage::new();
    stage.sample(1, APP, "unnamed");
    let mut frame = stage.rows.frames[0].clone();
    stage.pass(1);
    frame.symbols[0].function = "parse".into();
    stage.rows.frames.push(frame);
    stage.pass(1);
    assert_eq!(functions(&mut stage), ["100.0% 100.0% parse"]);
}

#[test]
fn an_interpreter_is_folded_as_frames_asks() {
    for (frames, expected) in [
        (Frames::Folded, &["100.0% 100.0% six"][..]),
        (Frames::Native, &["100.0% 100.0% long_add", "100.0% eval"]),
        (
            Frames::All,
            &["100.0% 100.0% long_add", "100.0% eval", "100.0% six"],
        ),
    ] {
        let mut stage = Stage::showing(frames);
        stage.sample(1, APP, "python3!eval [python]!six python3!long_add");
        stage.pass(1);
        assert_eq!(functions(&mut stage), expected);
    }
}

#[test]
fn a_wait_is_the_self_of_the_programs_own_function_and_e_switches_events() {
    let mut stage = Stage::new();
    stage.run.events.push(RunEvent {
        name: "off-cpu".into(),
        kind: EventKind::Waits,
        ..RunEvent::default()
    });
    stage.sample(1, APP, "compute");
    (stage.event, stage.state) = (1, ThreadState::Blocked);
    stage.sample(3, APP, "fetch libc.so.6!read [kernel]!schedule");
    stage.pass(1);
    assert_eq!(functions(&mut stage), ["100.0% 100.0% compute"]);
    stage.press("e");
    assert_eq!(
        functions(&mut stage),
        ["100.0% 100.0% fetch", "100.0% read", "100.0% schedule"]
    );
    stage.shows("100.0% 100.0% 30.0 ms 3 ▇ fetch");
}

#[test]
fn the_window_forgets_after_ten_seconds_and_the_whole_does_not() {
    let mut stage = Stage::new();
    stage.sample(300, APP, "early");
    stage.pass(9);
    stage.sample(100, APP, "late");
    stage.pass(1);
    stage.shows("75.0% 75.0% 0.30 300 ▇ early");
    stage.shows("25.0% 25.0% 0.10 100 ▂ late");
    stage.pass(1);
    assert_eq!(functions(&mut stage), ["100.0% 100.0% late"]);
    stage.pass(9);
    stage.shows("There are no samples in this window");
    stage.press("w").shows("75.0% 75.0% 0.15 300 early");
}

#[test]
fn a_pause_holds_the_figures_through_a_drill_and_loses_no_sample() {
    let mut stage = Stage::new();
    stage.sample(1, APP, "before");
    stage.pass(1);
    stage.press("p").shows("PAUSED");
    stage.sample(3, APP, "during");
    stage.pass(1);
    assert_eq!(functions(stage.press("\r\r")), ["100.0% 100.0% before"]);
    assert_eq!(
        functions(stage.press("p")),
        ["75.0% 75.0% during", "25.0% 25.0% before"]
    );
}

#[test]
fn trimming_drops_only_the_names_that_no_sum_needs() {
    let mut stage = Stage::new();
    stage.sample(0, APP, "main stale");
    stage.sample(3, APP, "main hot");
    let stale = stage.rows.stacks[0].id;
    stage.pass(1);
    let key = lock(stage.history).stacks.path(Some(stale), true).positions[0].function;
    lock(stage.history).trim(1);
    assert!(lock(stage.history).stacks.functions.get(key).is_none());
    stage.sample(1, APP, "main stale");
    stage.pass(1);
    assert_eq!(
        functions(&mut stage),
        [
            "75.0% 75.0% hot",
            "25.0% 25.0% [no detail kept]",
            "75.0% main"
        ]
    );
}

#[test]
fn endless_new_contexts_keep_the_sums_bounded_the_total_exact_and_the_heavy_in_detail() {
    let context = |id| Context {
        event: 0,
        cgroup: Some(1),
        process: Some(id),
        stack: Some(id),
        is_running: true,
    };
    let tally = |samples| Tally {
        samples,
        weight: samples,
    };
    let mut sums = Sums::default();
    sums.push(Cells::from_iter([(context(0), tally(50))]), 1);
    for second in 1..=15 {
        let ids = second * 10_000..(second + 1) * 10_000;
        sums.push(
            ids.map(|id| (context(id), tally(1))).collect(),
            i64::from(second) * 1_000_000,
        );
        assert!(sums.whole.len() <= MOST_CELLS && sums.recent.len() <= 10);
    }
    assert_eq!(sums.whole.values().copied().sum::<Tally>(), tally(150_050));
    assert_eq!(sums.whole[&context(0)], tally(50));
}
