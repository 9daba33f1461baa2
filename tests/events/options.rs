//! Which options suit which measurement, and what they make a run collect.

use super::{runs, words};
use crate::support::{Scratch, args, has_pmu, run, spinner};

/// `EVENT PERIOD` for each sampled event of the latest run.
fn sampled(scratch: &Scratch) -> Vec<String> {
    let events = runs(scratch).remove(0).events;
    events
        .iter()
        .map(|event| format!("{} {}", event.name, event.period))
        .collect()
}

#[test]
fn an_option_that_makes_no_sense_is_refused_before_anything_runs() {
    let scratch = Scratch::new();
    let seventeen: Vec<String> = (0..17)
        .map(|n| format!("software/config=2,name=e{n}/"))
        .collect();
    let seventeen = format!("-m {}", seventeen.join(","));
    for (line, text) in [
        ("ecount -s 1ms", "-m chooses the events"),
        ("ecount --unwind fp", "it takes no stacks"),
        ("ecount --since +1s", "only totals"),
        ("offcpu -s 1ms", "--min-wait"),
        ("offcpu --min-wait 5", "with its unit"),
        ("cstack --min-wait 1ms", "an option of `caliper offcpu`"),
        ("cstack -s 1000", "takes no count"),
        ("cstack -s 1ms,,cycles", "takes no event"),
        ("cstack -s 100us", "from 1ms to 60s"),
        ("traps -s 1ms", "cannot be sampled by time"),
        ("traps -s ,,cs", "records the data touched"),
        ("dcache -s 1ms", "cannot be sampled by time"),
        (
            "fprof --switch-interval 2",
            "an option of `caliper overview`",
        ),
        ("fprof --fprof-sampling-spec 1ms", "takes -s"),
        ("overview -s 1ms", "--fprof-sampling-spec"),
        ("overview --switch-interval 0", "from 100ms"),
        (
            "overview --dcache-sampling-spec ,,cache-mises",
            "did you mean `cache-misses`",
        ),
        ("overview --cstack-sampling-spec 5", "the cstack phase"),
        (
            "overview -w --cstack-sampling-spec 1s",
            "no cstack phase with -w",
        ),
        (
            "overview --fprof-sampling-spec ,,cs --dcache-sampling-spec ,,cs",
            "would both sample",
        ),
        ("-s ,,wall-clock", "`caliper cstack`"),
        ("-m task-clock:u", "user and kernel time as one"),
        ("-m faults,,cs", "an event is missing"),
        ("-m software/config=2", "two slashes"),
        ("-m tracepoint/config=1/", "is for tracing"),
        (
            "-m software/config=2,name=a/,software/config=3,name=a/",
            "two events are called a",
        ),
        (&seventeen, "at most 16"),
    ] {
        scratch
            .caliper(words(&format!("{line} touch ran")))
            .exits(2)
            .says(text);
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn commas_between_slashes_survive_in_a_sampling_spec() {
    let scratch = Scratch::new();
    scratch.ok(words("-s 3,0,software/config=2,config1=0/u true"));
    let name = "software/config=2,config1=0/:u";
    assert_eq!(sampled(&scratch), [format!("{name} 3")]);
    assert_eq!(scratch.table("samples").distinct("event"), [name]);
}

#[test]
fn metrics_add_to_those_of_the_measurement() {
    let scratch = Scratch::new();
    scratch.ok(words(
        "ecount -m FAULTS,software/config=5,name=minor/,cs:k -m major-faults true",
    ));
    let run = runs(&scratch).remove(0);
    let counted: Vec<&str> = run.counters.iter().map(|counter| &*counter.name).collect();
    let expected = "task-clock page-faults context-switches cpu-migrations minor context-switches:k major-faults";
    assert_eq!(counted[..7].join(" "), expected);
    assert_eq!(counted.contains(&"cycles"), has_pmu());
    assert!(run.events.is_empty());
}

#[test]
fn overview_takes_a_spec_for_each_phase_and_says_what_it_left_out() {
    let scratch = Scratch::new();
    let line = "overview -o rpt --switch-interval 3 --fprof-sampling-spec 1000000 \
        --dcache-sampling-spec 20000,5%,DATA_EAR_EVENTS --cstack-sampling-spec 250ms";
    let output = scratch.ok([words(line), args![spinner("spin"), 50]].concat());
    let sampled = sampled(&scratch);
    assert_eq!(sampled.last().unwrap(), "wall-clock 250000000");
    let has_dcache = sampled.contains(&"cache-misses 20000".to_owned());
    assert!(has_pmu() || !has_dcache);
    for text in [&output.stderr, &scratch.read("rpt")] {
        assert_eq!(
            text.contains("the dcache phase was left out"),
            !has_dcache,
            "{text}"
        );
    }
    output.says("before the cstack phase had a turn");
}

#[test]
fn overview_of_a_whole_host_has_no_wall_clock() {
    let scratch = Scratch::new();
    run(&mut scratch.command_in_pid_namespace(words("overview -w -e 0.3 -o rpt"))).exits(0);
    let sampled = sampled(&scratch);
    assert_eq!(sampled[0], "cpu-clock 10101010");
    assert!(sampled.iter().all(|event| !event.starts_with("wall-clock")));
}

#[test]
fn defaults_for_all_measurements_pass_over_those_that_they_do_not_suit() {
    let scratch = Scratch::new();
    scratch.write(
        ".caliperinit",
        "sampling-spec = \"7ms\"\nmin-wait = \"3ms\"\nunwind = \"fp\"\n",
    );
    scratch
        .ok(args!["traps", "true"])
        .says("passes over your default sampling spec, 7ms");
    assert_eq!(sampled(&scratch), ["page-faults 1"]);
    for (measurement, expected) in [
        ("fprof", &["cpu-clock 7000000"][..]),
        ("cstack", &["wall-clock 7000000"]),
        ("offcpu", &["offcpu 3000000"]),
        ("ecount", &[]),
    ] {
        scratch.ok(args![measurement, "true"]);
        assert_eq!(sampled(&scratch), expected);
    }
}

#[test]
fn a_users_file_has_the_keys_of_the_built_in_ones() {
    let scratch = Scratch::new();
    let text = "kind = \"phases\"\nphases = [\"traps\", \"cstack\"]\ncstack-sampling-spec = \"20ms\"\n\
        metrics = \"cs\"\nrepeat = 2\n";
    scratch.write("mine.toml", text);
    scratch.ok(args!["mine.toml", "true"]);
    assert_eq!(sampled(&scratch), ["page-faults 1", "wall-clock 20000000"]);
    let runs = runs(&scratch);
    assert_eq!(
        (runs.len(), &*runs[0].counters[0].name),
        (2, "context-switches")
    );

    for (text, error) in [
        (
            "\nmin-wait = \"1ms\"",
            "does not apply to a measurement of kind `event`",
        ),
        (
            "extends = \"offcpu\"\nmin-wait = \"soon\"",
            "`soon` is not a time",
        ),
        (
            "kind = \"phases\"\nphases = [\"ecount\"]",
            "cannot be a phase",
        ),
        ("\nkind = \"wait\"", "did you mean `waits`"),
        ("\nmetrics = [\"cs\", \"cyles\"]", "did you mean `cycles`"),
    ] {
        scratch.write("bad.toml", text);
        scratch
            .caliper(args!["bad.toml", "true"])
            .exits(2)
            .says("bad.toml, line 2")
            .says(error);
    }
}
