//! The kernel's tracepoints as events.

use std::ffi::OsString;

use crate::support::{Build, Scratch, args, assert_near};

const GETPPID: &str = "syscalls:sys_enter_getppid";

/// It calls `getppid` 1,000 times in the mode `system`, and sleeps 15 times in `jumps`.
fn measure(options: Vec<OsString>, mode: &str) -> Scratch {
    let (scratch, program) = (Scratch::new(), Build::cpp("waits/timed.cpp").path());
    scratch.ok([options, args![program, mode]].concat());
    scratch
}

mod smoke {
    use super::*;

    #[test]
    fn each_hit_is_sampled_with_its_stack_and_counted() {
        let scratch = measure(
            args!["-s", format!("1,,{GETPPID}"), "-m", GETPPID],
            "system",
        );
        let samples = scratch.table("samples");
        assert_eq!((samples.len(), samples.sum("weight")), (1000, 1000));
        assert_eq!(samples.distinct("event"), [GETPPID]);
        assert!(
            samples.iter().all(|row| row.stack().contains(&"main")),
            "{:?}",
            samples.counts("stack")
        );
        assert_eq!(
            scratch
                .table("counters")
                .having("event", GETPPID)
                .sum("count"),
            1000
        );
    }

    #[test]
    fn a_context_switch_belongs_to_the_thread_that_leaves() {
        let options = args!["-s", "1,,sched:sched_switch", "-m", "sched:sched_switch"];
        let scratch = measure(options, "jumps");
        let (samples, counters) = (scratch.table("samples"), scratch.table("counters"));
        let sleeps = samples.filter(|row| row.stack().contains(&"do_nanosleep_[k]"));
        assert_eq!(sleeps.len(), 15, "{:?}", samples.counts("stack"));
        assert!(sleeps.iter().all(|row| row.stack().contains(&"main")));
        assert_eq!(sleeps.distinct("function"), ["__schedule"]);
        assert_eq!(counters.sum("count"), samples.sum("weight"));
    }
}

#[test]
fn a_longer_period_gives_fewer_samples_of_the_same_weight() {
    for measurement in ["scgprof", "fprof"] {
        let scratch = measure(
            args![measurement, "-s", format!("10,20%,{GETPPID}")],
            "system",
        );
        let samples = scratch.table("samples");
        assert!(
            samples
                .iter()
                .all(|row| (8..=12).contains(&row.int("weight")))
        );
        // Each CPU may have an unfinished period.
        let cpus = scratch.table("runs").only().int("cpus");
        assert!((1000 - 11 * cpus..=1000).contains(&samples.sum("weight")));
        assert_near(
            "samples",
            samples.len() as f64,
            samples.sum("weight") as f64 / 10.0,
            10.0,
        );
    }
}

#[test]
fn perf_events_alone_sample_them_too() {
    let scratch = measure(
        args!["--collector", "perf", "-s", format!("1,,{GETPPID}")],
        "system",
    );
    // So many copies of a stack at once can fill the kernel's buffer.
    let kept = scratch.table("samples").sum("weight");
    assert!(kept > 0);
    assert_eq!(kept + scratch.table("runs").sum("lost"), 1000);
}

#[test]
fn info_lists_them_and_a_wrong_name_gets_the_right_one() {
    let scratch = Scratch::new();
    scratch
        .ok(args!["info"])
        .prints("`caliper info tracepoints` lists them");
    scratch
        .ok(args!["info", "tracepoints"])
        .prints("  sched:sched_switch\n")
        .prints(GETPPID);
    scratch
        .ok(args!["info", "sched:sched_switch"])
        .prints("type 2, config");
    for (spec, text) in [
        ("1,,sched:sched_swich", "did you mean `sched:sched_switch`"),
        ("1,,sched:...", "unknown event"),
        ("1,,sched:sched_switch:u", "always in the kernel"),
        ("1ms,,sched:sched_switch", "cannot be sampled by time"),
    ] {
        scratch
            .caliper(args!["-s", spec, "true"])
            .exits(2)
            .says(text);
    }
}
