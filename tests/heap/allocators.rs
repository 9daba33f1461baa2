//! The bytes of launched programs, under each allocator.

use super::{USUAL_PERIOD, assert_three, notes, sums, three, under};
use crate::support::{Build, Scratch, args};

/// What calls.c's functions ask for in one call, and keep of that.
const CALLS: [(&str, i64, i64); 13] = [
    ("kept_malloc", 100, 100),
    ("kept_calloc", 3000, 3000),
    ("kept_aligned", 512, 512),
    ("kept_memalign", 700, 700),
    ("kept_posix", 900, 900),
    ("kept_large", 3 << 20, 3 << 20),
    ("kept_half_mapping", 4 << 20, 2 << 20),
    ("kept_realloc", 50_000, 50_000),
    ("kept_realloc_of_null", 60, 60),
    ("moved", 50, 0),
    ("freed_posix", 1100, 0),
    ("freed_large", 3 << 20, 0),
    ("freed_mapping", 1 << 20, 0),
];

#[track_caller]
fn assert_every_call_counts_once(scratch: &Scratch, build: Build) {
    scratch.ok(args!["heap", "-s", 1, build.path()]);
    let sums = sums(scratch);
    for (function, allocated, live) in CALLS {
        let own = under(&sums, "allocated", function);
        assert_eq!(
            [own.sum("samples"), own.sum("bytes")],
            [100, 100 * allocated],
            "{function}"
        );
        assert_eq!(
            under(&sums, "live", function).sum("bytes"),
            100 * live,
            "{function}"
        );
    }
    for function in ["only_reserved", "refused"] {
        assert_eq!(under(&sums, "allocated", function).len(), 0, "{function}");
    }
    assert!(
        !notes(scratch).contains(r#""warning":true"#),
        "{}",
        notes(scratch)
    );
}

#[track_caller]
fn assert_seen(link: impl Fn(Build) -> Build) {
    let scratch = Scratch::new();
    assert_every_call_counts_once(&scratch, link(Build::c("heap/calls.c")));
    scratch.ok(args![
        "heap",
        link(Build::c("heap/three.c")).path(),
        "threads",
        10_000
    ]);
    assert_three(&scratch, "", 1, USUAL_PERIOD);
}

#[test]
fn glibc_is_seen_shared_and_static() {
    assert_seen(|build| build);
    assert_seen(|build| build.flag("-static"));
}

#[test]
fn musl_is_seen_shared_and_static() {
    assert_seen(|build| build.compiler("musl-gcc"));
    assert_seen(|build| build.compiler("musl-gcc").flag("-static"));
}

#[test]
fn jemalloc_is_seen_shared_and_static() {
    assert_seen(|build| build.flag("-ljemalloc"));
    assert_seen(|build| build.flags(args!["-static", "-ljemalloc", "-lm"]));
}

#[test]
fn tcmalloc_is_seen_shared_and_static() {
    assert_seen(|build| build.flag("-ltcmalloc_minimal"));
    assert_seen(|build| build.flags(args!["-static", "-ltcmalloc_minimal", "-lstdc++", "-lm"]));
}

#[test]
fn mimalloc_is_seen() {
    assert_seen(|build| build.flag("-lmimalloc"));
}

#[test]
fn new_counts_once_and_for_its_caller_whoever_defines_it() {
    for library in [
        "-lstdc++",
        "-static",
        "-ljemalloc",
        "-ltcmalloc_minimal",
        "-lmimalloc",
    ] {
        let build = Build::cpp("heap/three.c").flags(args!["-Wl,--no-as-needed", library]);
        let scratch = Scratch::new();
        scratch.ok(args!["heap", "-s", 1, build.path(), "plain", 100_000]);
        assert_three(&scratch, "", 1, 0.0);
        let own = under(&sums(&scratch), "allocated", "six");
        assert_eq!(
            (own.distinct("function"), own.sum("samples")),
            (vec!["six"], 6000),
            "{library}"
        );
    }
}

#[test]
fn rusts_allocator_is_seen_and_so_is_one_of_a_programs_own() {
    let scratch = Scratch::new();
    scratch.ok(args!["heap", "-s", 1, Build::rust("heap/three.rs").path()]);
    assert_three(&scratch, "three::", 1, 0.0);
    let own = Build::new(
        "rustc",
        args!["--edition=2024", "-g", "--cfg=pool"],
        "heap/three.rs",
    );
    scratch
        .ok(args!["heap", "-s", 1, own.path()])
        .says("inlined");
    assert_three(&scratch, "three::", 1, 0.0);
}

#[test]
fn threads_and_a_forked_child_are_exact_from_their_first_call() {
    let scratch = Scratch::new();
    for (mode, times) in [("threads", 1), ("fork", 2)] {
        scratch.ok(args!["heap", "-s", 1, three(), mode, 25_000]);
        assert_three(&scratch, "", times, 0.0);
        assert_eq!(
            under(&sums(&scratch), "allocated", "six").sum("samples"),
            times * 24_000
        );
    }
    scratch.ok(args!["heap", three(), "fork", 10_000]);
    assert_three(&scratch, "", 2, USUAL_PERIOD);
}

#[test]
fn a_scripts_programs_each_get_the_probes_of_their_own_allocator() {
    let linked = Build::c("heap/three.c").flags(args!["-static", "-ljemalloc", "-lm"]);
    let script = r#""$0" plain 100000; LD_PRELOAD=libmimalloc.so.2 "$1" plain 100000; exec "$1" plain 100000"#;
    let scratch = Scratch::new();
    scratch.ok(args![
        "heap",
        "-s",
        1,
        "sh",
        "-c",
        script,
        linked.path(),
        three()
    ]);
    assert_three(&scratch, "", 3, 0.0);
}

#[test]
fn a_program_that_a_second_thread_has_started_is_seen() {
    let script = "import os, sys, threading; \
                  threading.Thread(target=os.execv, args=(sys.argv[1], sys.argv[1:])).start(); threading.Event().wait()";
    let scratch = Scratch::new();
    scratch.ok(args![
        "heap",
        "-s",
        1,
        "/usr/bin/python3",
        "-c",
        script,
        three(),
        "plain",
        100_000
    ]);
    assert_three(&scratch, "", 1, 0.0);
}

#[test]
fn a_static_program_without_symbols_is_said_to_be_unseen() {
    let stripped = Build::c("heap/three.c")
        .flags(args!["-static", "-s"])
        .path();
    let output = Scratch::new().ok(args!["heap", stripped, "plain", 100_000]);
    output.says("cannot see into the heap of three, in which no allocator has a symbol");
}

mod smoke {
    use super::*;

    #[test]
    fn every_call_counts_once_and_threads_and_a_child_are_seen() {
        let scratch = Scratch::new();
        let forking = Build::c("heap/three.c").flag("-static").path();
        assert_every_call_counts_once(&scratch, Build::c("heap/calls.c").flag("-static"));
        scratch.ok(args!["heap", "-s", 1, forking, "all", 5_000_000]);
        assert_three(&scratch, "", 2, 0.0);
    }
}
