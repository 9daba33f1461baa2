//! A launched program behaves as it would without Caliper.

use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

use crate::support::{FAULTS, Guard, Scratch, args, binary, run, spinner};

mod smoke {
    use super::*;

    #[test]
    fn a_shell_script_is_measured_with_its_descendants_and_keeps_its_status() {
        let (scratch, spinner) = (Scratch::new(), spinner("spin"));
        let script = scratch.script("job", "#!/bin/sh\n\"$1\" 100 &\n\"$1\" 100\nwait\nexit 7\n");
        scratch
            .caliper(args!["-s", FAULTS, script, spinner])
            .exits(7)
            .prints("spin");
        scratch.table("samples").assert_faults("spin", 200);
        assert_eq!(
            scratch
                .table("processes")
                .having("origin", "root")
                .only()
                .int("exit_status"),
            7
        );
    }
}

#[test]
fn death_by_a_signal_is_128_plus_its_number() {
    let scratch = Scratch::new();
    scratch
        .caliper(args!["sh", "-c", "kill -KILL $$"])
        .exits(137);
    scratch.caliper(args!["sh", "-c", "kill -40 $$"]).exits(168);
}

#[test]
fn the_program_reads_stdin_and_writes_before_the_report() {
    let scratch = Scratch::new();
    let mut caliper = Guard::spawn(&mut scratch.command(args!["tr", "a-z", "A-Z"]));
    caliper.stdin().write_all(b"through\n").unwrap();
    assert!(caliper.wait().exits(0).stdout.starts_with("THROUGH\n"));
}

#[test]
fn options_end_at_the_programs_name() {
    let scratch = Scratch::new();
    let broken = std::ffi::OsString::from_vec(vec![0xff]);
    let words = args![
        "-o", "report", "printf", "[%s]", "-e", "--", "--help", "", broken
    ];
    assert_eq!(scratch.ok(words).stdout, "[-e][--][--help][][\u{fffd}]");
}

#[test]
fn after_two_dashes_any_name_is_a_program() {
    let scratch = Scratch::new();
    for name in ["report", "fprof", "123"] {
        scratch.script(name, "#!/bin/sh\nexit 9\n");
        run(scratch
            .command(args!["--", name])
            .env("PATH", scratch.path()))
        .exits(9);
    }
}

#[test]
fn the_program_inherits_signals_limits_and_descriptors_unchanged() {
    let scratch = Scratch::new();
    let observe = |words: Vec<_>, unusual: bool| {
        let mut command = scratch.program("prlimit");
        command.arg("--nofile=1000:4000").args(words);
        let prepare = move || {
            if unusual {
                SigSet::from(Signal::SIGUSR1).thread_block()?;
                for ignored in [Signal::SIGPIPE, Signal::SIGHUP, Signal::SIGCHLD] {
                    // SAFETY: ignoring a signal runs no code.
                    unsafe { signal(ignored, SigHandler::SigIgn) }?;
                }
            }
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls.
        run(unsafe { command.pre_exec(prepare) }).exits(0).stdout
    };
    let status = args![
        "grep",
        "-hE",
        "^(Sig[BI]|Max open|Max locked|policy|prio)",
        "/proc/self/status",
        "/proc/self/limits"
    ];
    for (probe, unusual) in [
        (&status, false),
        (&status, true),
        (&args!["ls", "/proc/self/fd"], false),
    ] {
        let measured = [args![binary(), "-o", "report"], probe.clone()].concat();
        assert_eq!(observe(measured, unusual), observe(probe.clone(), unusual));
    }
}

#[test]
fn a_script_without_an_interpreter_line_runs_in_the_shell() {
    let scratch = Scratch::new();
    scratch.script("plain", "echo \"got $1\"\nexit 4\n");
    scratch
        .caliper(args!["./plain", "it"])
        .exits(4)
        .prints("got it\n");
}

#[test]
fn a_program_that_cannot_start_is_126_or_127_and_spares_the_database() {
    let scratch = Scratch::new();
    scratch.ok(args!["--label", "run=first", "true"]);
    scratch.write("data", "text");
    scratch.script("garbage", b"\x7fELF\0\0\0\0");
    scratch.script("orphan", "#!/no/such/shell\n");
    scratch.script("dos", "#!/bin/sh\r\necho\r\n");
    for (program, status, text) in [
        ("no-such-program", 127, "not in PATH"),
        ("./orphn", 127, "did you mean `./orphan`"),
        ("orphan", 127, "`./orphan`"),
        ("./orphan", 127, "interpreter `/no/such/shell`"),
        ("./dos", 127, "DOS line ends"),
        ("./data", 126, "chmod +x"),
        ("/tmp", 126, "it is a folder"),
        ("./garbage", 126, "Exec format error"),
    ] {
        scratch.caliper(args![program]).exits(status).says(text);
    }
    assert!(
        scratch
            .table("runs")
            .only()
            .get("labels")
            .to_string()
            .contains("first")
    );
    assert!(!scratch.join(".caliper_databases/scgprof.old").exists());
}

#[test]
fn arguments_are_stored_for_the_launched_command_or_on_request() {
    let scratch = Scratch::new();
    scratch.script("job", "#!/bin/sh\nsleep 0.0123\nexit 0\n");
    let args_of = |process: &str| {
        let images = scratch
            .table("processes")
            .filter(|row| row.text("origin") != "fork");
        images
            .having("process", process)
            .only()
            .get("args")
            .to_string()
    };
    scratch.ok(args!["./job", "public"]);
    assert!(args_of("job").contains("public"));
    assert_eq!(args_of("sleep"), "null");
    scratch.ok(args!["--record-args", "./job"]);
    assert!(args_of("sleep").contains("0.0123"));
}

#[test]
fn a_condition_narrows_the_report_but_not_the_database() {
    let scratch = Scratch::in_own_cgroup();
    let both = args![
        "sh",
        "-c",
        "\"$0\" 100; \"$1\" 100",
        spinner("inside"),
        spinner("outside")
    ];
    let output = scratch.ok([args!["-s", FAULTS, "--where", "process = 'inside'"], both].concat());
    let (_, functions) = output.stdout.split_once("Function Summary").unwrap();
    assert!(
        functions.contains("inside") && !functions.contains("outside"),
        "{functions}"
    );
    scratch.table("samples").assert_faults("outside", 100);
    scratch
        .caliper(args!["--where", "no_column = 1", "touch", "ran"])
        .exits(2);
    assert!(!scratch.join("ran").exists());
}
