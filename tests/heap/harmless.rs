//! The probes change nothing but the speed of the target, and nothing at all of another process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use caliper_sys::procfs;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{feed, sums, three, under};
use crate::support::{Build, Guard, Scratch, args, assert_within, run, wait_until};

/// How many bytes of a process's code are not those of its files.
pub fn breakpoints(pid: u32) -> usize {
    let memory = procfs::memory(pid).unwrap();
    let regions = procfs::executable_regions(pid, |region| region).unwrap();
    let changed = regions.iter().filter_map(|region| {
        let length = (region.range.end - region.range.start) as usize;
        let (mut mapped, mut stored) = (vec![0; length], vec![0; length]);
        File::open(&region.path)
            .ok()?
            .read_at(&mut stored, region.offset)
            .unwrap();
        memory
            .read_exact_at(&mut mapped, region.range.start)
            .unwrap();
        Some(mapped.iter().zip(&stored).filter(|(a, b)| a != b).count())
    });
    changed.sum()
}

#[test]
fn exceptions_longjmp_and_signals_work_as_they_do_unmeasured() {
    for library in ["-lstdc++", "-ltcmalloc_minimal"] {
        let (scratch, program) = (
            Scratch::new(),
            Build::cpp("heap/jumps.cpp").flag(library).path(),
        );
        let unmeasured = run(&mut scratch.program(&program))
            .exits(3)
            .prints("100 errors")
            .prints("100 signals");
        let measured = scratch.caliper(args!["heap", "-s", 1, "-o", "report", program]);
        assert_eq!(measured.exits(3).stdout, unmeasured.stdout);
        let sums = sums(&scratch);
        assert_eq!(
            under(&sums, "live", "kept_after").sum("bytes"),
            300_000,
            "{library}"
        );
        // No request that was refused is among them.
        assert_within("all bytes", sums.sum("bytes") as f64, 6e5..=1e6);
    }
}

#[test]
fn another_process_with_the_same_files_has_no_probe_and_killing_caliper_leaves_none() {
    let words = args![three(), "attach", 100_000];
    let (scratch, mut target, outside) = (
        Scratch::new(),
        Guard::start(words.clone()),
        Guard::start(words.clone()),
    );
    target.wait_for("ready");
    outside.wait_for("ready");
    let mut caliper = scratch.start(args!["heap", "--max-slowdown", "none", target.pid()]);
    let later = Guard::start(words);
    later.wait_for("ready");
    feed(&mut target, "round 1");
    assert!(breakpoints(target.pid()) > 0);
    assert_eq!(
        [breakpoints(outside.pid()), breakpoints(later.pid())],
        [0, 0]
    );
    caliper.signal(Signal::SIGKILL);
    caliper.wait();
    wait_until("the probes are gone", || breakpoints(target.pid()) == 0);
    feed(&mut target, "round 2");
    target.wait().exits(0);
}

/// Gives the program's PID too.
fn launch_waiting(scratch: &Scratch) -> (Guard, u32) {
    let script = r#"echo $$ pid; exec "$0" attach 100000"#;
    let caliper = scratch.start(args!["heap", "sh", "-c", script, three()]);
    caliper.wait_for("ready");
    let pid = caliper.number_before("pid");
    (caliper, pid)
}

#[test]
fn a_launched_program_goes_on_untraced_and_without_probes_when_caliper_is_killed() {
    let scratch = Scratch::new();
    let (mut caliper, pid) = launch_waiting(&scratch);
    assert!(breakpoints(pid) > 0);
    caliper.signal(Signal::SIGKILL);
    wait_until("the probes are gone", || breakpoints(pid) == 0);
    wait_until("it is not traced", || {
        procfs::status_numbers(pid, "TracerPid") == [0]
    });
    std::io::Write::write_all(caliper.stdin(), b"\n").unwrap();
    wait_until("it has worked on", || caliper.stdout().contains("round 1"));
}

#[test]
fn a_launched_program_stops_continues_and_dies_by_signals() {
    let scratch = Scratch::new();
    let (mut caliper, pid) = launch_waiting(&scratch);
    let signal = |signal| kill(Pid::from_raw(pid as i32), signal).unwrap();
    let is_stopped = || {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .unwrap()
            .contains("stop")
    };
    signal(Signal::SIGSTOP);
    wait_until("it has stopped", is_stopped);
    std::io::Write::write_all(caliper.stdin(), b"\n").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(is_stopped() && !caliper.stdout().contains("round 1"));
    signal(Signal::SIGCONT);
    caliper.wait_for("round 1");
    signal(Signal::SIGTERM);
    caliper.wait_with_stdin_open().exits(143);
}

#[test]
fn what_caliper_loses_while_it_is_stopped_is_counted_and_is_no_leak() {
    let (scratch, mut target) = (
        Scratch::new(),
        Guard::start(args![three(), "attach", 10_000]),
    );
    target.wait_for("ready");
    // With a budget no sample waits for room. While Caliper is stopped, it cannot be enforced.
    let mut caliper = scratch.start(args![
        "heap",
        "-s",
        1,
        "--max-slowdown",
        "1000000%",
        target.pid()
    ]);
    caliper.signal(Signal::SIGSTOP);
    feed(&mut target, "round 1");
    caliper.signal(Signal::SIGCONT);
    caliper.interrupt();
    let (sums, runs) = (sums(&scratch), scratch.table("runs"));
    let run = runs.having("event", "allocated");
    assert!(run.sum("lost") > 0 && run.sum("samples") > 0);
    assert_eq!(run.sum("lost") + run.sum("samples"), 100_000);
    assert_eq!(
        sums.having("event", "live")
            .filter(|row| row.text("function") != "one")
            .len(),
        0
    );
}
