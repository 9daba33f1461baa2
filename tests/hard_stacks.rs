//! Whole stacks where unwind data is vast, missing or not enough.

use crate::support::{
    Build, Cgroup, FAULTS, Guard, Scratch, Table, args, assert_path, needs_ebpf, skip, tools,
    uses_perf_collector,
};

fn profile(spec: &str, build: Build, ms: u32) -> Table {
    let scratch = Scratch::new();
    scratch.ok(args!["-r", "none", "-s", spec, build.path(), ms]);
    scratch.table("samples")
}

#[test]
fn a_huge_frame_in_a_huge_file_is_passed_from_the_first_sample() {
    needs_ebpf!("a copy has at most 64 KiB");
    let samples = profile(FAULTS, Build::c("frames/huge.c"), 200);
    samples.assert_faults("leaf", 200);
    assert_path(&[samples], &["_start", "*", "main", "roomy", "leaf"]);
}

#[test]
fn musl_is_walked_by_its_instructions() {
    for linking in ["-pie", "-static"] {
        let build = Build::c("frames/through_libc.c").compiler("musl-gcc");
        let mut samples = profile("1ms", build.flags(args!["-fno-builtin", linking]), 300);
        if uses_perf_collector() {
            // perf's copy ends at the first page that was never touched, as in a frame below `snprintf`.
            samples = samples.filter(|row| row.text("stack_status") != "copy_truncated");
        }
        let of_work = samples.filter(|row| row.stack().contains(&"work"));
        assert!(
            of_work.len() * 10 > samples.len() * 9,
            "{:#?}",
            samples.counts("stack")
        );
        assert_eq!(of_work.distinct("stack_status"), ["complete"]);
        assert_path(&[of_work], &["work", "*", "memcpy"]);
    }
}

#[test]
fn a_fibers_stack_is_whole_at_its_first_function() {
    let samples = profile(FAULTS, Build::c("frames/fiber.c"), 0);
    samples.assert_faults("in_fiber", 100);
    assert_path(&[samples], &["first", "in_fiber"]);
}

#[test]
fn the_growth_of_a_goroutines_stack_is_under_the_function_that_needed_it() {
    needs_ebpf!("only the stack that the thread is on is copied, and not the goroutine's");
    let newest = tools().join("go1.26/bin/go");
    if !newest.exists() {
        skip!("there is no go1.26; `cargo xtask setup` installs it with micromamba");
    }
    for compiler in ["go", newest.to_str().unwrap()] {
        let build = Build::go("frames/growing.go", Vec::new()).compiler(compiler);
        let samples = profile("1ms", build.env("CGO_ENABLED", "0"), 0);
        let growing = samples.filter(|row| row.stack().contains(&"runtime.copystack"));
        let whole = growing.having("stack_status", "complete");
        let is_rooted = |row: &crate::support::Row| row.stack().contains(&"main.deepen");
        // The collector shrinks stacks too.
        let grown = whole.filter(|row| row.stack().contains(&"runtime.newstack"));
        assert!(grown.len() >= 20, "{:#?}", growing.counts("stack"));
        assert_eq!(grown.share(is_rooted), 1.0, "{:#?}", grown.counts("stack"));
    }
}

#[test]
fn a_fork_that_joins_the_cgroup_is_named_though_it_execs_at_once() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let joiner = Build::c("frames/joiner.c").path();
    let mut caliper = scratch.start(args![
        "-r",
        "none",
        "-s",
        FAULTS,
        "--cgroup",
        cgroup.folder()
    ]);
    let mut words = args![joiner, cgroup.folder().join("cgroup.procs")];
    // Without eBPF a fork's mappings are read from its parent, which must still be there.
    words.extend(uses_perf_collector().then(|| "stay".into()));
    let parent = Guard::start(words);
    parent.wait_for("done");
    caliper.interrupt().exits(0);
    let samples = scratch.table("samples");
    assert!(
        samples.having("function", "before_exec").len() >= 100,
        "{:#?}",
        samples.counts("function")
    );
    assert_path(&[samples], &["main", "before_exec"]);
}
