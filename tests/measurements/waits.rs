//! `offcpu`.

use std::io::Write;

use super::{sleepers, under, waiter};
use crate::support::{Cgroup, Output, Row, Scratch, Table, args, skip, tool};

fn blocked(scratch: &Scratch, function: &str) -> Table {
    under(&scratch.table("waits"), function).having("state", "blocked")
}

/// The one long wait in a function, which the process's first thread has ended.
fn the_wait(mode: &str, function: &str) -> (Row, Output) {
    let scratch = Scratch::new();
    let output = scratch.ok(args!["offcpu", "--min-wait", "90ms", waiter(), mode]);
    let wait = blocked(&scratch, function).only().clone();
    assert_eq!(
        [wait.int("waker_pid"), wait.int("waker_tid")],
        [wait.int("pid"); 2]
    );
    assert_eq!(wait.text("stack_status"), "complete");
    (wait, output)
}

mod smoke {
    use super::*;

    #[test]
    fn a_hundred_sleeps_are_a_hundred_waits() {
        let scratch = Scratch::new();
        scratch
            .ok(args!["offcpu", waiter(), "rhythm"])
            .prints("sleep");
        let sleeps = scratch.table("waits").having("reason", "sleep");
        assert_eq!(sleeps.len(), 100);
        assert_eq!(
            under(&under(&sleeps, "nap"), "main").len(),
            100,
            "{:?}",
            sleeps.counts("stack")
        );
        assert_eq!(sleeps.distinct("stack_status"), ["complete"]);
        // The timer may have been set a while before the thread left the CPU.
        assert!(sleeps.sum("duration_ns") > 2_900_000_000);
        assert!(
            sleeps.iter().all(|row| row.is_null("waker_pid")),
            "{sleeps:?}"
        );
    }

    #[test]
    fn a_contended_mutex_is_a_lock_with_its_waker() {
        assert_eq!(the_wait("lock", "take_lock").0.text("reason"), "lock");
    }

    #[test]
    fn waits_across_the_edges_of_the_run_are_clipped_to_it() {
        let (scratch, mut target) = (Scratch::new(), sleepers(20));
        let mut caliper = scratch.start(args!["offcpu", target.pid()]);
        std::thread::sleep(std::time::Duration::from_millis(1000));
        target.stdin().write_all(b"x").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1000));
        caliper.interrupt().exits(0);

        let (asleep, run) = (blocked(&scratch, "asleep"), scratch.table("runs"));
        assert_eq!(asleep.len(), 20);
        let active_ns = run.only().int("active_ns");
        for wait in asleep.iter() {
            assert_eq!(wait.get("clipped"), true);
            assert!(
                wait.int("duration_ns").abs_diff(active_ns) < active_ns as u64 / 10,
                "{wait:?}"
            );
        }
        let reads = blocked(&scratch, "main").having("reason", "pipe");
        let [first, last] = &reads[..] else {
            panic!("{reads:?}")
        };
        assert!(first.get("clipped") == true && last.get("clipped") == true);
        assert_eq!(first.int("waker_pid"), i64::from(std::process::id()));
        assert!(last.is_null("waker_pid"));
        assert_eq!(blocked(&scratch, "nap").only().get("clipped"), false);
    }
}

#[test]
fn a_thread_that_wakes_on_another_cpu_is_timed_correctly() {
    let (wait, output) = the_wait("pipe", "read_pipe");
    assert_eq!(wait.text("reason"), "pipe");
    let seen_us: i64 = output.stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(
        (100_000..=seen_us).contains(&(wait.int("duration_ns") / 1000)),
        "{wait:?}, {seen_us}"
    );
}

#[test]
fn a_poll_takes_its_reason_from_what_ended_it() {
    assert_eq!(
        the_wait("socket", "poll_socket").0.text("reason"),
        "network"
    );
}

#[test]
fn a_synchronous_write_waits_for_the_disk() {
    let scratch = Scratch::new();
    if tool("stat", args!["-f", "-c", "%T", scratch.path()]).contains("tmpfs") {
        skip!("the temporary folder is on no disk");
    }
    scratch.ok(args!["offcpu", "--min-wait", "10us", waiter(), "disk"]);
    let waits = blocked(&scratch, "write_through");
    assert!(
        waits.having("reason", "disk").len() >= 4,
        "{:?}",
        waits.counts("stack")
    );
}

#[test]
fn two_spinners_on_one_cpu_wait_in_the_run_queue() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut caliper = scratch.start(args![
        "offcpu",
        "--min-wait",
        "100us",
        "--cgroup",
        cgroup.path()
    ]);
    cgroup.start(args![waiter(), "rivals", 500]).wait().exits(0);
    caliper.interrupt().exits(0);
    let waits = under(&scratch.table("waits"), "rival");
    assert_eq!(waits.distinct("reason"), ["runqueue"]);
    assert_eq!(waits.distinct("state"), ["runnable"]);
    assert!(waits.sum("duration_ns") > 800_000_000);
}

#[test]
fn shorter_waits_are_left_out() {
    let scratch = Scratch::new();
    scratch.ok(args!["offcpu", "--min-wait", "10s", waiter(), "deep"]);
    assert!(scratch.table("waits").is_empty());
}

#[test]
fn deep_stacks_and_copies_give_the_same_waits() {
    for unwind in ["auto", "copy"] {
        let scratch = Scratch::new();
        scratch.ok(args!["offcpu", "--unwind", unwind, waiter(), "deep"]);
        let sleeps = blocked(&scratch, "nap").having("stack_status", "complete");
        let depth = |row: &Row| {
            row.stack()
                .iter()
                .filter(|&&name| name == "descend")
                .count()
        };
        assert_eq!(
            Vec::from_iter(sleeps.iter().map(depth)),
            [101, 401].repeat(5)
        );
    }
}
