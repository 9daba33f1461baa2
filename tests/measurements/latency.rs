//! `latency`. Each test probes a copy of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::holdups::words;
use crate::support::{Build, Output, Row, Scratch, Table, args, assert_within};

const MS: i64 = 1_000_000;

fn timed(scratch: &Scratch) -> PathBuf {
    scratch.install(&Build::cpp("waits/timed.cpp").path(), "timed")
}

fn time(options: Vec<OsString>, mode: &str) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = scratch.ok([args!["latency"], options, args![timed(&scratch), mode]].concat());
    (scratch, output)
}

/// By function: the calls that returned, and those that did not.
fn calls(table: &Table) -> BTreeMap<&str, [i64; 2]> {
    let counts = |row: &Row| [row.int("calls"), row.int("unfinished")];
    (table.iter().map(|row| (row.text("function"), counts(row)))).collect()
}

mod smoke {
    use super::*;

    #[test]
    fn ninety_nine_calls_of_30_ms_and_one_of_300_have_that_median_and_that_maximum() {
        let (scratch, output) = time(args!["--function", "respond"], "tail");
        let (table, slowest) = (scratch.table("latencies"), scratch.table("slowest"));
        let row = table.only();
        assert_eq!(calls(&table), [("respond", [100, 0])].into());
        assert_eq!(row.text("module"), "timed");
        // A sleep is never short, and a busy host only adds the wait for a CPU.
        assert_within("median", (row.int("p50_ns") / MS) as f64, 30.0..=45.0);
        assert!(row.int("p50_ns") <= row.int("p90_ns") && row.int("p99_ns") < 300 * MS);
        assert!(row.int("total_ns") >= 3270 * MS);
        assert_eq!(
            (slowest.len(), slowest[0].int("duration_ns")),
            (10, row.int("max_ns"))
        );
        assert!(
            slowest[0].text("stack").ends_with("main;unlucky;respond"),
            "{slowest:?}"
        );
        assert!(row.int("max_ns") >= 300 * MS && slowest[0].int("blocked_ns") > 290 * MS);
        let bars = scratch.table("histograms");
        assert_eq!(
            (bars.sum("calls"), bars.sum("total_ns")),
            (100, row.int("total_ns"))
        );
        output
            .prints("respond: 100 calls")
            .prints("main > unlucky > respond");
    }

    #[test]
    fn a_call_that_ends_in_a_jump_lasts_until_its_target_returns() {
        let (scratch, _) = time(args!["--function", "to_*", "--function", "empty"], "jumps");
        let table = scratch.table("latencies");
        let expected = [
            ("empty", 5),
            ("to_chosen", 5),
            ("to_library", 5),
            ("to_own", 10),
        ];
        assert_eq!(
            calls(&table),
            expected.map(|(name, calls)| (name, [calls, 0])).into()
        );
        for row in table.iter().filter(|row| row.text("function") != "empty") {
            assert!(row.int("total_ns") >= row.int("calls") * 10 * MS, "{row:?}");
        }
    }

    #[test]
    fn system_calls_are_counted_exactly_and_have_stacks() {
        let (scratch, _) = time(args!["--syscall", "getppid,exit_*"], "system");
        let table = scratch.table("latencies");
        assert_eq!(
            calls(&table),
            [("exit_group", [0, 2]), ("getppid", [1000, 0])].into()
        );
        let stacks = scratch.table("slowest");
        assert!(
            stacks.iter().all(|row| row.stack().contains(&"main")),
            "{stacks:?}"
        );
        assert_eq!(stacks.len(), 10);
    }
}

#[test]
fn recursion_in_threads_times_every_level() {
    let (scratch, output) = time(args!["--function", "descend"], "threads");
    let table = scratch.table("latencies");
    assert_eq!(calls(&table), [("descend", [210, 0])].into());
    assert!(
        (scratch.table("histograms").iter())
            .all(|bar| bar.int("total_ns") >= bar.int("calls") * 5 * MS)
    );
    output.prints("sum 10\n");
}

#[test]
fn calls_that_never_return_are_counted_apart_and_exceptions_are_unharmed() {
    let (scratch, output) = time(
        args!["--function", "may_*", "--function", "never_returns"],
        "leave",
    );
    let table = scratch.table("latencies");
    let expected = [
        ("may_jump", [30, 10]),
        ("may_throw", [30, 10]),
        ("never_returns", [0, 1]),
    ];
    assert_eq!(calls(&table), expected.into());
    assert!(
        table
            .having("function", "never_returns")
            .only()
            .is_null("p50_ns")
    );
    output
        .prints("sum 190\n")
        .prints("An unfinished call has no time");
}

#[test]
fn goroutines_are_timed_unharmed_while_their_stacks_move() {
    let scratch = Scratch::new();
    let program = scratch.install(&Build::go("waits/timed.go", args![]).path(), "timed");
    let output = scratch.ok(args![
        "latency",
        "--function",
        "main.{respond,grow}",
        program
    ]);
    let table = scratch.table("latencies");
    assert_eq!(
        calls(&table),
        [("main.grow", [5000, 0]), ("main.respond", [100, 0])].into()
    );
    let bars = scratch
        .table("histograms")
        .having("function", "main.respond");
    assert!(
        bars.iter()
            .all(|bar| bar.int("total_ns") >= bar.int("calls") * 30 * MS)
    );
    assert!(
        scratch
            .table("slowest")
            .iter()
            .all(|row| row.is_null("blocked_ns"))
    );
    output.prints("sum 490\n");
}

#[test]
fn a_calls_time_divides_into_running_runnable_and_blocked() {
    let (scratch, _) = time(args!["--function", "mixed"], "mixed");
    let slowest = scratch.table("slowest");
    let call = slowest.only();
    let [running, runnable, blocked] =
        ["running_ns", "runnable_ns", "blocked_ns"].map(|name| call.int(name));
    assert_eq!(running + runnable + blocked, call.int("duration_ns"));
    assert!(running >= 95 * MS && blocked >= 195 * MS, "{call:?}");
}

#[test]
fn a_rare_slow_call_is_a_finding() {
    let (scratch, _) = time(args!["--function", "respond"], "tail");
    let advice = words(&scratch.ok(args!["advise"]).stdout);
    for text in ["[slow-calls]", "main > unlucky > respond", "caliper offcpu"] {
        assert!(advice.contains(text), "{advice}");
    }
}

#[test]
fn counts_of_system_calls_equal_those_of_strace() {
    let scratch = Scratch::new();
    let script = format!(
        "{} system; {0} leave; ls / | sort",
        timed(&scratch).display()
    );
    let (command, counts) = (args!["bash", "-c", script], scratch.join("counts"));
    let strace = args!["-f", "-c", "-U", "name,calls", "-o", counts];
    crate::support::run(scratch.program("strace").args(strace).args(&command)).exits(0);
    scratch.ok([args!["latency", "--syscall", "*"], command].concat());
    let (theirs, table) = (scratch.read("counts"), scratch.table("latencies"));
    let rows = theirs.lines().filter_map(|line| line.split_once(' '));
    let mut theirs: BTreeMap<&str, i64> = rows
        .filter_map(|(name, calls)| Some((name, calls.trim().parse().ok()?)))
        .collect();
    let ours = calls(&table)
        .into_iter()
        .map(|(name, calls)| (name, calls[0]));
    let mut ours = BTreeMap::from_iter(ours.filter(|row| row.1 > 0));
    // How often a shell makes these depends on when its children end.
    for counts in [&mut ours, &mut theirs] {
        counts
            .retain(|name, _| !["total", "wait4", "rt_sigreturn", "rt_sigprocmask"].contains(name));
    }
    assert!(ours.len() > 30 && ours["openat"] > 1000);
    assert_eq!(ours, theirs);
    assert_eq!(calls(&table)["pause"], [0, 1]);
}

#[test]
fn a_filter_gives_each_process_its_own_calls_and_its_own_slowest() {
    let scratch = Scratch::new();
    let program = timed(&scratch);
    let other = scratch.install(&program, "other");
    let script = format!("{} mixed; {} jumps", other.display(), program.display());
    scratch.ok(args![
        "latency",
        "--syscall",
        "*sleep",
        "-p",
        "timed",
        "sh",
        "-c",
        script
    ]);
    assert_eq!(
        calls(&scratch.table("latencies")),
        [("clock_nanosleep", [15, 0])].into()
    );
    let slowest = scratch.table("slowest");
    assert_eq!(
        (slowest.len(), slowest.distinct("process")),
        (10, vec!["timed"])
    );
}

#[test]
fn a_wrong_request_says_what_to_give() {
    let scratch = Scratch::new();
    for (line, text) in [
        ("latency true", "needs --function or --syscall"),
        ("latency --syscall fsynk true", "did you mean `fsync`"),
        (
            "latency --syscall read --module-include x true",
            "beside --module-include",
        ),
        (
            "latency --function f -w",
            "needs both --module-include and --function",
        ),
        (
            "fcount --syscall read true",
            "an option of `caliper latency`",
        ),
    ] {
        scratch
            .caliper(line.split(' ').map(Into::into).collect())
            .exits(2)
            .says(text);
    }
    let program = timed(&scratch);
    scratch
        .caliper(args!["latency", "--function", "respon", program, "tail"])
        .exits(125)
        .says("such as respond");
}
