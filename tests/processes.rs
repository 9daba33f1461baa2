//! Short, many and unusual processes.

use crate::support::{
    Build, Guard, Row, Scratch, Table, Withheld, args, assert_near, assert_within, binary, run,
    spinner,
};

fn is_whole_in(row: &Row, function: &str) -> bool {
    let stack = row.user_stack();
    row.text("stack_status") == "complete"
        && stack.first() == Some(&"_start")
        && stack.windows(2).any(|pair| pair == ["main", function])
}

/// The sampled images, as their names and hottest functions, in the order of their start.
fn images(scratch: &Scratch) -> Vec<(String, String)> {
    let (samples, mut processes) = (scratch.table("samples"), scratch.table("processes").0);
    processes.sort_by_key(|row| row.int("process_id"));
    let hottest = |process: &Row| {
        let own = samples.filter(|row| row.int("process_id") == process.int("process_id"));
        let (function, count) = own.counts("function").into_iter().max_by_key(|(_, n)| *n)?;
        (count > 30).then(|| (process.text("process").to_owned(), function.to_owned()))
    };
    processes.iter().filter_map(hottest).collect()
}

fn pairs(list: &[(&str, &str)]) -> Vec<(String, String)> {
    list.iter()
        .map(|&(a, b)| (a.to_owned(), b.to_owned()))
        .collect()
}

fn only_int(table: &Table, column: &str) -> i64 {
    table.only().int(column)
}

#[test]
fn processes_of_5_ms_are_whole_and_named_from_the_first_sample() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "-r",
        "none",
        "-s",
        "1ms",
        Build::c("repeat.c").path(),
        300,
        spinner("brief"),
        5
    ]);
    let whole = scratch
        .table("samples")
        .filter(|row| is_whole_in(row, "brief"));
    println!("{} ms of 1500 are whole and named", whole.cpu_ms());
    assert!(whole.cpu_ms() >= 0.9 * 1500.0, "{} ms", whole.cpu_ms());
    assert_eq!(
        scratch.table("processes").having("process", "brief").len(),
        300
    );
}

#[test]
fn processes_shorter_than_the_period_get_their_share() {
    let scratch = Scratch::new();
    let words = args![
        "-o",
        "report",
        "-r",
        "none",
        "-s",
        "1ms",
        Build::c("repeat.c").path(),
        2000,
        "/bin/true"
    ];
    let withheld = Withheld::from_now();
    let output = scratch.ok(words).stdout;
    let ms = output
        .strip_suffix(" us\n")
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1000.0;
    // Each exec wakes every Caliper that is running. A kernel that does not preempt lets the exec go
    // on, but charges the rest of it to the thread that it woke. Beside other tests that is up to a fifth.
    let range = 0.85 * ms..=1.4 * ms + withheld.ms();
    assert_within("the sampled time", scratch.table("samples").cpu_ms(), range);
    assert_near(
        "the accounted time",
        scratch.table("processes").cpu_ms(),
        ms,
        0.05 * ms,
    );
}

#[test]
fn a_reused_pid_is_two_processes() {
    let scratch = Scratch::new();
    let words = args![
        "-r",
        "none",
        Build::c("turns.c").path(),
        "reuse",
        150,
        spinner("first"),
        spinner("second")
    ];
    run(&mut scratch.command_in_pid_namespace(words)).exits(0);
    assert_eq!(
        images(&scratch),
        pairs(&[("first", "first"), ("second", "second")])
    );
    for name in ["first", "second"] {
        let process = scratch.table("processes").having("process", name);
        assert_eq!(only_int(&process, "pid"), 500);
        assert_near(name, process.cpu_ms(), 150.0, 25.0);
    }
}

mod smoke {
    use super::*;

    #[test]
    fn an_exec_from_a_worker_thread_is_followed() {
        let scratch = Scratch::new();
        scratch.ok(args![
            "-r",
            "none",
            Build::c("turns.c").path(),
            "worker-exec",
            200,
            spinner("after")
        ]);
        assert_eq!(
            images(&scratch),
            pairs(&[("turns", "before"), ("after", "after")])
        );
        let processes = scratch.table("processes");
        let [before, after] = ["turns", "after"].map(|name| processes.having("process", name));
        assert_eq!(only_int(&before, "pid"), only_int(&after, "pid"));
        assert!(before.only().is_null("exit_status"));
        assert_eq!(only_int(&after, "exit_status"), 0);
    }
}

#[test]
fn a_vfork_leaves_the_parent_its_own_names() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "-r",
        "none",
        Build::c("turns.c").path(),
        "vfork",
        150,
        spinner("child")
    ]);
    assert_eq!(
        images(&scratch),
        pairs(&[("turns", "before"), ("child", "child")])
    );
}

#[test]
fn a_process_whose_main_thread_exits_first_is_followed_to_its_end() {
    let (scratch, program) = (Scratch::new(), Build::c("turns.c").path());
    scratch
        .caliper(args!["-r", "none", program, "main-exits", 200])
        .exits(7);
    assert_eq!(images(&scratch), pairs(&[("turns", "before")]));
    assert_eq!(only_int(&scratch.table("processes"), "exit_status"), 7);

    let running = Guard::start(args![program, "main-exits", 600_000]);
    running.wait_for("alone");
    scratch.ok(args!["-r", "none", "-e", 1, running.pid()]);
    let samples = scratch.table("samples").having("function", "before");
    assert_eq!(samples.distinct("stack_status"), ["complete"]);
}

#[test]
fn five_thousand_binaries_keep_their_names_within_1024_descriptors() {
    let scratch = Scratch::new();
    let mut command = scratch.program("prlimit");
    command.args(args![
        "--nofile=1024:1024",
        binary(),
        "-r",
        "none",
        "-s",
        "1ms"
    ]);
    command.args(args![Build::c("storm.c").path(), 5000, spinner("brief"), 1]);
    let report = run(&mut command).exits(0);
    assert!(!report.stderr.contains("descriptors"), "{}", report.stderr);
    let copies = scratch
        .table("samples")
        .filter(|row| row.text("module").starts_with("copy-"));
    assert!(copies.distinct("module").len() > 3000);
    assert!(
        copies.share(|row| is_whole_in(row, "brief")) > 0.95,
        "{:?}",
        copies.counts("stack_status")
    );
}

#[test]
fn a_process_with_60000_mappings_is_walked_in_the_kernel() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "-r",
        "none",
        Build::c("mappings.c").path(),
        60_000,
        4000
    ]);
    let spinning = scratch.table("samples").having("function", "spin");
    assert!(spinning.len() > 3000 && spinning.iter().all(|row| is_whole_in(row, "spin")));
    assert!(scratch.table("runs").sum("kernel_walked") > 500);
}
