//! Sampling on hardware cycles, with whole stacks by both walkers.

use std::ffi::OsString;
use std::path::Path;

use super::arm64_only;
use crate::support::{Build, Row, Scratch, Table, args, assert_accurate, assert_path, skip};

fn signs_pointers() -> bool {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    cpus.split_whitespace().any(|feature| feature == "paca")
}

fn assert_split(program: &Path) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(args!["-r", "none", program, 750]);
    let samples = scratch.table("samples");
    assert_eq!(samples.distinct("event"), ["cycles"]);
    let work = samples.having("function", "work");
    for (caller, share) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
        let of_caller = |row: &Row| row.stack().contains(&caller);
        assert_accurate(caller, work.share(of_caller), share);
        let path = ["_start", "*", "main", caller, "work"];
        assert_path(&[work.filter(of_caller)], &path);
    }
    assert_eq!(work.distinct("stack_status"), ["complete"]);
    scratch
}

#[test]
fn cycles_split_60_30_10_and_the_hot_loop_is_listed() {
    let program = Build::c("split.c").arm64().path();
    arm64_only!();
    assert_split(&program)
        .ok(args!["report", "-r", "all"])
        .prints("<clock_gettime@plt>")
        .prints("burn.h:");
}

#[test]
fn cycles_split_60_30_10_through_signed_return_addresses() {
    let build = Build::c("split.c").flag("-mbranch-protection=pac-ret");
    let program = build.arm64().path();
    arm64_only!();
    if !signs_pointers() {
        skip!("this CPU has no pointer authentication");
    }
    assert_split(&program);
}

/// The samples of a command by each walker. The kernel must have done most of the first.
fn walks(command: Vec<OsString>) -> [Table; 2] {
    ["auto", "copy"].map(|unwind| {
        let scratch = Scratch::new();
        scratch.ok([args!["-r", "none", "--unwind", unwind], command.clone()].concat());
        if unwind == "auto" {
            let runs = scratch.table("runs");
            assert!(
                runs.sum("kernel_walked") * 2 > runs.sum("samples"),
                "{runs:?}"
            );
        }
        scratch.table("samples")
    })
}

#[test]
fn frames_of_every_shape_are_crossed_however_they_were_compiled() {
    let framed = "-fno-omit-frame-pointer";
    let builds = [
        ("gcc", "framed", args![framed]),
        ("gcc", "signed", args!["-mbranch-protection=standard"]),
        (
            "gcc",
            "no-data",
            args![
                framed,
                "-g0",
                "-fno-unwind-tables",
                "-fno-asynchronous-unwind-tables"
            ],
        ),
        (
            "clang",
            "b-key",
            args![
                framed,
                "-fuse-ld=lld",
                "-mbranch-protection=pac-ret+b-key+leaf"
            ],
        ),
    ];
    let programs = builds.clone().map(|(compiler, name, flags)| {
        let build = Build::c("arm64/frames.c").compiler(compiler).named(name);
        build.flag("-fno-builtin").flags(flags).arm64().path()
    });
    arm64_only!();
    let mut command = args!["sh", "-c", "for program; do $program 80; done", "sh"];
    command.extend(programs.map(Into::into));
    let all = walks(command);
    for (_, name, flags) in builds {
        println!("{name}");
        let tables = all.each_ref().map(|table| table.having("process", name));
        for path in [
            "main looper pusher frameless",
            "main looper pusher",
            "main looper tail_caller",
            "main looper early_exit",
            "main huge_frame above_huge",
            "main sized_frame above_sized",
            "main bare_assembly above_assembly",
            "main interrupted waiting_leaf * outer_handler * inner_handler in_handler",
            "main calls_library toascii@plt",
        ] {
            let path: Vec<&str> = ["_start", "*"].into_iter().chain(path.split(' ')).collect();
            assert_path(&tables, &path);
        }
        assert_path(&tables, &["worker", "in_thread"]);

        for leaf in ["above_generated", "above_deep_generated"] {
            if flags.contains(&framed.into()) {
                assert_path(
                    &tables,
                    &["_start", "*", "main", "enter_generated", "*", leaf],
                );
                continue;
            }
            // Its caller has no frame pointer to find its own frame by, and nothing may be invented.
            for samples in tables
                .each_ref()
                .map(|table| table.having("function", leaf))
            {
                assert_eq!(samples.distinct("stack_status"), ["no_unwind_info"]);
                for stack in samples.iter().map(Row::stack) {
                    assert!(matches!(stack[..], ["enter_generated", _, _]), "{stack:?}");
                }
            }
        }
    }
}

#[test]
fn a_frameless_go_leaf_keeps_its_caller() {
    let program = Build::go("nested.go", args!["-ldflags=-s -w"])
        .arm64()
        .path();
    arm64_only!();
    let path = ["runtime.goexit", "*", "main.outer", "main.inner"];
    assert_path(&walks(args![program, 2000]), &path);
}
