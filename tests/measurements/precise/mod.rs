//! The precise measurements. A probe hits in every process that maps its file, so each test probes
//! copies of its own, and never a library of the system.

mod blocks;
mod calls;
mod coverage;
mod harmless;
mod modules;

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::support::{Build, Guard, Scratch, args, tool};

fn own_copy(scratch: &Scratch, build: Build) -> PathBuf {
    let built = build.path();
    scratch.install(&built, built.file_name().unwrap())
}

fn fib(scratch: &Scratch) -> PathBuf {
    own_copy(scratch, Build::c("precise/fib.c").flag("-O0"))
}

/// `fib lines 15`, which makes 1,973 calls for each line.
fn waiting_fib(program: &Path) -> Guard {
    let process = Guard::start(args![program, "lines", 15]);
    process.wait_for("ready");
    process
}

fn feed(process: &mut Guard, word: &str) {
    writeln!(process.stdin(), "{word}").unwrap();
    process.wait_for(&format!("610 {word}"));
}

/// The calls of a function in the latest run.
#[track_caller]
fn calls(scratch: &Scratch, function: &str) -> i64 {
    let functions = scratch.table("functions");
    functions.having("function", function).only().int("calls")
}

/// Whether the start of a function is other in a process's memory than in its file.
fn is_probed(pid: u32, file: &Path, function: &str) -> bool {
    let symbols = tool("nm", args![file]);
    let line = symbols
        .lines()
        .find(|line| line.ends_with(&format!(" T {function}")));
    let offset = u64::from_str_radix(&line.unwrap()[..16], 16).unwrap();
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps
        .lines()
        .find(|line| line.ends_with(file.to_str().unwrap()));
    let base = u64::from_str_radix(first.unwrap().split('-').next().unwrap(), 16).unwrap();
    let read = |path: &Path, at| {
        let mut bytes = [0; 8];
        std::fs::File::open(path)
            .unwrap()
            .read_exact_at(&mut bytes, at)
            .unwrap();
        bytes
    };
    read(format!("/proc/{pid}/mem").as_ref(), base + offset) != read(file, offset)
}
