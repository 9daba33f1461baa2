//! A report gives the answer first, and leaves out what says little.

use caliper_model::Origin;

use super::{assert_has, saved, text, typed};
use crate::support::{Build, Cgroup, FAULTS, Scratch, args, workload_source};
use crate::synthetic::{Recording, lines_under};

fn opening(report: &str) -> Vec<String> {
    lines_under(report, report.lines().next().unwrap())
}

/// Three services, each in a cgroup of its own, which all copy memory.
fn services() -> Recording {
    let mut recording = Recording::new();
    recording.run.target.command.clear();
    recording.run.target.exit_status = None;
    recording.run.target.system_wide = true;
    recording.run.target.filters = vec!["--cgroup /shop".into(), "-p '(ignore)cron'".into()];
    for (name, own, copying) in [("app", 600, 10), ("web", 150, 90), ("cache", 100, 50)] {
        let process = recording.process(name, None, Origin::Root);
        recording.move_to_cgroup(process, &format!("/shop/{name}"));
        let start = "_start;libc.so.6!__libc_start_main;libc.so.6!__libc_start_call_main";
        recording.sample(process, &format!("{start};main;serve_{name}"), own);
        recording.sample(process, &format!("{start};main;libc.so.6!memcpy"), copying);
    }
    recording.place("serve_app", "/src/app.c", 12);
    recording
}

#[test]
fn the_first_screen_has_the_culprit_with_its_program_and_path() {
    let report = text(&saved([("db", services())]), "report db --width 100");
    let opening = opening(&report).join("\n");
    for expected in [
        "Target cgroup /shop\n",
        "Filters -p '(ignore)cron'\n",
        "Total 1.000 s of CPU time: 1.00 CPUs busy\n",
        "Programs app 61.0%, web 24.0%, cache 15.0%\n",
        "Hottest 60.0% app serve_app app.c:12\n",
        "\n15.0% web +2 memcpy libc.so.6, under main\n",
        "Hot path 60.0% app: main > serve_app\n",
        "Finding One function takes most of the time.",
        "Samples 1,000 kept, 0 lost, 0 missed; 100.0% whole stacks; 100.0% named",
    ] {
        assert!(opening.contains(expected), "no {expected:?} in:\n{report}");
    }
    let first_heading = report.lines().position(|line| line == "Cgroup Summary");
    assert!(first_heading.unwrap() < 24, "{report}");
    assert!(!report.contains("whole host"), "{report}");
}

#[test]
fn rows_and_paths_of_several_programs_say_whose_they_are() {
    let report = text(&saved([("db", services())]), "report db");
    assert_has(&report, "15.0% 150.0 ms 150 15.0% web +2 libc.so.6 memcpy");
    assert_eq!(
        lines_under(&report, "Hot Call Paths")[1..5],
        [
            "60.0% 600 app: main > serve_app",
            "15.0% 150 web: main > serve_web",
            "10.0% 100 cache: main > serve_cache",
            "9.0% 90 web: main > memcpy"
        ]
    );
}

#[test]
fn one_split_is_in_one_table_unless_everything_is_asked_for() {
    let scratch = saved([("db", services())]);
    let rows = |options: &str| {
        let report = text(&scratch, &format!("report db {options}"));
        report.matches(" 610.0 ms ").count()
    };
    assert_eq!((rows(""), rows("--summary-cutoff 0")), (1, 3));
}

#[test]
fn single_samples_and_small_programs_fold_unless_everything_is_asked_for() {
    let mut recording = Recording::of(&[("main;often", 90), ("main;thrice", 3), ("main;twice", 2)]);
    let helper = recording.spawn(0, "helper");
    recording.sample(helper, "main;assist", 5);
    let scratch = saved([("db", recording)]);
    let report = text(&scratch, "report db");
    assert_eq!(
        lines_under(&report, "Function Summary")[2..],
        ["3.2% 3.0 ms 3 3.2% app thrice", "2.1% 2.0 ms 2 (1 other)"]
    );
    assert!(
        !report.contains("twice") && !report.contains("helper: "),
        "{report}"
    );
    assert_has(
        &report,
        "Left out by --summary-cutoff: 1 section, with 5.0%",
    );
    let all = text(&scratch, "report db --summary-cutoff 0");
    assert_has(&all, "2.1% 2.0 ms 2 2.1% app twice");
    assert_has(&all, "helper: 5.0% of cpu-clock");
}

#[test]
fn a_flat_profile_has_the_start_that_its_paths_share() {
    let passes = Vec::from_iter((0..200).map(|pass| format!("main;compile;optimize;pass{pass}")));
    let mut stacks = Vec::from_iter(passes.iter().map(|stack| (stack.as_str(), 4)));
    let rules = Vec::from_iter((0..50).map(|rule| format!("main;parse;rule{rule}")));
    stacks.extend(rules.iter().map(|stack| (stack.as_str(), 4)));
    let report = text(&saved([("db", Recording::of(&stacks))]), "report db");
    assert_has(&report, "the profile is flat");
    assert_has(&report, "Hot path 80.0% main > compile > optimize > ...");
    assert_has(&report, "Of 250 paths, none stands out.");
    assert!(report.lines().count() < 80, "{report}");
}

#[test]
fn a_long_path_loses_boilerplate_and_library_frames_before_its_own() {
    let own = "app::main;app::load;app::parse;app::lex;app::read";
    let library = Vec::from_iter((0..30).map(|depth| format!("std::io::layer{depth}"))).join(";");
    let stack = format!(
        "_start;libc.so.6!__libc_start_main;main;std::rt::lang_start_internal;std::panic::catch_unwind;\
         {own};{library};entry_SYSCALL_64_after_hwframe_[k];do_syscall_64_[k];ksys_read_[k]"
    );
    let scratch = saved([("db", Recording::of(&[(&stack, 100)]))]);
    let path = lines_under(&text(&scratch, "report db"), "Hot Call Paths")[1..].join(" ");
    let start = format!(
        "100.0% 100 {} > std::io::layer0 > (",
        own.replace(';', " > ")
    );
    assert!(path.starts_with(&start), "{path}");
    assert!(path.ends_with("std::io::layer29 > ksys_read_[k]"), "{path}");
    assert_has(
        &text(&scratch, "report db --width 0"),
        "_start > __libc_start_main > main",
    );
}

#[test]
fn a_report_ends_with_its_database_and_commands_that_run() {
    let scratch = Scratch::new();
    let split = Build::c("split.c").path();
    let report = scratch.ok(args!["-s", FAULTS, split, 250]).stdout;
    let (_, end) = report.split_once("  Saved in    ").unwrap();
    assert!(end.starts_with(".caliper_databases/scgprof\n"), "{end}");
    let commands = Vec::from_iter(
        end.lines()
            .skip(1)
            .map(|line| line.split_once("caliper ").unwrap().1),
    );
    assert!(commands.len() >= 2, "{end}");
    // They name the run, and so hold after another one.
    scratch.ok(args!["fprof", "true"]);
    for command in commands {
        typed(&scratch, command).exits(0);
    }
    assert!(scratch.read("flame.svg").contains("sixty"));
    assert_eq!(text(&scratch, "report scgprof"), report);
    let opening = opening(&report);
    let hottest = opening.iter().find(|line| line.starts_with("Hottest"));
    assert!(hottest.unwrap().contains("% work "), "{report}");
    assert_has(&opening.join(" "), "% main > sixty > work");
}

#[test]
fn a_compile_has_a_short_report_that_names_the_compiler_first() {
    let (scratch, source) = (Scratch::new(), workload_source("shapes.c"));
    for period in ["1ms", "100us"] {
        let words = args![
            "-s",
            period,
            "cc",
            "-O2",
            "-g",
            "-c",
            source,
            "-o",
            "/dev/null"
        ];
        let report = scratch.ok(words).stdout;
        assert!(report.lines().count() <= 150, "{report}");
        assert_has(&opening(&report).join(" "), "Programs cc1 ");
    }
}

#[test]
fn a_cgroup_is_the_target_of_its_run() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let report = scratch.ok(args!["--cgroup", cgroup.path(), "true"]).stdout;
    assert_has(
        &report,
        &format!("Target cgroup {}, while it ran", cgroup.path()),
    );
}
