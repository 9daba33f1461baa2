//! Probes change nothing but a program's speed.

use nix::sys::signal::Signal;

use super::{calls, feed, fib, is_probed, own_copy, waiting_fib};
use crate::support::{Build, Scratch, args, guest_only, run, wait_until};

/// Runs it under each measurement, with every function probed, and the blocks of one.
fn assert_unchanged(build: Build, function: &str, count: i64) {
    let scratch = Scratch::new();
    let program = own_copy(&scratch, build);
    let unmeasured = run(&mut scratch.program(&program)).exits(0).stdout;
    for words in [
        args!["fcover"],
        args!["cgprof"],
        args!["acount", "--function", "*descend"],
    ] {
        let counts = words[0] != "fcover";
        let measured = scratch.ok([words, args!["-o", "report", program]].concat());
        assert_eq!(measured.stdout, unmeasured);
        if counts {
            assert_eq!(calls(&scratch, function), count);
        }
    }
}

#[test]
fn cpp_throws_and_catches_as_it_does_unmeasured() {
    assert_unchanged(Build::cpp("precise/throws.cpp"), "deep::descend(int)", 500);
}

#[test]
fn rust_panics_and_catches_as_it_does_unmeasured() {
    assert_unchanged(Build::rust("precise/panics.rs"), "panics::descend", 500);
}

#[test]
fn go_grows_its_stacks_as_it_does_unmeasured_and_no_restart_is_a_call() {
    assert_unchanged(
        Build::go("precise/grows.go", args![]),
        "main.descend",
        16_000,
    );
}

#[test]
fn a_copy_of_libc_works_with_a_probe_on_each_block_of_its_string_and_heap_code() {
    let scratch = Scratch::new();
    scratch.install("/lib/x86_64-linux-gnu/libc.so.6".as_ref(), "own/libc.so.6");
    let numbers = (0..100).map(|number| format!("{:02}\n", number * 37 % 100));
    scratch.write("input", String::from_iter(numbers));
    let probes = args![
        "--module-include",
        "own/libc.so.6",
        "--function",
        "{__str*,__mem*,*malloc*,*free*}"
    ];
    let command = args![
        "-r",
        "none",
        "-o",
        "report",
        "env",
        "LD_LIBRARY_PATH=own",
        "sort",
        "input"
    ];
    let sorted = scratch
        .ok([args!["acount"], probes, command].concat())
        .stdout;
    assert_eq!(
        sorted,
        String::from_iter((0..100).map(|number| format!("{number:02}\n")))
    );
    assert!(calls(&scratch, "malloc") > 0);
}

#[test]
fn killing_caliper_leaves_the_target_running_with_no_probes() {
    let scratch = Scratch::new();
    let program = fib(&scratch);
    let mut target = waiting_fib(&program);
    let mut caliper = scratch.start(args!["fcount", target.pid()]);
    feed(&mut target, "during");
    assert!(is_probed(target.pid(), &program, "fib"));
    caliper.signal(Signal::SIGKILL);
    caliper.wait();
    wait_until("the probes are gone", || {
        ["fib", "main", "never_called"]
            .iter()
            .all(|name| !is_probed(target.pid(), &program, name))
    });
    feed(&mut target, "after");
    target.wait().exits(0);
}

mod guest {
    use super::*;

    #[test]
    fn a_kernel_without_multi_uprobe_links_refuses_many_probes() {
        let build = Build::c("precise/fib.c").flag("-static");
        let program = build.path();
        guest_only!();
        let output = Scratch::new().caliper(args!["fcover", program, "once", 5]);
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        if release.starts_with("6.1.") {
            assert_eq!(output.stdout, "");
            output
                .exits(125)
                .says("the limit is 200")
                .says("--function");
        } else {
            output.exits(0).prints("Coverage by Module");
        }
    }
}
