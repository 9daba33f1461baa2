//! The frames of Python, Java, JavaScript, PHP and Ruby.

mod every_language;
mod hostile;
mod installed;
mod java;
mod node;
mod php;
mod python;
mod real_programs;
mod ruby;
mod shares;

use std::ffi::OsString;
use std::io::Write;

pub use installed::{Runtime, for_each};

use crate::support::{Guard, Row, Scratch, Table, args};

/// A frame of a sample.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Frame<'a> {
    function: &'a str,
    language: &'a str,
    file: &'a str,
    line: i64,
}

/// Root first, with the inlined calls.
fn frames(sample: &Row) -> Vec<Frame<'_>> {
    let frames = sample.get("frames").as_array().unwrap().iter();
    let frames = frames.map(|frame| Frame {
        function: frame["function"].as_str().unwrap(),
        language: frame["language"].as_str().unwrap(),
        file: frame["file"].as_str().unwrap_or(""),
        line: frame["line"].as_i64().unwrap_or(0),
    });
    frames.collect()
}

/// Those that are neither native nor the kernel's.
fn runtime_frames(sample: &Row) -> Vec<Frame<'_>> {
    let mut frames = frames(sample);
    frames.retain(|frame| !["native", "kernel"].contains(&frame.language));
    frames
}

fn runtime_stack(sample: &Row) -> Vec<&str> {
    runtime_frames(sample)
        .iter()
        .map(|frame| frame.function)
        .collect()
}

/// The samples of one call in `shapes`. However busy the machine is, Caliper knows the runtime before
/// the call, and is done before the process ends.
#[track_caller]
pub fn profile(
    runtime: &Runtime,
    options: Vec<OsString>,
    flags: &[&str],
    function: &str,
    number: u32,
) -> Table {
    let scratch = Scratch::new();
    let command = [
        runtime.command(&scratch, flags, "shapes"),
        args![function, number],
    ]
    .concat();
    profile_command(&scratch, options, command)
}

#[track_caller]
fn profile_command(scratch: &Scratch, options: Vec<OsString>, command: Vec<OsString>) -> Table {
    let mut program = Guard::start([command, args!["pause"]].concat());
    program.wait_for("ready");
    let mut caliper = scratch.start([options, args!["-r", "none", program.pid()]].concat());
    program.stdin().write_all(b"\n").unwrap();
    program.wait_for("done");
    caliper.interrupt().exits(0);
    scratch.table("samples")
}

/// The samples that have this function in their stacks, of which there must be some.
#[track_caller]
pub fn under(samples: &Table, function: &str) -> Table {
    let under = samples.filter(|row| row.stack().contains(&function));
    assert!(
        under.len() >= 20,
        "{function} is in {} samples: {:#?}",
        under.len(),
        samples.counts("function")
    );
    under
}

/// Asserts that the stacks which have the last of these functions are whole, and have the others before
/// it in this order. A sample may catch a frame half made, so one in a hundred is let off.
#[track_caller]
fn assert_calls(samples: &Table, path: &[&str]) {
    let samples = under(samples, path[path.len() - 1]);
    let wrong = samples.filter(|row| {
        let mut stack = row.stack().into_iter();
        row.text("stack_status") != "complete"
            || !path
                .iter()
                .all(|wanted| stack.any(|function| function == *wanted))
    });
    assert!(
        wrong.len() <= samples.len().div_ceil(100),
        "of {}, these lack {path:?} or are {:?}: {:#?}",
        samples.len(),
        wrong.counts("stack_status"),
        wrong.counts("stack")
    );
}

/// Asserts that so many of the functions `made_00`, `made_01`... have samples, each after those of the last.
#[track_caller]
fn assert_made_in_turn(samples: &Table, at_least: usize) {
    let made = |row| {
        runtime_stack(row)
            .iter()
            .find_map(|name| name.split_once("made_")?.1.parse().ok())
    };
    let mut timed = Vec::from_iter(
        samples
            .iter()
            .filter_map(|row| Some((row.text("time"), made(row)?))),
    );
    timed.sort();
    let mut numbers: Vec<usize> = timed.into_iter().map(|(_, number)| number).collect();
    numbers.dedup();
    assert!(
        numbers.is_sorted() && numbers.len() >= at_least,
        "{numbers:?}"
    );
}
