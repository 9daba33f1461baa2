//! `ecount` and `-m`.

use nix::sys::signal::Signal;

use super::{toucher, waiter};
use crate::support::{
    Build, Cgroup, Guard, Scratch, Table, args, assert_accurate, assert_near, assert_within,
    retry_if_stolen, run, spinner,
};

fn total(counters: &Table, event: &str) -> f64 {
    counters.having("event", event).sum("count") as f64
}

fn task_clock_ms(counters: &Table) -> f64 {
    total(counters, "task-clock") / 1e6
}

fn faults(pages: u32) -> f64 {
    let scratch = Scratch::new();
    scratch.ok(args!["ecount", toucher(), pages]);
    total(&scratch.table("counters"), "page-faults")
}

mod smoke {
    use super::*;

    #[test]
    fn touching_50000_more_pages_gives_50000_more_faults() {
        assert_near("the difference", faults(50_001) - faults(1), 50_000.0, 25.0);
    }
}

#[test]
fn faults_agree_with_perf_stat() {
    let scratch = Scratch::new();
    let words = args!["stat", "-x,", "-e", "page-faults", toucher(), 50_000];
    let perf = run(scratch.program("perf").args(words)).exits(0).stderr;
    let expected = perf.split(',').next().unwrap().parse().unwrap();
    assert_near("faults", faults(50_000), expected, 25.0);
}

#[test]
fn every_short_lived_child_has_its_own_counts() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 200); do \"$0\" 2; done";
    scratch.ok(args!["ecount", "sh", "-c", script, spinner("brief")]);
    let counters = scratch.table("counters").having("process", "brief");
    let times = counters.having("event", "task-clock");
    assert_eq!(times.len(), 200);
    assert!(
        times.iter().all(|row| row.int("count") >= 1_500_000),
        "{times:?}"
    );
    let faults = counters.having("event", "page-faults");
    assert!(
        faults
            .iter()
            .all(|row| (30..300).contains(&row.int("count"))),
        "{faults:?}"
    );
    assert!(counters.iter().all(|row| row.get("running_share") == 1.0));
    assert!(scratch.table("samples").is_empty());
}

mod accuracy {
    use super::*;

    #[test]
    fn metrics_are_counted_beside_sampling() {
        retry_if_stolen(|| {
            let (scratch, program) = (Scratch::new(), waiter());

            scratch.ok(args!["-m", "cs,task-clock", program, "rhythm"]);

            let counters = scratch.table("counters");
            assert_eq!(
                counters.distinct("event"),
                ["context-switches", "task-clock"]
            );
            assert!(total(&counters, "context-switches") >= 100.0);
            assert_accurate("CPU time", task_clock_ms(&counters), 1000.0);
            scratch.table("samples").assert_time("work", 1000.0);
        });
    }

    #[test]
    fn an_attached_run_counts_a_thread_that_outlives_it() {
        retry_if_stolen(|| {
            let scratch = Scratch::new();
            let target = Guard::start(args![spinner("endless"), 600_000]);
            target.signal(Signal::SIGSTOP);

            let mut caliper = scratch.start(args!["ecount", target.pid()]);
            let before = target.cpu_ms();
            target.signal(Signal::SIGCONT);
            crate::support::wait_until("it has run", || target.cpu_ms() > before + 1000.0);
            // It is still on its CPU when the run ends, which takes Caliper a moment.
            let least = target.cpu_ms() - before;
            caliper.interrupt().exits(0);
            let most = target.cpu_ms() - before;
            let counted = task_clock_ms(&scratch.table("counters"));
            assert_within("CPU time", counted, 0.95 * least..=1.05 * most);
        });
    }

    #[test]
    fn a_cgroup_and_the_filters_decide_what_is_counted() {
        retry_if_stolen(|| {
            let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
            let (inside, rejected) = (spinner("inside"), spinner("rejected"));
            let _outside = Guard::start(args![spinner("outside"), 600_000]);
            let mut caliper =
                scratch.start(args!["ecount", "--cgroup", cgroup.path(), "-p", "*side"]);

            cgroup.start(args![inside, 500]).wait().exits(0);

            cgroup.start(args![rejected, 200]).wait().exits(0);
            caliper.interrupt().exits(0);
            let counters = scratch.table("counters");
            assert_eq!(counters.distinct("process"), ["inside"]);
            assert_accurate("CPU time", task_clock_ms(&counters), 500.0);
        });
    }

    #[test]
    fn thread_include_counts_only_the_threads_of_that_name() {
        retry_if_stolen(|| {
            let scratch = Scratch::new();
            let mut crew = Guard::start(args![Build::c("crew.c").path(), 500]);
            crew.wait_for("ready");
            let mut caliper =
                scratch.start(args!["ecount", "--thread-include", "writer-*", crew.pid()]);

            crew.wait().exits(0);

            caliper.wait().exits(0);
            assert_accurate("CPU time", task_clock_ms(&scratch.table("counters")), 500.0);
        });
    }
}
