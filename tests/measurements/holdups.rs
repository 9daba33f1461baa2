//! `offcpu`: what holds work up, who holds it, and the short waits.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use super::{under, waiter};
use crate::runtimes::for_each;
use crate::support::{
    Build, Guard, Output, Scratch, Table, args, assert_near, assert_within, skip, tool, wait_until,
    workload_source,
};

/// Without the breaks of its lines.
pub(super) fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// What comes before the report's first table.
fn opening(output: &Output) -> String {
    words(output.stdout.split("\n---").next().unwrap())
}

/// Its rule, and its evidence.
fn first_finding(scratch: &Scratch) -> (String, String) {
    let advice = scratch.ok(args!["advise", "--format", "json"]).stdout;
    let finding = &serde_json::from_str::<serde_json::Value>(&advice).unwrap()["findings"][0];
    let rule = finding["rule"].as_str().unwrap_or_default();
    (rule.to_owned(), finding["evidence"].to_string())
}

/// Each part comes after the one before it.
#[track_caller]
fn assert_tells(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        let found = rest.split_once(part);
        found
            .unwrap_or_else(|| panic!("no `{part}` in its place in: {text}"))
            .1
    });
}

#[track_caller]
fn assert_lock_found(scratch: &Scratch, lock: &str, waiter: &str, holder: &str) {
    let (rule, evidence) = first_finding(scratch);
    assert_eq!(rule, "lock-waits", "{evidence}");
    let first = evidence.split("\",\"").next().unwrap();
    assert_tells(
        first,
        &[
            "4 threads",
            lock,
            &format!(" in {waiter}"),
            &format!("held by {holder}"),
        ],
    );
}

fn blocked(scratch: &Scratch, function: &str) -> Table {
    let waits = under(&scratch.table("waits"), function).having("state", "blocked");
    let waits = waits.filter(|row| row.text("reason") != "disk");
    assert!(!waits.is_empty(), "{function} has no waits");
    waits
}

#[track_caller]
fn assert_idle(scratch: &Scratch, function: &str, is_idle: bool) {
    let waits = blocked(scratch, function);
    let share = waits.share(|row| row.get("idle") == is_idle);
    assert!(share > 0.9, "{function}: {waits:?}");
}

/// Attaches to a workload that waits for a byte before its work, and for another after it.
fn attach(scratch: &Scratch, command: Vec<OsString>) -> Output {
    let mut program = Guard::start(command);
    program.wait_for("ready");
    let mut caliper = scratch.start(args!["offcpu", program.pid()]);
    program.stdin().write_all(b"\n").unwrap();
    program.wait_for("done");
    caliper.interrupt().exits(0)
}

fn has_disk(scratch: &Scratch) -> bool {
    !tool("stat", args!["-f", "-c", "%T", scratch.path()]).contains("tmpfs")
}

fn relay(kind: &str) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = scratch.ok(args!["offcpu", Build::c("waits/relay.c").path(), kind]);
    let chain = "front.exe (ask_middle) > middle.exe (ask_back) > back.exe (compute) > a timer";
    assert_tells(&opening(&output), &["Chain", chain]);
    let asks = blocked(&scratch, "ask_back");
    assert_eq!(asks.distinct("waker_process"), ["back.exe"], "{asks:?}");
    assert!(
        (asks.iter()).all(|row| row.text("waker_stack").contains("main;answer;")),
        "{asks:?}"
    );
    assert_idle(&scratch, "ask_middle", false);
    assert_idle(&scratch, "compute", false);
    (scratch, output)
}

mod smoke {
    use super::*;

    #[test]
    fn a_lock_is_named_with_the_stack_that_let_it_go() {
        let scratch = Scratch::new();
        scratch.ok(args!["offcpu", waiter(), "lock"]);
        let waits = blocked(&scratch, "take_lock");
        let wait = waits.only();
        assert_eq!(
            [wait.text("object"), wait.text("object_kind")],
            ["mutex", "futex"]
        );
        assert_eq!(wait.text("waker_process"), wait.text("process"));
        assert_tells(wait.text("waker_stack"), &["main;", "futex_wake"]);
        assert_eq!(wait.get("idle"), false);
    }

    #[test]
    fn wakers_are_followed_through_pipes() {
        let (scratch, _) = relay("pipe");
        assert_eq!(
            blocked(&scratch, "ask_back").distinct("object_kind"),
            ["pipe"]
        );
    }

    #[test]
    fn wakers_are_followed_through_unix_sockets() {
        let (scratch, _) = relay("unix");
        assert_eq!(
            blocked(&scratch, "ask_back").distinct("object"),
            ["unix to back"]
        );
        assert_eq!(
            blocked(&scratch, "ask_middle").distinct("object"),
            ["unix to middle"]
        );
    }

    #[test]
    fn short_waits_count_by_their_weight_and_have_no_row_of_their_own() {
        let scratch = Scratch::new();
        let output = scratch.ok(args!["offcpu", waiter(), "doze", 3000]);
        let seen_us: f64 = output.stdout.lines().next().unwrap().parse().unwrap();
        let (samples, run) = (scratch.table("samples"), scratch.table("runs"));
        let sleeps = under(&samples, "doze").having("reason", "sleep");
        assert_within(
            "sleeps",
            sleeps.sum("weight") as f64 / 1e3,
            280_000.0..=seen_us,
        );
        assert_near("their number", sleeps.sum("count") as f64, 3000.0, 300.0);
        assert!(sleeps.len() < 1500, "{} rows", sleeps.len());
        assert!((scratch.table("waits").iter()).all(|wait| wait.int("duration_ns") >= 1_000_000));
        let of_run = |name| run.only().int(name);
        assert_eq!(
            ["samples", "weight"].map(of_run),
            ["count", "weight"].map(|name| samples.sum(name))
        );
        assert_eq!(
            of_run("event_count"),
            of_run("weight") + of_run("filtered_weight")
        );
        output.prints("are estimates from");
    }
}

#[test]
fn an_explicit_min_wait_only_totals_the_shorter_waits() {
    let scratch = Scratch::new();
    scratch.ok(args!["offcpu", "--min-wait", "1ms", waiter(), "doze", 3000]);
    assert_eq!(scratch.table("samples").len(), scratch.table("waits").len());
    assert!(scratch.table("runs").only().int("filtered") > 3000);
}

#[test]
fn wakers_are_followed_across_loopback() {
    let (scratch, output) = relay("tcp");
    let address = format!("tcp to {}", output.stdout.lines().next().unwrap());
    let asks = blocked(&scratch, "ask_back");
    assert_eq!(asks.distinct("object"), [address]);
    assert_eq!(asks.distinct("object_kind"), ["client_socket"]);
    assert_eq!(first_finding(&scratch).0, "peer-waits");
}

#[test]
fn a_waker_that_is_not_measured_has_a_name_and_no_frames_of_its_own() {
    let (scratch, program) = (Scratch::new(), Build::c("waits/relay.c").path());
    scratch.ok(args!["offcpu", "-p", "middle.exe", program, "unix"]);
    let asks = blocked(&scratch, "ask_back");
    assert_eq!(asks.distinct("waker_process"), ["back.exe"]);
    let mut frames = asks
        .iter()
        .flat_map(|row| row.text("waker_stack").split(';'));
    assert!(frames.all(|name| name.ends_with("_[k]")), "{asks:?}");
}

#[test]
fn a_mutex_is_found_with_its_waiter_and_its_holder_beside_an_idle_pool() {
    let scratch = Scratch::new();
    let output = scratch.ok(args!["offcpu", Build::cpp("waits/contended.cpp").path()]);
    assert_lock_found(&scratch, "the lock table_lock", "lookup()", "refresh()");
    assert_tells(
        &opening(&output),
        &["Waiting for", "table_lock", "Idle", "await_work()"],
    );
    let longest = output.stdout.split("Longest Waits").nth(1).unwrap();
    assert!(
        !longest
            .split("About this run")
            .next()
            .unwrap()
            .contains("lock  await_work")
    );
    for (function, is_idle) in [
        ("await_work()", true),
        ("pause_briefly()", true),
        ("lookup()", false),
        ("refresh()", false),
    ] {
        assert_idle(&scratch, function, is_idle);
    }
    let own = scratch
        .table("functions")
        .filter(|row| row.int("self_weight") > 1_000_000_000);
    assert_eq!(own.distinct("function"), ["await_work()", "lookup()"]);
    let idle = scratch.ok(args!["report", "--where", "idle"]);
    assert_tells(
        &opening(&idle),
        &["Waiting for", "another thread in await_work()", "(idle)"],
    );
}

#[test]
fn the_same_holds_in_rust() {
    let scratch = Scratch::new();
    scratch.ok(args!["offcpu", Build::rust("waits/contended.rs").path()]);
    assert_lock_found(
        &scratch,
        "the lock contended::TABLE",
        "contended::lookup",
        "contended::refresh",
    );
    assert_idle(&scratch, "contended::await_work", true);
}

#[test]
fn the_same_holds_for_javas_monitors_and_locks() {
    for_each("java", |java| {
        let scratch = Scratch::new();
        let source = workload_source("waits/Contended.java");
        tool(
            java.program.with_file_name("javac"),
            args!["-d", scratch.path(), source],
        );
        for (more, lock) in [(args![], "a Java monitor"), (args!["lock"], "a Java lock")] {
            let command = args![java.program, "-cp", scratch.path(), "Contended"];
            attach(&scratch, [command, more].concat());
            assert_lock_found(&scratch, lock, "Contended.lookup()", "Contended.refresh()");
        }
    });
}

fn assert_pythons_lock_found(python: &Path) {
    let scratch = Scratch::new();
    attach(
        &scratch,
        args![python, workload_source("waits/contended.py")],
    );
    assert_lock_found(&scratch, "lock", "lookup", "refresh");
    assert_idle(&scratch, "await_work", true);
}

#[test]
fn the_same_holds_in_python_whose_gil_is_named() {
    for_each("python", |python| {
        if python.name.ends_with('t') {
            return;
        }
        assert_pythons_lock_found(&python.program);
        let (scratch, source) = (Scratch::new(), workload_source("waits/contended.py"));
        attach(&scratch, args![python.program, source, "spin"]);
        // The mutex inside the GIL, which is seldom taken, has no name in a stripped interpreter.
        let waits = blocked(&scratch, "spin");
        let others = waits.filter(|row| row.text("object") != "Python's GIL");
        assert!(
            others.len() < waits.len() / 2,
            "{:?}",
            waits.counts("object")
        );
        assert!(others.iter().all(|row| row.text("stack").contains("_lock")));
    });
}

#[test]
fn threads_that_python_abandons_at_its_exit_keep_their_frames() {
    let (scratch, source) = (Scratch::new(), workload_source("waits/contended.py"));
    let mut program = Guard::start(args!["/usr/bin/python3", source]);
    program.wait_for("ready");
    let mut caliper = scratch.start(args!["offcpu", program.pid()]);
    program.stdin().write_all(b"\n\n").unwrap();
    caliper.wait().exits(0);
    let waits = blocked(&scratch, "await_work").filter(|row| row.get("idle") == true);
    assert_eq!(waits.len(), 16);
}

/// On a busy host these programs wait mostly for a CPU, and the report rightly leads with that.
mod accuracy {
    use super::*;

    /// Its threads yield before they wait for a lock.
    #[test]
    fn the_same_holds_in_free_threaded_python() {
        for_each("python", |python| {
            if python.name.ends_with('t') {
                assert_pythons_lock_found(&python.program);
            }
        });
    }

    #[test]
    fn a_loop_of_short_syncs_is_found_with_its_file() {
        let scratch = Scratch::new();
        if !has_disk(&scratch) {
            skip!("the temporary folder is on no disk");
        }
        scratch.ok(args!["offcpu", waiter(), "journal", 1000]);
        let path = scratch.join("journal").display().to_string();
        let syncs = under(&scratch.table("samples"), "append_record").having("reason", "disk");
        assert!(
            syncs.share(|row| row.get("object") == &*path) > 0.9,
            "{syncs:?}"
        );
        let advice = words(&scratch.ok(args!["advise"]).stdout);
        assert_tells(&advice, &["[disk-waits]", &path, "in append_record"]);
    }

    #[test]
    fn redis_that_syncs_each_write_is_explained_on_the_first_screen() {
        let scratch = Scratch::new();
        if !has_disk(&scratch) {
            skip!("the temporary folder is on no disk");
        }
        let socket = scratch.join("socket");
        let options = args!["--port", 0, "--unixsocket", socket, "--dir", scratch.path()];
        let syncing = args!["--appendonly", "yes", "--appendfsync", "always"];
        let server = Guard::start([args!["redis-server"], options, syncing].concat());
        wait_until("redis listens", || socket.exists());
        let mut caliper = scratch.start(args!["offcpu", server.pid()]);
        tool(
            "redis-benchmark",
            args!["-s", socket, "-t", "set", "-n", 3000, "-c", 2],
        );
        let screen = opening(&caliper.interrupt().exits(0));
        assert_tells(
            &screen,
            &["Waiting for", ".aof) in flushAppendOnlyFile", "Idle"],
        );
    }

    #[test]
    fn postgresql_with_one_hot_row_is_explained_on_the_first_screen() {
        let (scratch, script) = (Scratch::new(), workload_source("waits/hot_row.sh"));
        let mut server = Guard::spawn(scratch.program("sh").args(args![script, 2]));
        let mut caliper = scratch.start(args!["offcpu", server.number_before("ready")]);
        server.stdin().write_all(b"\n").unwrap();
        server.wait_for("done");
        let screen = opening(&caliper.interrupt().exits(0));
        server.wait().exits(0);
        assert_tells(
            &screen,
            &[
                "Waiting for",
                "a lock in XactLockTableWait",
                "held by",
                "Idle",
            ],
        );
        assert_tells(&screen, &["Finding Threads wait for each other's locks"]);
    }
}
