//! Help, `info`, completions, and the errors for ordinary mistakes.

use crate::support::{Scratch, args, has_pmu, run, skip};

#[test]
fn each_mistake_of_usage_is_explained_before_anything_runs() {
    let scratch = Scratch::new();
    for (words, text) in [
        ("fprfo PROGRAM", "did you mean `fprof`"),
        ("reprot", "did you mean `report`"),
        ("-e 1 fprof PROGRAM", "it comes first"),
        ("fprof", "nothing to measure"),
        ("-p 1234", "run `caliper 1234`"),
        ("--duraton 1 PROGRAM", "--duration"),
        ("-e 0 PROGRAM", "out of range"),
        ("-e soon PROGRAM", "not a duration"),
        ("-s 0 PROGRAM", "cannot be 0"),
        ("-s 1ns PROGRAM", "too short"),
        ("-s 99 PROGRAM", "99Hz"),
        ("-s 10h PROGRAM", "too long"),
        ("-s 99999999999999999999999 PROGRAM", "too long"),
        ("-s 1ms,100% PROGRAM", "not a variation"),
        ("-s 1ms,2ms PROGRAM", "not less than the period"),
        ("-s 500,000 PROGRAM", "group digits"),
        ("-s cycles PROGRAM", "-s ,,cycles"),
        ("-s 1000,,page-fualts PROGRAM", "did you mean `page-faults`"),
        ("-s 1ms,,page-faults PROGRAM", "by time or rate"),
        ("-s ,,cycles:p PROGRAM", "modifier"),
        ("-p (ignroe)x PROGRAM", "did you mean `ignore`"),
        ("-p (track,ignore)x PROGRAM", "contradict"),
        ("-p (regexp)a( PROGRAM", "unclosed group"),
        ("-p a[ PROGRAM", "not a valid pattern"),
        ("--label x PROGRAM", "KEY=VALUE"),
        ("--unwind dwarf PROGRAM", "auto, copy, fp"),
        ("--attach 99999999 PROGRAM", "cannot both"),
        ("-w 99999999", "cannot both"),
        ("99999999 PROGRAM", "not a PID"),
        ("--kill 99999999", "--kill needs a program"),
        ("--user nobody 99999999", "--user needs a program"),
        ("missing.toml PROGRAM", "cannot read the measurement file"),
    ] {
        let words = words.replace("PROGRAM", "touch ran");
        let output = scratch.caliper(words.split(' ').map(Into::into).collect());
        assert_eq!(output.exits(2).says("error: ").says(text).stdout, "");
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_unwritable_output_is_found_before_the_program_runs() {
    let scratch = Scratch::new();
    for option in ["-o", "-d"] {
        scratch
            .caliper(args![option, "/proc/none/out", "touch", "ran"])
            .exits(125)
            .says("/proc/none/out");
    }
    assert!(!scratch.join("ran").exists());
}

#[test]
fn text_in_an_error_is_inert() {
    let scratch = Scratch::new();
    for words in [
        args!["\x1b[31mred\nerror"],
        args!["--\x1b]0;title\x07"],
        args!["-p", "(\x1b[2J)x", "true"],
    ] {
        let output = scratch.caliper(words).says("error: ");
        assert!(!output.stderr.contains(['\x1b', '\x07']), "{output:?}");
    }
}

#[test]
fn a_hardware_event_is_never_substituted() {
    if has_pmu() {
        skip!("this host has hardware counters");
    }
    let output = Scratch::new().caliper(args!["-s", ",,DATA_EAR_EVENTS", "true"]);
    output
        .exits(125)
        .says("cannot sample cache-misses: this host has no hardware counters");
}

#[test]
fn cycles_become_cpu_clock_without_a_pmu_and_the_report_says_so() {
    if has_pmu() {
        skip!("this host has hardware counters");
    }
    let scratch = Scratch::new();
    let output = scratch.ok(args!["-s", "3000000,5%,CPU_CYCLES", "true"]);
    assert!(
        output
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .contains("3000000 cycles were converted")
    );
    let runs = scratch.table("runs");
    assert_eq!(runs.only().text("event"), "cpu-clock");
    assert!(
        (500_000..3_000_000).contains(&runs.only().int("period")),
        "not between 1 and 6 GHz: {runs:?}"
    );
}

#[test]
fn every_command_has_help_with_examples() {
    let scratch = Scratch::new();
    let help = scratch.ok(args!["--help"]).prints("Examples:").stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.contains(&"report"));
    for command in commands.into_iter().chain(["scgprof", "fprof"]) {
        scratch
            .ok(args![command, "--help"])
            .prints("Examples:")
            .prints(&format!("  caliper {}", command.replace("scgprof", "")));
    }
    scratch.caliper(args![]).exits(2).says("Usage:");
    scratch
        .ok(args!["--version"])
        .prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn info_lists_what_works_here_and_finds_words() {
    let scratch = Scratch::new();
    let info = scratch
        .ok(args!["info"])
        .prints("scgprof")
        .prints("cpu-clock")
        .prints("BTF");
    assert_eq!(info.stdout.contains("\n  instructions"), has_pmu());
    let found = scratch.ok(args!["info", "TLB"]).prints("dTLB-load-misses");
    assert!(!found.stdout.contains("scgprof"));
    scratch
        .caliper(args!["info", "evnets"])
        .exits(2)
        .says("did you mean `events`");
}

#[test]
fn bash_completes_measurements_and_options() {
    let scratch = Scratch::new();
    scratch.write(
        "completions",
        scratch.ok(args!["completions", "bash"]).stdout,
    );
    let script = r#". ./completions
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _caliper caliper "${!#}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"; }
        offer caliper fp; offer caliper fprof --dur; offer caliper report --sort-by t"#;
    assert_eq!(
        run(scratch.program("bash").args(["-c", script]))
            .exits(0)
            .stdout,
        "fprof\n--duration\ntotal\n"
    );
    for shell in ["zsh", "fish"] {
        scratch
            .ok(args!["completions", shell])
            .prints("sampling-spec");
    }
}

#[test]
fn short_help_is_one_screen_that_starts_with_examples() {
    let scratch = Scratch::new();
    for (words, example) in [
        (args!["-h"], "caliper ./app"),
        (args!["-w", "-vh"], "caliper ./app"),
        (args!["diff", "a", "-h"], "caliper diff"),
        (args!["offcpu", "-h"], "caliper offcpu"),
    ] {
        let help = scratch.ok(words).stdout;
        assert!(
            help.starts_with(&format!("Examples:\n  {example}")),
            "{help}"
        );
        assert!(help.lines().count() < 24, "{help}");
    }
    for words in [
        args!["--help", "-h"],
        args!["help"],
        args!["offcpu", "--help"],
    ] {
        scratch.ok(words).prints("--source-path-map");
    }
    scratch.ok(args!["help", "diff"]).prints("--base-since");
}

#[test]
fn help_explains_a_measurement_and_one_of_your_own() {
    let scratch = Scratch::new();
    let offcpu = scratch.ok(args!["help", "offcpu"]);
    offcpu.prints("How to read it:").prints("--min-wait TIME");
    let file =
        "description = \"long \\u001b[2J waits\"\nextends = \"offcpu\"\nmin-wait = \"9ms\"\n";
    scratch.write("slow.toml", file);
    let own = scratch
        .ok(args!["help", "slow.toml"])
        .prints("works as offcpu");
    let own = own.prints("9ms").prints("caliper slow.toml ./app");
    assert!(own.stdout.starts_with("long ") && !own.stdout.contains('\x1b'));
    scratch
        .ok(args!["help", "perf"])
        .prints("caliper --live -w");
    let unknown = scratch.caliper(args!["help", "ofcpu"]);
    unknown.exits(2).says("did you mean `offcpu`");
}

#[test]
fn each_man_page_has_examples_exit_statuses_files_and_environment() {
    let scratch = Scratch::new();
    scratch.ok(args!["manual", "."]);
    for page in scratch.path().read_dir().unwrap() {
        let text = scratch.read(page.unwrap().path());
        for heading in ["EXAMPLES", "EXIT STATUS", "FILES", "ENVIRONMENT"] {
            let count = text.matches(&format!("\n.SH \"{heading}\"\n")).count();
            assert_eq!(count, 1, "{heading} in {text}");
        }
    }
    for page in ["caliper.1", "caliper-diff.1"] {
        assert!(scratch.read(page).contains(".TP\n\\fB\\&3\\fR\n"));
    }
}
