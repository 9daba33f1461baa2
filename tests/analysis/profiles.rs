//! Flame graphs, pprof and the Firefox Profiler's format, each read back by another program.

use std::collections::BTreeMap;

use serde_json::Value;

use super::sections::{traps, waits, wall_clock};
use super::{assert_has, saved, text, typed};
use crate::support::{Scratch, args, run, tool, workload_source};
use crate::synthetic::Recording;

fn example() -> Recording {
    let mut recording = Recording::of(&[("main;work", 60), ("main;libc.so!read;vfs_read_[k]", 30)]);
    let child = recording.spawn(0, "child");
    recording.sample_thread(child, (7, "helper"), "main;work", 10);
    recording.place("work", "/src/app.c", 12);
    recording
}

/// Each box of an SVG file, as an XML parser finds it: depth, left edge, width, colour and title.
pub fn boxes(scratch: &Scratch, file: &str) -> Vec<String> {
    let found = tool(
        "python3",
        args![workload_source("read_flamegraph.py"), scratch.join(file)],
    );
    found.lines().map(Into::into).collect()
}

pub fn pprof(scratch: &Scratch, options: &str) -> String {
    let mut go = scratch.program("go");
    // A newer Go builds pprof when it is first used, and should do so only once.
    go.env("HOME", std::env::var_os("HOME").unwrap());
    run(go
        .args(["tool", "pprof"])
        .args(options.split(' '))
        .arg("x.pprof"))
    .exits(0)
    .stdout
}

#[test]
fn a_flame_graph_gives_each_path_its_width() {
    let scratch = saved([("db", example())]);
    text(&scratch, "export db --group-by none -o x.svg");
    assert_eq!(
        boxes(&scratch, "x.svg"),
        [
            "0 0 100 grey all (100 samples, 100.0 ms, 100.00%)",
            "1 0 100 warm main (100 samples, 100.0 ms, 100.00%)",
            "2 0 30 warm read (30 samples, 30.0 ms, 30.00%)",
            "3 0 30 cold vfs_read (30 samples, 30.0 ms, 30.00%)",
            "2 30 70 warm work (70 samples, 70.0 ms, 70.00%)",
        ]
    );
    text(&scratch, "export db -o x.svg");
    assert!(
        boxes(&scratch, "x.svg")
            .contains(&"1 90 10 grey child (10 samples, 10.0 ms, 10.00%)".to_owned())
    );
    text(&scratch, "export db -p nobody -o x.svg");
    assert!(boxes(&scratch, "x.svg").is_empty());
}

#[test]
fn markup_in_a_name_stays_text_in_a_flame_graph() {
    const NAME: &str = "</title><script>\"&]]>";
    let mut recording = Recording::of(&[(NAME, 5)]);
    recording.run.target.command = vec![format!("{NAME}\u{1}\u{ffff}")];
    let scratch = saved([("db", recording)]);
    text(&scratch, "export db -o x.svg");
    assert_eq!(
        boxes(&scratch, "x.svg")[1],
        format!("1 0 100 warm {NAME} (5 samples, 5.0 ms, 100.00%)")
    );
    assert_eq!(scratch.read("x.svg").matches("<script").count(), 1);
}

#[test]
fn a_differential_flame_graph_colours_only_real_change() {
    let base = Recording::of(&[("gone", 200), ("grew", 100), ("same", 198)]);
    let new = Recording::of(&[("grew", 300), ("same", 202)]);
    let scratch = saved([("base", base), ("new", new)]);
    text(&scratch, "diff base new -o x.svg");
    let boxes = boxes(&scratch, "x.svg");
    let starts = [
        "0 0 100 grey all",
        "1 0 20 cold gone",
        "1 20 40 warm grew (100.0 ms to 300.0 ms, +200.0%",
        "1 60 40 grey same",
    ];
    assert!(
        boxes.len() == 4
            && boxes
                .iter()
                .zip(starts)
                .all(|(text, start)| text.starts_with(start)),
        "{boxes:#?}"
    );
}

#[test]
fn go_tool_pprof_shows_our_totals() {
    let scratch = saved([("db", example())]);
    text(&scratch, "export db -o x.pprof");
    let top = pprof(&scratch, "-top -lines");
    for words in [
        "Type: cpu",
        "100% of 100ms total",
        "70ms 70.00% work /src/app.c:12",
        "30ms 30.00% vfs_read",
        "100ms 100% main",
    ] {
        assert_has(&top, words);
    }
    assert_has(
        &pprof(
            &scratch,
            "-top -sample_index=samples -tagfocus=thread=helper",
        ),
        "accounting for 10, 10.00% of 100 total",
    );
}

#[test]
fn states_reasons_and_data_reach_the_profile_exports() {
    for (recording, last_box, tag, total) in [
        (
            wall_clock(),
            "[blocked] (300 samples, 3.000 s, 75.00%)",
            "state=blocked",
            "3s, 75.00% of 4s total",
        ),
        (
            waits(),
            "[sleep] (100 waits, 3.000 s, 75.00%)",
            "reason=lock",
            "20.00% of 4",
        ),
        (
            traps(),
            "[heap] (30 samples, 30 events, 30.00%)",
            "data=table",
            "70, 70.00% of 100 total",
        ),
    ] {
        let scratch = saved([("db", recording)]);
        text(&scratch, "export db -o x.svg");
        assert_has(&boxes(&scratch, "x.svg").join("\n"), last_box);
        text(&scratch, "export db -o x.pprof");
        assert_has(&pprof(&scratch, &format!("-top -tagfocus={tag}")), total);
    }
    let folded = typed(&saved([("db", waits())]), "export db --format folded -o -").exits(0);
    assert_eq!(
        folded
            .prints("main;nap;nanosleep;schedule_[k] 3000000000\n")
            .stderr,
        ""
    );
}

/// The weight of each stack in one thread of a Firefox profile.
fn stacks(thread: &Value) -> Vec<(String, u64)> {
    let at = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack: u64| {
        let function = at(
            "frameTable",
            "func",
            at("stackTable", "frame", stack).unwrap(),
        )
        .unwrap();
        thread["stringArray"][at("funcTable", "name", function).unwrap() as usize]
            .as_str()
            .unwrap()
    };
    let mut stacks = BTreeMap::new();
    for sample in 0..thread["samples"]["length"].as_u64().unwrap() {
        let lineage = std::iter::successors(at("samples", "stack", sample), |&stack| {
            at("stackTable", "prefix", stack)
        });
        let mut names: Vec<_> = lineage.map(name).collect();
        names.reverse();
        *stacks.entry(names.join(";")).or_default() += at("samples", "weight", sample).unwrap();
    }
    stacks.into_iter().collect()
}

#[test]
fn the_firefox_export_puts_each_sample_on_its_threads_timeline() {
    let scratch = saved([("db", example()), ("waits", waits())]);
    text(&scratch, "export db -o x.json.gz");
    let profile: Value =
        serde_json::from_str(&tool("zcat", args![scratch.join("x.json.gz")])).unwrap();
    let [app, helper] = &profile["threads"].as_array().unwrap()[..] else {
        panic!("{profile}")
    };
    assert_eq!(
        stacks(app),
        [("main;read;vfs_read".into(), 30), ("main;work".into(), 60)]
    );
    assert_eq!(stacks(helper), [("main;work".into(), 10)]);
    assert_eq!(
        ["processName", "pid", "name", "tid"].map(|key| helper[key].as_str().unwrap()),
        ["child", "101", "helper", "7"]
    );
    assert_eq!(
        helper["samples"]["timeDeltas"].as_array().unwrap()[..2],
        [90.0, 1.0]
    );
    assert_eq!(profile["meta"]["startTime"], 1_772_366_400_000.0);

    text(&scratch, "export waits -o x.firefox.json");
    let profile: Value = serde_json::from_str(&scratch.read("x.firefox.json")).unwrap();
    let thread = &profile["threads"][0];
    assert_eq!(
        stacks(thread)[1],
        ("main;nap;nanosleep;schedule;[sleep]".into(), 3000)
    );
    assert!(thread["markers"]["length"] == 301 && thread["markers"]["endTime"][0] == 30.0);
}
