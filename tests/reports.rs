//! The text report, on databases whose every number is known.

use std::fs;

use caliper_model::{Handling, Note, Origin, StackStatus};

use crate::support::{Scratch, args};
use crate::synthetic::{Recording, lines_under};

fn report(recording: &Recording, options: &[&str]) -> String {
    let scratch = Scratch::new();
    recording.save(&scratch.join("db"));
    let words = ["report", "db"].iter().chain(options).map(Into::into);
    scratch.ok(words.collect()).stdout
}

fn three_callers() -> Recording {
    Recording::of(&[
        ("main;big;work", 600),
        ("main;mid;work", 300),
        ("main;small;libc.so!read;vfs_read_[k]", 99),
        ("main", 1),
    ])
}

/// `cc` runs `cc1` and `as`; only `as` is too quick to be sampled.
fn build() -> Recording {
    let mut recording = Recording::new();
    let cc = recording.process("cc", None, Origin::Root);
    recording.sample(cc, "main;drive", 10);
    for count in [60, 30] {
        let cc1 = recording.spawn(cc, "cc1");
        recording.sample(cc1, "main;cc1!parse", count);
    }
    recording.spawn(cc, "as");
    recording
}

#[test]
fn summaries_paths_and_graph_give_the_known_shares() {
    let report = report(&three_callers(), &[]);
    assert_eq!(
        lines_under(&report, "Load Module Summary")[1..],
        ["90.1% 901.0 ms 901 app", "9.9% 99.0 ms 99 [kernel]"]
    );
    assert_eq!(
        lines_under(&report, "Function Summary")[..4],
        [
            "Self Time Samples Total Module Function",
            "90.0% 900.0 ms 900 90.0% app work",
            "9.9% 99.0 ms 99 9.9% [kernel] vfs_read",
            "0.1% 1.0 ms 1 (1 other)",
        ]
    );
    assert_eq!(
        lines_under(&report, "Hot Call Paths")[1..],
        [
            "60.0% 600 main > big > work",
            "30.0% 300 main > mid > work",
            "9.9% 99 main > small > read > vfs_read_[k]",
            "0.1% 1 (1 other)",
        ]
    );
    let graph = lines_under(&report, "Call Graph").join("\n");
    let work = "60.0% 600.0 ms 600 app < big\n30.0% 300.0 ms 300 app < mid\n90.0% 900.0 ms 900 90.0% app work";
    let main = "100.0% 1000.0 ms 1,000 0.1% app main\n60.0% 600.0 ms 600 app > big\n30.0% 300.0 ms 300 app > mid\n9.9% 99.0 ms 99 app > small";
    assert!(graph.contains(work) && graph.contains(main), "{graph}");
}

#[test]
fn recursion_counts_a_sample_once() {
    let report = report(
        &Recording::of(&[("main;fib;fib;fib;fib", 75), ("main;a;b;a;b;a", 25)]),
        &[],
    );
    let functions = lines_under(&report, "Function Summary");
    assert_eq!(
        functions[1..3],
        [
            "75.0% 75.0 ms 75 75.0% app fib",
            "25.0% 25.0 ms 25 25.0% app a"
        ]
    );
    let graph = lines_under(&report, "Call Graph");
    assert!(
        graph.contains(&"75.0% 75.0 ms 75 app < fib".into())
            && graph.contains(&"25.0% 25.0 ms 25 app < b".into()),
        "{graph:#?}"
    );
    assert_eq!(
        lines_under(&report, "Hot Call Paths")[1],
        "75.0% 75 main > fib (x4)"
    );
}

#[test]
fn long_paths_are_abridged_unless_the_width_is_zero() {
    let deep = (0..100)
        .map(|number| format!("f{number}"))
        .collect::<Vec<_>>();
    let recording = Recording::of(&[
        ("a;b;c;d;e;f;g;h;i;x(int, char)", 5),
        ("a;b;c;d;e;f;g;h;i;y", 4),
        (&deep.join(";"), 3),
    ]);
    let options = ["--width", "400", "--summary-cutoff", "0"];
    let paths = lines_under(&report(&recording, &options), "Hot Call Paths");
    assert_eq!(
        paths[1..3],
        [
            "41.7% 5 a > b > c > d > e > f > g > h > i > x(...)",
            "33.3% 4 (as above) > i > y"
        ]
    );
    assert!(
        paths[3].contains(" f7 > (69 more) > f77 ") && paths[3].ends_with(" f99"),
        "{}",
        paths[3]
    );
    assert!(report(&recording, &["--width", "0"]).contains(&deep.join(" > ")));
}

#[test]
fn data_quality_shows_losses_and_blames_modules() {
    let mut recording = Recording::of(&[("main;work", 170), ("main;libz.so!libz.so+0x40", 10)]);
    recording.sample(0, "libasm.so!inner;leaf", 20).status = StackStatus::NoUnwindInfo;
    let event = &mut recording.run.events[0];
    (event.lost.samples, event.missed.samples) = (30, 20);
    recording
        .run
        .notes
        .push(Note::warning("example", "something was cut short"));
    recording.run.finished = false;
    let report = report(&recording, &[]);
    let opening = lines_under(&report, "Caliper scgprof report").join(" ");
    for expected in [
        "Samples 200 kept, 30 lost, 20 missed; 90.0% whole stacks; 95.0% named",
        "20.0% of those due are absent: lost, as Caliper fell behind, or missed",
        "10.0% of stacks stop in libasm.so, no_unwind_info",
        "Warning the run has not finished",
        "Warning something was cut short",
    ] {
        assert!(opening.contains(expected), "no {expected:?} in:\n{report}");
    }
    assert_eq!(
        lines_under(&report, "Hot Call Paths")[2],
        "10.0% 20 (unknown) > inner > leaf"
    );
}

#[test]
fn a_flat_profile_claims_nothing_about_stacks() {
    let mut recording = Recording::of(&[("a", 3), ("b", 1)]);
    recording
        .rows
        .stacks
        .iter_mut()
        .for_each(|stack| stack.status = StackStatus::NotWalked);
    let report = report(&recording, &[]);
    assert_eq!(
        lines_under(&report, "Function Summary")[..2],
        [
            "Self Time Samples Cumul Module Function",
            "75.0% 3.0 ms 3 75.0% app a"
        ]
    );
    assert!(
        !report.contains("Call") && !report.contains("stacks;"),
        "{report}"
    );
}

#[test]
fn a_run_without_samples_says_so() {
    assert!(report(&Recording::of(&[]), &["-r", "all"]).contains("There are no samples"));
}

#[test]
fn cutoff_and_order_follow_the_options() {
    let recording = Recording::of(&[
        ("m;d", 50),
        ("m;c", 30),
        ("m;b", 15),
        ("m;a", 4),
        ("m;z", 1),
    ]);
    let names = |options: &[&str]| {
        let lines = lines_under(&report(&recording, options), "Function Summary");
        let names = lines[1..].iter().map(|line| {
            line.split_once(" app ")
                .map_or(line.as_str(), |split| split.1)
        });
        names.collect::<Vec<_>>().join(",")
    };
    assert_eq!(
        names(&["--summary-cutoff", "10,100,0"]),
        "d,c,b,5.0% 5.0 ms 5 (2 others)"
    );
    assert_eq!(
        names(&["--summary-cutoff", "0,80,1"]),
        "d,c,20.0% 20.0 ms 20 (3 others)"
    );
    assert_eq!(
        names(&["--summary-cutoff", "90,,4"]),
        "d,c,b,a,1.0% 1.0 ms 1 (1 other)"
    );
    assert_eq!(
        names(&["--sort-by", "total"]),
        "m,d,c,b,a,1.0% 1.0 ms 1 (1 other)"
    );
    assert_eq!(
        names(&["--sort-by", "name"]),
        "a,b,c,d,1.0% 1.0 ms 1 (1 other)"
    );
    assert_eq!(names(&["--summary-cutoff", "0"]), "d,c,b,a,z,m");
}

#[test]
fn module_filters_fold_a_module_into_one_row() {
    let recording = Recording::of(&[
        ("main;libc.so!puts;libc.so!write", 50),
        ("main;libc.so!memcpy", 20),
        ("main;f_[k];g_[k]", 20),
        ("main", 10),
    ]);
    let included = report(&recording, &["--module-include", "app"]);
    assert_eq!(
        lines_under(&included, "Hot Call Paths")[1..],
        [
            "70.0% 70 main > [libc.so]",
            "20.0% 20 main > [kernel]_[k]",
            "10.0% 10 main"
        ]
    );
    assert_eq!(
        included,
        report(
            &recording,
            &["--module-exclude", "libc*", "--module-exclude", "[kernel]"]
        )
    );
}

#[test]
fn the_process_tree_folds_thousands_of_like_siblings() {
    let mut recording = Recording::new();
    let make = recording.process("make", None, Origin::Root);
    recording.rows.processes[0].argv0 = Some("/usr/bin/make".into());
    recording.rows.processes[0].handling = Handling::Track;
    for _ in 0..2000 {
        let cc = recording.spawn(make, "cc");
        let cc1 = recording.spawn(cc, "cc1");
        recording.sample(cc1, "parse", 1);
    }
    let failed = recording.spawn(make, "cc");
    recording.rows.processes[failed as usize].exit_status = Some(1);
    assert_eq!(
        lines_under(&report(&recording, &[]), "Process Tree"),
        [
            "PID PPID Origin Handling Exit CPU time Samples Process (argv[0])",
            "100 1 root track 0 0.0 ms 0 make (/usr/bin/make)",
            "* 100 fork+exec measure 0 0.0 ms 0 2,000 x cc",
            "* * fork+exec measure 0 2000.0 ms 2,000 2,000 x cc1",
            "8101 100 fork+exec measure 1 0.0 ms 0 cc",
        ]
    );
}

#[test]
fn a_deep_or_circular_lineage_gives_a_bounded_tree() {
    let mut recording = Recording::of(&[("main", 1)]);
    let last = (0..20_000).fold(0, |parent, _| {
        recording.process("again", Some(parent), Origin::Exec)
    });
    recording.rows.processes[0].parent = Some(last);
    let brief = lines_under(&report(&recording, &[]), "Process Tree");
    assert!(brief[16].starts_with("and 19,986 more rows"), "{brief:?}");
    let tree = lines_under(
        &report(&recording, &["--summary-cutoff", "0"]),
        "Process Tree",
    );
    assert_eq!(tree.len(), 502);
    assert!(
        tree[501].starts_with("and 19,501 more rows"),
        "{}",
        tree[501]
    );
}

#[test]
fn sections_follow_group_by_and_thread() {
    let mut recording = build();
    recording.move_to_cgroup(2, "/jobs");
    recording.sample_thread(2, (777, "helper"), "start;cc1!lex", 100);
    let titles = |options: &[&str]| {
        let report = report(&recording, options);
        let titles = report
            .lines()
            .filter_map(|line| Some(line.split_once(" of cpu-clock")?.0.to_owned()));
        titles.collect::<Vec<_>>()
    };
    assert_eq!(titles(&[]), ["cc1: 95.0%", "cc: 5.0%"]);
    assert_eq!(
        titles(&["--group-by", "process"]),
        [
            "cc1 (PID 101): 80.0%",
            "cc1 (PID 103): 15.0%",
            "cc (PID 100): 5.0%"
        ]
    );
    assert_eq!(
        titles(&["--group-by", "cgroup"]),
        ["[no cgroup]: 50.0%", "/jobs: 50.0%"]
    );
    assert_eq!(
        titles(&["--thread", "all"])[..2],
        [
            "cc1 (PID 101), thread helper (TID 777): 50.0%",
            "cc1 (PID 101), thread cc1 (TID 101): 30.0%"
        ]
    );
    let together = report(&recording, &["--group-by", "none"]);
    assert_eq!(together.matches("Function Summary").count(), 1);
    assert_eq!(
        lines_under(&together, "Process Summary")[1..],
        ["95.0% 190.0 ms 190 2 PIDs cc1", "5.0% 10.0 ms 10 100 cc"]
    );
}

#[test]
fn a_whole_host_is_summed_by_cgroup() {
    let mut recording = Recording::new();
    recording.run.target.system_wide = true;
    let [web, job] = ["web", "job"].map(|name| recording.process(name, None, Origin::Root));
    let cgroup = recording.move_to_cgroup(web, "/kubepods/x");
    (cgroup.container, cgroup.pod, cgroup.namespace) = (
        Some("ab".repeat(32)),
        Some("shop".into()),
        Some("prod".into()),
    );
    recording.move_to_cgroup(job, "/batch");
    recording.sample(web, "serve", 30);
    recording.sample(job, "crunch", 10);
    let report = report(&recording, &[]);
    assert_eq!(
        lines_under(&report, "Cgroup Summary")[1..],
        [
            "75.0% 30.0 ms 30 web prod/shop abababababab /kubepods/x",
            "25.0% 10.0 ms 10 job /batch"
        ]
    );
    assert_eq!(report.matches("Function Summary").count(), 1);
}

#[test]
fn per_process_files_get_safe_and_distinct_names() {
    let (scratch, mut recording) = (Scratch::new(), build());
    for name in ["../up", ".. up", &"long".repeat(100)] {
        recording.spawn(0, name);
    }
    recording.save(&scratch.join("db"));
    fs::create_dir(scratch.join("out")).unwrap();
    let victim = scratch.write("victim", "untouched");
    std::os::unix::fs::symlink(&victim, scratch.join("out/R.cc1")).unwrap();
    assert_eq!(
        scratch.ok(args!["report", "db", "-o", "out/R,per"]).stdout,
        ""
    );

    let files = fs::read_dir(scratch.join("out")).unwrap();
    let mut files: Vec<_> = files
        .map(|file| format!("{:.10}", file.unwrap().file_name().to_string_lossy()))
        .collect();
    files.sort();
    assert_eq!(
        files,
        [
            "R",
            "R..._up",
            "R..._up.2",
            "R.as",
            "R.cc",
            "R.cc1",
            "R.longlong"
        ]
    );
    assert_eq!(scratch.read("victim"), "untouched");
    assert!(
        scratch.read("out/R").contains("Process Tree")
            && !scratch.read("out/R").contains("Function Summary")
    );
    assert_eq!(
        lines_under(&scratch.read("out/R.cc1"), "Function Summary")[1],
        "100.0% 90.0 ms 90 100.0% cc1 parse"
    );
    assert!(scratch.read("out/R.as").contains("No sample"));
}

#[test]
fn long_names_fit_the_width_unless_it_is_zero() {
    let arguments = "std::pair<std::string, int>, ".repeat(20);
    let name = format!("shop::Basket<{arguments}int>::total({arguments}int)");
    let recording = Recording::of(&[(
        &format!("main;{name};libsome-very-long-name.so.1.2.3!{name}"),
        200,
    )]);
    let narrow = report(&recording, &["--width", "80", "-r", "all"]);
    assert!(narrow.lines().all(|line| line.len() <= 80), "{narrow}");
    assert!(
        lines_under(&narrow, "Function Summary")[1].ends_with(" shop::Basket<...>::total(...)"),
        "{narrow}"
    );
    assert!(
        lines_under(&report(&recording, &["--width", "0"]), "Function Summary")[1].ends_with(&name)
    );
}
