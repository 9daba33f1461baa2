//! `overview`.

use super::{under, waiter, weight_ms};
use crate::support::{
    Guard, Scratch, args, assert_accurate, guest_only, has_pmu, needs_two_cpus, retry_if_stolen,
    run, spinner,
};

fn assert_says_what_is_left_out(report: &str) {
    let says_so = report
        .lines()
        .any(|line| line.contains("dcache") && line.contains("left out"));
    assert!(says_so || has_pmu(), "{report}");
}

#[test]
fn each_phase_takes_its_own_sampling_spec() {
    let scratch = Scratch::new();
    let line = "overview -o rpt --switch-interval 3 --fprof-sampling-spec 1000000 \
        --dcache-sampling-spec 20000,5%,DATA_EAR_EVENTS --cstack-sampling-spec 250ms";
    let words = line.split(' ').map(Into::into).collect();
    scratch.ok([words, args![waiter(), "rhythm"]].concat());
    assert_says_what_is_left_out(&scratch.read("rpt"));
    let runs = scratch.table("runs");
    assert_eq!(
        runs.having("event", "wall-clock").only().int("period"),
        250_000_000
    );
    assert!(scratch.read("rpt").contains("work"));
}

mod guest {
    use super::*;

    #[test]
    fn the_whole_host_gets_an_overview_without_cstack() {
        let program = spinner("endless");
        guest_only!();
        let scratch = Scratch::new();
        let endless = Guard::start(args![program, 600_000]);
        scratch.ok(args!["overview", "-w", "-e", 3, "-o", "rpt"]);
        drop(endless);
        assert_says_what_is_left_out(&scratch.read("rpt"));
        assert!(scratch.read("rpt").contains("endless"));
        scratch.table("runs").assert_lacks("event", "wall-clock");
    }
}

mod accuracy {
    use super::*;

    #[test]
    fn the_phases_take_turns_and_each_has_its_active_time() {
        retry_if_stolen(|| {
            let scratch = Scratch::new();
            // On the target's CPU, the task iterator would get some of the timer's samples.
            needs_two_cpus!();
            let target = Guard::start(args!["taskset", "-c", 1, spinner("endless"), 600_000]);
            let words = args![
                "overview",
                "--switch-interval",
                0.5,
                "--cstack-sampling-spec",
                "5ms",
                "-e",
                3,
                target.pid()
            ];
            let report = run(&mut scratch.command_on_cpu(0, words)).exits(0).stdout;
            assert_says_what_is_left_out(&report);
            let (runs, samples) = (scratch.table("runs"), scratch.table("samples"));
            let share_ms = if runs.len() > 2 { 1000.0 } else { 1500.0 };
            for run in runs.iter() {
                assert_accurate(
                    run.text("event"),
                    run.int("active_ns") as f64 / 1e6,
                    share_ms,
                );
            }
            let wall = samples.having("event", "wall-clock");
            let active_ms = runs.having("event", "wall-clock").only().int("active_ns") as f64 / 1e6;
            assert_accurate("its wall time", weight_ms(&under(&wall, "main")), active_ms);
            let flat = samples.having("event", runs[0].text("event"));
            assert_eq!(flat.distinct("stack_status"), ["not_walked"]);
            // In time order, the events change only at the turns.
            let mut in_order = Vec::from_iter(
                samples
                    .iter()
                    .map(|row| (row.text("time"), row.text("event") == "wall-clock")),
            );
            in_order.sort_unstable();
            in_order.dedup_by_key(|(_, is_wall)| *is_wall);
            assert!((3..=7).contains(&in_order.len()), "{in_order:?}");
        });
    }
}
