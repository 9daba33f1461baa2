//! Generated code, named by perf maps.

use std::ffi::OsString;
use std::io::Write;

use super::{hottest, mentions};
use crate::support::{
    Build, FAULTS, Guard, Output, Scratch, Table, args, skip, tool, tools, workload_source,
};

/// Runs a command as a container would: with its own PIDs, and a `/tmp` that ends with it. The
/// scratch folder stays its current one.
fn profile_in_container(spec: &str, scratch: &Scratch, command: Vec<OsString>) -> (Output, Table) {
    let enter = r#"mount -t tmpfs none /tmp; "$@"; true"#;
    let container = args![
        "--no-runtimes",
        "-s",
        spec,
        "unshare",
        "-mpf",
        "--mount-proc",
        "sh",
        "-ec",
        enter,
        "sh"
    ];
    (
        scratch.ok([container, command].concat()),
        scratch.table("samples"),
    )
}

fn profile_generated(before: &str, after: &str) -> (Output, Table) {
    let scratch = Scratch::new();
    scratch.install(&Build::c("names/jit.c").path(), "jit");
    profile_in_container(FAULTS, &scratch, args!["./jit", before, after])
}

#[test]
fn later_entry_wins_and_a_half_written_line_does_not() {
    let before = r"printf '10000000 100 early\n0x10000000 0x10 LazyCompile:*late a.js:1\n10000000 10 half' > $MAP";
    let (output, samples) = profile_generated(before, "");
    samples.assert_faults("LazyCompile:*late a.js:1", 150);
    assert_eq!(mentions(&output, "perf map"), 0, "{}", output.stderr);
}

#[test]
fn map_written_at_exit_names_earlier_segments() {
    let (_, samples) = profile_generated("", "sleep 6; echo 10000000 10 at_exit > $MAP");
    samples.assert_faults("at_exit", 150);
}

#[test]
fn map_in_the_hosts_tmp_counts_even_if_it_is_deleted_at_exit() {
    let scratch = Scratch::new();
    let jit = Build::c("names/jit.c").path();
    scratch.ok(args![
        "-s",
        FAULTS,
        jit,
        "echo 10000000 10 on_host > $MAP",
        "sleep 2; rm $MAP"
    ]);
    scratch.table("samples").assert_faults("on_host", 150);
}

#[test]
fn map_that_is_older_than_the_run_names_an_attached_process() {
    let scratch = Scratch::new();
    scratch.install(&Build::c("names/jit.c").path(), "jit");
    let before = "echo 10000000 10 attached > $MAP; sleep 0.2; echo ready; read go";
    let enter = r#"mount -t tmpfs none /tmp; exec ./jit "$0""#;
    let mut target = Guard::spawn(
        scratch
            .program("unshare")
            .args(["-m", "sh", "-ec", enter, before]),
    );
    target.wait_for("ready");
    let mut caliper = scratch.start(args!["-s", FAULTS, target.pid()]);
    writeln!(target.stdin()).unwrap();
    caliper.wait().exits(0);
    scratch.table("samples").assert_faults("attached", 150);
}

#[test]
fn malformed_lines_are_counted_and_the_rest_is_used() {
    let before = r"printf 'junk\n\377\0\nffffffffffffffff 10 wraps\n10000000 10 good\n10000000 zz bad\n' > $MAP";
    let (output, samples) = profile_generated(before, "");
    samples.assert_faults("good", 150);
    output.says("/tmp/perf-").says("malformed lines: 4");
}

#[test]
fn map_that_cannot_be_trusted_is_refused() {
    for (before, reason) in [
        ("mkfifo $MAP", "not a regular file"),
        (
            "echo 10000000 10 planted > outside; ln -s /proc/self/cwd/outside $MAP",
            "symbolic link",
        ),
        (
            "echo 10000000 10 planted > $MAP; chown 12345 $MAP",
            "belongs to user 12345",
        ),
        (
            "echo 10000000 10 planted > $MAP; touch -d '1 minute ago' $MAP",
            "older than the process",
        ),
    ] {
        let (output, samples) = profile_generated(before, "");
        samples.assert_faults("[jit]+0x10000000", 150);
        assert_eq!(mentions(&output, reason), 1, "{}", output.stderr);
    }
}

fn with_source(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.install(&workload_source("names").join(name), name);
    scratch
}

#[test]
fn node_functions_are_named() {
    let node = args![
        "sh",
        "-c",
        "node --perf-basic-prof --no-turbo-inlining - < hot.js"
    ];
    let (_, samples) = profile_in_container("1ms", &with_source("hot.js"), node);
    assert!(
        hottest(&samples).contains("hotLoop"),
        "{:#?}",
        samples.counts("function")
    );
}

#[test]
fn java_methods_are_named() {
    let scratch = with_source("Hot.java");
    tool("javac", args![scratch.join("Hot.java")]);
    let java = r#"cp Hot.class /tmp; cd /tmp; java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer Hot"#;
    let (_, samples) = profile_in_container("1ms", &scratch, args!["sh", "-ec", java]);
    assert!(
        hottest(&samples).contains("Hot.hotLoop"),
        "{:#?}",
        samples.counts("function")
    );
}

#[test]
fn python_functions_are_named() {
    let python = tools().join("python3.12/bin/python3");
    if !python.exists() {
        skip!("there is no Python 3.12; `cargo xtask setup` installs it with micromamba");
    }
    let python = args!["sh", "-c", r#""$0" -X perf - < hot.py"#, python];
    let (_, samples) = profile_in_container("1ms", &with_source("hot.py"), python);
    let share = samples.share(|row| row.text("stack").contains(";py::hot_loop:<stdin>;"));
    assert!(share > 0.7, "{:#?}", samples.counts("stack"));
}

#[test]
fn a_jitdump_names_code_as_of_each_sample_and_gives_its_lines() {
    let scratch = Scratch::new();
    scratch.ok(args!["-s", FAULTS, Build::c("names/dumped.c").path()]);
    let samples = scratch.table("samples");
    for (name, ms) in [("early", 50), ("late", 100)] {
        samples.assert_faults(name, ms);
        let own = samples.having("function", name);
        assert_eq!(
            own.share(|row| row.text("file") == "made.js" && row.int("line") == 7),
            1.0
        );
    }
}
