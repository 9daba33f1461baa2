//! `caliper merge`.

use super::{saved, text, typed};
use crate::support::args;
use crate::synthetic::{Recording, without_commands};

fn run(function: &str, samples: u64, start: i64) -> Recording {
    let mut recording = Recording::of(&[(function, samples)]);
    recording.run.start -= start;
    recording
}

#[test]
fn a_merge_reports_as_its_sources_do_together() {
    let scratch = saved([("a", run("f", 30, 1)), ("b", run("g", 10, 2))]);
    typed(&scratch, "merge a b -d all").exits(0).says("2 runs");
    let summed = text(&scratch, "report a b");
    std::fs::remove_dir_all(scratch.join("a")).unwrap();
    assert_eq!(
        without_commands(&text(&scratch, "report all")),
        without_commands(&summed)
    );
    let samples = scratch.table_of("samples", args!["all"]);
    assert_eq!(
        Vec::from_iter(samples.counts("function")),
        [("f", 30), ("g", 10)]
    );
}

#[test]
fn a_collection_grows_in_place_and_takes_each_run_once() {
    let mut cut_short = run("g", 4, 2);
    cut_short.run.finished = false;
    let scratch = saved([
        ("all", run("f", 30, 1)),
        ("early", cut_short),
        ("b", run("g", 10, 2)),
    ]);
    typed(&scratch, "merge all early -d all")
        .exits(0)
        .says("has not finished");
    for _ in 0..2 {
        typed(&scratch, "merge all b -d all")
            .exits(0)
            .says("taken once");
        assert_eq!(scratch.table_of("samples", args!["all"]).len(), 40);
    }
    assert!(scratch.join("all.old/manifest.json").exists());
}

#[test]
fn a_failed_merge_leaves_the_output_as_it_was() {
    let scratch = saved([("all", run("f", 30, 1)), ("b", run("g", 10, 2))]);
    scratch.write("mine/notes", "keep");
    typed(&scratch, "merge b -d mine").exits(125);
    assert_eq!(scratch.read("mine/notes"), "keep");
    scratch.write("b/samples-0-000000.parquet", "damaged");
    typed(&scratch, "merge all b -d all")
        .exits(125)
        .says("samples-0-000000.parquet");
    typed(&scratch, "merge all absent -d all")
        .exits(125)
        .says("no database absent");
    assert_eq!(scratch.table_of("samples", args!["all"]).len(), 30);
}
