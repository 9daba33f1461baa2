//! What is particular to CPython.

use super::{Runtime, assert_calls, assert_made_in_turn, for_each, frames, profile, under};
use crate::support::{Build, Scratch, args, tool};

#[test]
fn a_thread_that_has_released_the_lock_has_its_frames() {
    for_each("python", |runtime| {
        let samples = profile(runtime, args![], &[], "without_lock", 300);
        assert_calls(&samples, &["squeeze", "deflate"]);
    });
}

#[test]
fn a_generator_is_under_its_consumer() {
    for_each("python", |runtime| {
        assert_calls(
            &profile(runtime, args![], &[], "generator", 300),
            &["<module>", "generator", "produce", "spin"],
        );
    });
}

#[test]
fn a_running_task_is_under_its_event_loop() {
    for_each("python", |runtime| {
        assert_calls(
            &profile(runtime, args![], &[], "task", 300),
            &["task", "serve", "handle", "spin"],
        );
    });
}

#[test]
fn a_callback_is_under_the_c_function_that_calls_it() {
    for_each("python", |runtime| {
        let samples = profile(runtime, args![], &[], "callback", 200);
        assert_calls(
            &samples,
            &["callback", "ffi_call", "qsort_r", "compare", "spin"],
        );
    });
}

#[test]
fn a_forked_worker_has_its_frames_from_its_first_sample() {
    for_each("python", |runtime| {
        let samples = profile(runtime, args![], &[], "forks", 10);
        assert_calls(&samples, &["forks", "worker", "spin"]);
        let parent = samples[0].int("pid");
        let lacking = samples
            .filter(|row| row.int("pid") != parent && row.get("lacks_runtime_frames") == true);
        assert!(lacking.is_empty(), "{:#?}", lacking.counts("stack"));
    });
}

#[test]
fn a_function_at_the_address_of_an_earlier_one_has_its_own_name() {
    for_each("python", |runtime| {
        let samples = profile(runtime, args![], &[], "replace", 30);
        assert_made_in_turn(&samples, 30);
    });
}

#[test]
fn a_stripped_library_in_another_program_has_its_frames() {
    let (scratch, home) = (
        Scratch::new(),
        Runtime::named("python-3.9").program.with_file_name(".."),
    );
    let library = home.join("lib/libpython3.9.so.1.0");
    if !library.exists() {
        crate::support::skip!("python-3.9 is not installed; that takes micromamba");
    }
    tool(
        "strip",
        args!["-o", scratch.join("libpython3.9.so.1.0"), library],
    );
    let embedder = Build::c("runtimes/embedder.c").flag(&library).path();
    let script = "import time\ndef work():\n  while time.process_time() < 0.5: sorted(range(99), key=lambda n: -n)\nwork()";
    let mut command = scratch.command(args![
        "-r",
        "none",
        "env",
        "LD_LIBRARY_PATH=.",
        embedder,
        script
    ]);
    crate::support::run(command.env("PYTHONHOME", home)).exits(0);
    let samples = scratch.table("samples");
    assert_calls(&samples, &["host_program", "<module>", "work", "<lambda>"]);
    for row in under(&samples, "<lambda>").iter() {
        let is_python = Vec::from_iter(frames(row).iter().map(|frame| frame.language == "python"));
        let runs = is_python
            .chunk_by(|one, next| one == next)
            .filter(|run| run[0]);
        assert!(
            runs.count() >= 2,
            "no native frames lie between: {:?}",
            row.stack()
        );
    }
}

mod smoke {
    use crate::runtimes::runtime_frames;
    use crate::support::{FAULTS, Scratch, args, assert_within, workload_source};

    /// A guest has Debian's Python too, with none of its library but the encodings.
    #[test]
    fn python_has_its_frames_among_the_native_ones() {
        let (scratch, script) = (Scratch::new(), workload_source("runtimes/shapes.py"));
        let python = args!["/usr/bin/python3.11", "-S", "-B", script];
        let program = crate::support::Guard::start([python, args!["on_request", 10]].concat());
        program.wait_for("ready");
        let mut caliper = scratch.start(args!["traps", "-r", "none", "-s", FAULTS, program.pid()]);
        program.signal(nix::sys::signal::Signal::SIGUSR1);
        caliper.wait().exits(0);
        let samples = scratch.table("samples").filter(|row| {
            let frames = Vec::from_iter(
                runtime_frames(row)
                    .iter()
                    .map(|frame| (frame.function, frame.line)),
            );
            let order = [
                "_PyEval_EvalFrameDefault",
                "<module>",
                "touch",
                "PyNumber_Multiply",
            ];
            let mut stack = row.stack().into_iter();
            frames.ends_with(&[("touch", 27)])
                && order
                    .iter()
                    .all(|wanted| stack.any(|function| function == *wanted))
                && row.text("stack_status") == "complete"
        });
        assert_within(
            "the faults of 10 strings of 101 pages",
            samples.len() as f64,
            1000.0..=1015.0,
        );
    }
}
