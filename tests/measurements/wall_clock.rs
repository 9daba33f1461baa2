//! `cstack`.

use super::{sleepers, under, waiter, weight_ms};
use crate::support::{
    Cgroup, Scratch, args, assert_accurate, needs_two_cpus, retry_if_stolen, run,
};

mod smoke {
    use super::*;

    /// The task iterator waits for that lock in the middle of a copy, and the mappings wake the
    /// reader meanwhile. On one CPU, a reader that did not sleep again would keep it waiting for ever.
    #[test]
    fn a_run_on_one_cpu_ends_though_the_target_keeps_locking_its_memory() {
        let scratch = Scratch::new();
        let words = args!["cstack", "-r", "none", "-s", "5ms", "--unwind", "copy"];
        run(scratch
            .command_on_cpu(0, words)
            .args(args![waiter(), "memory"]))
        .exits(0);
        let asleep = under(&scratch.table("samples"), "asleep").having("state", "blocked");
        assert_eq!(asleep.distinct("stack_status"), ["complete"]);
    }

    mod accuracy {
        use super::*;

        /// Time spent waiting for a CPU depends on what else runs, so it is left out of the share.
        #[test]
        fn sleeping_30_ms_and_working_10_is_75_percent_blocked() {
            retry_if_stolen(|| {
                let scratch = Scratch::new();
                scratch
                    .ok(args!["cstack", "-s", "5ms", waiter(), "rhythm"])
                    .prints("blocked");
                let samples = scratch
                    .table("samples")
                    .filter(|row| row.text("state") != "runnable");
                let blocked = samples.having("state", "blocked");
                assert_accurate(
                    "the blocked share",
                    weight_ms(&blocked) / weight_ms(&samples),
                    0.75,
                );
                assert_accurate(
                    "the blocked time",
                    weight_ms(&under(&blocked, "nap")),
                    3000.0,
                );
                let whole =
                    under(&under(&blocked, "nap"), "main").having("stack_status", "complete");
                assert!(
                    weight_ms(&whole) > 0.95 * weight_ms(&blocked),
                    "{:?}",
                    blocked.counts("stack")
                );
                assert!(blocked.iter().all(|row| row.is_null("cpu_ns")));
                let running = samples.having("state", "running");
                assert!(weight_ms(&under(&running, "work")) > 0.95 * weight_ms(&running));
            });
        }
    }
}

mod accuracy {
    use super::*;

    /// Caliper has the other CPU. On theirs, the task iterator would get some of the timer's
    /// samples, and chance would decide how many.
    #[test]
    fn two_spinners_on_one_cpu_are_runnable_and_never_blocked() {
        retry_if_stolen(|| {
            needs_two_cpus!();
            let scratch = Scratch::new();
            let mut command = scratch.command_on_cpu(0, args!["cstack", "-s", "1ms"]);
            command.args(args!["taskset", "-c", 1, waiter(), "rivals", 500]);
            run(&mut command).exits(0);
            let rivals = under(&scratch.table("samples"), "rival");
            assert_eq!(rivals.distinct("state"), ["runnable", "running"]);
            assert_accurate(
                "the running time",
                weight_ms(&rivals.having("state", "running")),
                1000.0,
            );
            assert!(weight_ms(&rivals.having("state", "runnable")) > 950.0);
        });
    }

    /// The task iterator takes the CPU from one of them, which must not be counted as waiting for it as well.
    /// Caliper's own time on that CPU is in neither state. The long period keeps its real-time
    /// threads brief, the wide variation keeps them out of step with the timer, and the priority of
    /// the two holds back its other threads.
    #[test]
    fn the_states_of_a_thread_add_up_to_its_life() {
        retry_if_stolen(|| {
            let scratch = Scratch::new();
            let mut command = scratch.command_on_cpu(0, args!["cstack", "-s", "20ms,40%"]);
            command.args(args!["nice", "-n", -20, waiter(), "rivals", 3000]);
            run(&mut command).exits(0);
            let samples = scratch.table("samples");
            // The first thread waits for as long as the two live.
            let life = weight_ms(&samples.filter(|row| row.int("tid") == row.int("pid")));
            assert_accurate(
                "their time",
                weight_ms(&under(&samples, "rival")) / life,
                2.0,
            );
        });
    }

    #[test]
    fn threads_that_were_already_asleep_have_whole_stacks() {
        retry_if_stolen(|| {
            let (scratch, cgroup, target) = (Scratch::new(), Cgroup::new(), sleepers(300));
            cgroup.add(target.pid());
            for how in [args![target.pid()], args!["--cgroup", cgroup.path()]] {
                scratch.ok([args!["cstack", "-s", "25ms", "-e", 2], how].concat());
                let samples = scratch.table("samples");
                assert_eq!(samples.distinct("state"), ["blocked"]);
                assert_eq!(samples.distinct("stack_status"), ["complete"]);
                let active_ms = scratch.table("runs").only().int("active_ns") as f64 / 1e6;
                assert_accurate(
                    "threads",
                    weight_ms(&under(&samples, "asleep")) / active_ms,
                    300.0,
                );
            }
        });
    }
}
