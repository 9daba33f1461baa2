//! Whole stacks, by both walkers, through code of every shape.

use std::collections::BTreeSet;
use std::ffi::OsString;

use crate::support::{
    Build, FAULTS, Guard, Row, Scratch, Table, args, assert_path, needs_ebpf, retry_if_stolen,
    spinner, uses_perf_collector,
};

/// The samples of a command, for each walker. Without eBPF, only copies are walked.
fn walks(command: Vec<OsString>) -> Vec<Table> {
    let walkers = ["auto", "copy"]
        .into_iter()
        .skip(uses_perf_collector().into());
    Vec::from_iter(walkers.map(|unwind| {
        let scratch = Scratch::new();
        scratch.ok([
            args!["-s", "1ms", "-r", "none", "--unwind", unwind],
            command.clone(),
        ]
        .concat());
        let runs = scratch.table("runs");
        let samples = scratch.table("samples");
        let copied = samples.filter(|row| !row.user_stack().is_empty()).len() as i64;
        let in_kernel = runs.only().int("kernel_walked") - (samples.len() as i64 - copied);
        assert_eq!(in_kernel > 0, unwind == "auto", "{unwind}: {runs:?}");
        samples
    }))
}

fn shape(name: &str) -> Vec<Table> {
    walks(args![Build::c("shapes.c").path(), name, 300])
}

mod smoke {
    use super::*;

    mod accuracy {
        use super::*;

        /// The program makes one round. Each call overruns a little, and on a shared CPU the
        /// samples scatter while Caliper reads the files: only the longest call can absorb that.
        #[test]
        fn time_splits_60_30_10_among_callers_without_frame_pointers() {
            retry_if_stolen(|| {
                let scratch = Scratch::new();
                let program = Build::c("split.c").flag("-DROUND_MS=4000").path();
                scratch.ok(args!["-r", "none", program, 4000]);
                let samples = scratch.table("samples");
                let work = samples.having("function", "work");
                for (caller, share) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
                    let of_caller = |row: &Row| row.stack().contains(&caller);

                    samples.assert_time(caller, share * 4000.0);
                    let path = ["_start", "*", "main", caller, "work"];
                    assert_path(&[work.filter(of_caller)], &path);
                }
            });
        }
    }

    #[test]
    fn handlers_on_their_own_stack_stand_above_what_they_interrupted() {
        needs_ebpf!("only the stack that the thread is on is copied");
        assert_path(&shape("signal-stack"), &SIGNAL_PATH);
    }
}

const SIGNAL_PATH: [&str; 9] = [
    "_start",
    "*",
    "main",
    "interrupted",
    "*",
    "outer_handler",
    "*",
    "inner_handler",
    "spin",
];

#[test]
fn nested_handlers_stand_above_what_they_interrupted() {
    assert_path(&shape("signal"), &SIGNAL_PATH);
}

#[test]
fn a_warm_process_is_walked_in_the_kernel_and_copies_agree() {
    needs_ebpf!("nothing is walked in the kernel");
    let program = Guard::start(args![Build::c("split.c").path(), 600_000]);
    let [tables, copies] = ["auto", "copy"].map(|unwind| {
        let scratch = Scratch::new();
        let mut caliper = scratch.start(args!["-r", "none", "--unwind", unwind, program.pid()]);
        let start = program.cpu_ms();
        crate::support::wait_until("it has run", || program.cpu_ms() > start + 2000.0);
        caliper.interrupt().exits(0);
        if unwind == "auto" {
            let runs = scratch.table("runs");
            let share = runs.sum("kernel_walked") as f64 / runs.sum("samples") as f64;
            println!("{share} of the stacks were walked in the kernel");
            assert!(share >= 0.99, "{runs:?}");
        }
        let work = scratch.table("samples").having("function", "work");
        let whole = |row: &Row| format!("{} {}", row.text("stack"), row.text("stack_status"));
        work.iter().map(whole).collect::<BTreeSet<_>>()
    });
    assert_eq!(tables.len(), 3);
    assert_eq!(tables, copies);
}

#[test]
fn recursion_500_deep_is_whole() {
    let tables = walks(args![Build::c("shapes.c").path(), "recursion", 200, 500]);
    assert_path(
        &tables,
        &[&["main"][..], &["recurse"; 500], &["spin"]].concat(),
    );
}

#[test]
fn recursion_5000_deep_keeps_the_leaf_end_and_is_marked() {
    let expected = [&["recurse"; 1023][..], &["spin"]].concat();
    for samples in walks(args![Build::c("shapes.c").path(), "recursion", 100, 5000]) {
        let spinning = samples.having("function", "spin");
        assert_eq!(spinning.distinct("stack_status"), ["too_deep"]);
        assert_eq!(spinning.distinct("stack"), [expected.join(";")]);
    }
}

#[test]
fn a_frame_of_200_kib_is_crossed() {
    needs_ebpf!("a copy has at most 64 KiB");
    assert_path(&shape("huge"), &["main", "huge_frame", "spin"]);
}

#[test]
fn a_realigned_frame_is_crossed() {
    assert_path(&shape("realigned"), &["main", "realigned", "spin"]);
}

#[test]
fn prologues_epilogues_and_frameless_leaves_keep_their_caller() {
    // Without unwind data, the rules come from the machine code.
    let no_data = args!["-g0", "-fno-asynchronous-unwind-tables"];
    let framed = args!["-fno-omit-frame-pointer"];
    for flags in [args![], no_data.clone(), [no_data, framed].concat()] {
        let tables = walks(args![
            Build::c("shapes.c").flags(flags).path(),
            "calls",
            600
        ]);
        assert_path(&tables, &["main", "looper", "pusher"]);
        assert_path(&tables, &["main", "looper", "pusher", "frameless"]);
    }
}

#[test]
fn assembly_without_unwind_data_is_crossed() {
    assert_path(&shape("assembly"), &["main", "bare_assembly", "spin"]);
}

#[test]
fn generated_code_is_crossed_by_its_frame_pointer() {
    let tables = shape("generated");
    assert_path(&tables, &["main", "enter_generated", "*", "spin"]);
    for row in tables.iter().flat_map(|t| t.having("function", "spin").0) {
        let stack = row.stack();
        assert!(stack[stack.len() - 2].starts_with("[jit]"), "{stack:?}");
        assert_eq!(stack[stack.len() - 3], "enter_generated");
    }
}

#[test]
fn generated_code_without_a_frame_pointer_is_named_as_the_fault() {
    for samples in shape("generated-bare") {
        let spinning = samples.having("function", "spin");
        assert_eq!(spinning.distinct("stack_status"), ["no_unwind_info"]);
        for row in spinning.iter() {
            assert!(matches!(row.stack()[..], [jit, "spin"] if jit.starts_with("[jit]")));
        }
    }
}

#[test]
fn a_thread_is_whole_at_its_own_start() {
    assert_path(&shape("thread"), &["start_thread", "worker", "spin"]);
}

#[test]
fn threads_that_come_and_go_are_whole_inside_clone() {
    for samples in shape("threads") {
        let whole = samples.share(|row| row.text("stack_status") == "complete");
        assert!(whole > 0.99, "{:?}", samples.counts("stack_status"));
    }
}

#[test]
fn cpp_without_frame_pointers_is_whole() {
    for samples in walks(args![Build::cpp("nested.cpp").path(), 200]) {
        let inner = samples.filter(|row| row.text("function").starts_with("nested::inner"));
        assert_eq!(inner.distinct("stack_status"), ["complete"]);
        for stack in inner.iter().map(Row::stack) {
            assert!(
                matches!(stack[..], [.., "main", outer, _] if outer.starts_with("nested::outer"))
            );
        }
    }
}

#[test]
fn rust_without_frame_pointers_is_whole() {
    for samples in walks(args![Build::rust("nested.rs").path(), 500]) {
        let inner = samples.filter(|row| row.stack().contains(&"nested::inner"));
        assert_eq!(inner.distinct("stack_status"), ["complete"]);
        for row in inner.iter() {
            let stack = row.text("stack");
            assert!(
                stack.contains("nested::main;nested::outer;nested::inner"),
                "{stack}"
            );
        }
    }
}

#[test]
fn a_frameless_go_leaf_keeps_its_caller() {
    let program = Build::go("nested.go", args!["-ldflags=-s -w"]).path();
    let path = ["runtime.goexit", "*", "main.outer", "main.inner"];
    assert_path(&walks(args![program, 600]), &path);
}

#[test]
fn lazy_binding_and_lld_stubs_are_whole() {
    needs_ebpf!("these processes are shorter than a period, and so have hardly any samples");
    let flags = args!["-fuse-ld=lld", "-Wl,-z,lazy"];
    let program = Build::c("spinner.c").compiler("clang").flags(flags).path();
    for samples in walks(args![Build::c("repeat.c").path(), 400, program, 0.01]) {
        let broken = samples.filter(|row| row.text("stack_status") != "complete");
        assert!(
            broken.len() * 100 <= samples.len(),
            "{:#?}",
            broken.counts("stack")
        );
    }
}

#[test]
fn each_sample_uses_the_library_of_its_own_moment() {
    let library = |name: &str, frame: u32| {
        let defines = args![format!("-DNAME={name}"), format!("-DFRAME={frame}")];
        let build = Build::c("plugin.c").flags(args!["-shared", "-fPIC"]);
        build.flags(defines).named(&format!("{name}.so")).path()
    };
    // Without eBPF a copy ends at an untouched page, and a larger frame may hold one.
    let large = if uses_perf_collector() { 2048 } else { 8192 };
    let (first, second) = (library("first", 512), library("other", large));
    for samples in walks(args![
        "-s",
        FAULTS,
        Build::c("swapper.c").path(),
        4,
        100,
        first,
        second
    ]) {
        for (name, caller) in [("first", "with_first"), ("other", "with_second")] {
            samples.assert_faults(name, 400);
            let (of_name, stale) = (samples.having("function", name), "stale_mapping");
            assert_eq!(of_name.distinct("module"), [format!("{name}.so")]);
            let cut = of_name.having("stack_status", stale);
            assert!(cut.len() * 4 < of_name.len() && cut.iter().all(|row| row.stack() == [name]));
            let rest = of_name.filter(|row| row.text("stack_status") != stale);
            assert_path(&[rest], &["main", caller, "*", "run", name]);
        }
    }
}

#[test]
fn a_32_bit_process_has_its_leaf_named_and_nothing_invented() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "-r",
        "none",
        "-s",
        FAULTS,
        Build::c("spinner.c").flag("-m32").path(),
        200
    ]);
    let samples = scratch.table("samples");
    samples.assert_faults("spin", 200);
    let spinning = samples.having("function", "spin");
    assert_eq!(spinning.distinct("stack_status"), ["unsupported"]);
    assert_eq!(spinning.distinct("stack"), ["spin"]);
}

#[test]
fn frame_pointer_mode_follows_the_chain_and_says_where_it_ends() {
    let scratch = Scratch::new();
    let program = Build::c("split.c").flag("-fno-omit-frame-pointer").path();
    scratch.ok(args![
        "-r", "none", "-s", FAULTS, "--unwind", "fp", program, 250
    ]);
    let samples = scratch.table("samples");
    samples
        .filter(|row| row.text("stack").ends_with("main;sixty;work"))
        .assert_faults("work", 150);

    scratch.ok(args!["-r", "none", "--unwind", "fp", spinner("spin"), 100]);
    let spinning = scratch.table("samples").having("function", "spin");
    assert_eq!(spinning.distinct("stack_status"), ["no_unwind_info"]);
    assert_eq!(spinning.distinct("stack"), ["spin"]);
}
