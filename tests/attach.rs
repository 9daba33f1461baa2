//! Attaching to running processes, and choosing threads.

use std::ffi::OsString;

use crate::support::{Build, FAULTS, Guard, Output, Scratch, Table, args, is_running, wait_until};

/// Attaches to a waiting `crew` with the words that its PID and a thread's ID make, and lets it run.
fn measure_crew(words: impl Fn(u32, u32) -> Vec<OsString>) -> (Table, Output) {
    let scratch = Scratch::new();
    let mut crew = Guard::start(args![Build::c("crew.c").path(), 100]);
    let thread = crew.number_before("ready");
    let mut caliper = scratch.start([words(crew.pid(), thread), args!["-s", FAULTS]].concat());
    crew.wait().exits(0);
    let output = caliper.wait().exits(0);
    (scratch.table("samples"), output)
}

fn assert_whole_crew(samples: &Table) {
    for function in ["in_reader", "in_writer", "in_old_child", "in_new_child"] {
        samples.assert_faults(function, 100);
    }
}

mod smoke {
    use super::*;

    #[test]
    fn attaching_takes_in_all_threads_and_descendants_until_they_end() {
        assert_whole_crew(&measure_crew(|pid, _| args![pid]).0);
    }
}

#[test]
fn a_thread_id_stands_for_its_process() {
    let (samples, output) =
        measure_crew(|pid, thread| args!["--attach", format!("{thread},{pid}")]);
    output.says("is a thread of process");
    assert_whole_crew(&samples);
}

#[test]
fn thread_include_measures_only_the_threads_of_that_name() {
    let (samples, _) = measure_crew(|pid, _| args!["fprof", "--thread-include", "writer-*", pid]);
    assert_eq!(samples.distinct("thread"), ["writer-0"]);
    samples.assert_faults("in_writer", 100);
}

#[test]
fn several_pids_may_be_followed_by_options() {
    let scratch = Scratch::new();
    let targets = [(); 3].map(|()| Guard::start(args!["cat"]));
    let pids = targets.each_ref().map(Guard::pid);
    scratch.ok(args![
        pids[0],
        format!("{}\n{}", pids[1], pids[2]),
        "-e",
        "50ms"
    ]);
    let processes = scratch.table("processes");
    assert_eq!(processes.len(), 3);
    assert!(
        pids.iter()
            .all(|&pid| processes.iter().any(|row| row.int("pid") == i64::from(pid)))
    );
    assert!(targets.iter().all(Guard::is_running));
}

#[test]
fn a_process_that_is_gone_is_refused() {
    let scratch = Scratch::new();
    scratch
        .caliper(args![99_999_999])
        .exits(125)
        .says("no such process");
    let zombie = Guard::start(args!["true"]);
    wait_until("it has exited", || !is_running(zombie.pid()));
    scratch
        .caliper(args![zombie.pid()])
        .exits(125)
        .says("already exited");
}
