//! What is particular to CPython.

use super::{
    Runtime, assert_calls, assert_made_in_turn, for_each, frames, profile, profile_command, under,
};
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
        let lacking = samples.filter(|row| row.get("lacks_runtime_frames") == true);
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
    let script = "import time
def work():
    while time.process_time() < 0.5: sorted(range(99), key=lambda n: -n)
print('ready', flush=True), input(), work(), print('done', flush=True), input()";
    let variables = [("PYTHONHOME", &*home), ("LD_LIBRARY_PATH", scratch.path())];
    let variables = variables.map(|(name, value)| format!("{name}={}", value.display()));
    let samples = profile_command(
        &scratch,
        args![],
        args!["env", variables[0], variables[1], embedder, script],
    );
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
    use crate::runtimes::{Runtime, assert_calls, profile_command, runtime_frames};
    use crate::support::{FAULTS, Scratch, args, assert_within};

    /// A guest has Debian's Python too, with none of its library but the encodings.
    #[test]
    fn python_has_its_frames_among_the_native_ones() {
        let (scratch, python) = (Scratch::new(), Runtime::named("python-debian"));
        let command = args![
            "/usr/bin/python3.11",
            "-S",
            "-B",
            python.source("shapes"),
            "touch",
            10
        ];
        let samples = profile_command(&scratch, args!["traps", "-s", FAULTS], command);
        let touching = samples.filter(|row| {
            let innermost = runtime_frames(row)
                .pop()
                .map(|frame| (frame.function, frame.line));
            innermost == Some(("touch", python.line("shapes", "in touch")))
        });
        let what = format!(
            "among {:#?}, the faults of 10 strings of 101 pages",
            samples.counts("stack")
        );
        assert_within(&what, touching.len() as f64, 1000.0..=1015.0);
        // Such a burst can fill the ring with copies, which costs native frames alone.
        let whole = touching.filter(|row| row.text("stack_status") != "copy_truncated");
        assert_calls(
            &whole,
            &[
                "Py_BytesMain",
                "_PyEval_EvalFrameDefault",
                "<module>",
                "touch",
            ],
        );
    }
}
