//! Measuring as a user with no rights at all.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{
    Build, Guard, NOBODY, Output, Scratch, args, as_nobody, assert_accurate, assert_path, binary,
    guest_only, nobodys_folder, retry_if_stolen, run, spinner,
};

fn measure(scratch: &Scratch, words: Vec<OsString>) -> Output {
    run(&mut as_nobody(scratch, &[], words))
}

fn start_as_nobody(scratch: &Scratch, program: &str) -> Command {
    let mut command = scratch.program(scratch.join(program));
    command.uid(NOBODY).gid(NOBODY);
    command
}

#[test]
fn gcc_has_whole_stacks_and_one_line_says_what_is_given_up() {
    let scratch = nobodys_folder();
    // One stack in 200 is cut, so it takes thousands of samples to tell that from one in 100.
    let sources = ["enough", "gun", "gzappend", "gzjoin"]
        .repeat(8)
        .into_iter()
        .map(|name| format!("/usr/share/doc/zlib1g-dev/examples/{name}.c").into());
    let output = measure(
        &scratch,
        [args!["-r", "none", "gcc", "-O2", "-c"], sources.collect()].concat(),
    )
    .exits(0);
    let lines = Vec::from_iter(output.stderr.lines().filter(|line| line.contains("eBPF")));
    assert!(
        matches!(lines[..], [line] if line.contains("gives up time in the kernel") && line.ends_with("run it with sudo")),
        "{lines:?}"
    );
    let samples = scratch.table("samples");
    assert!(samples.len() > 200 && samples.having("module", "[kernel]").is_empty());
    assert!(
        samples.share(|row| row.text("stack_status") == "complete") >= 0.99,
        "{:?}",
        samples.counts("stack_status")
    );
}

#[test]
fn each_measurement_that_needs_no_ebpf_works() {
    let scratch = nobodys_folder();
    measure(&scratch, args!["fprof", "./spin", 100]).exits(0);
    assert!(
        scratch
            .table("samples")
            .share(|row| row.text("stack") == "spin")
            > 0.8
    );
    measure(
        &scratch,
        args!["traps", "-s", "1,0,page-faults", "./spin", 100],
    )
    .exits(0);
    let faults = scratch.table("samples").having("function", "spin");
    assert_eq!(
        (faults.distinct("event"), faults.distinct("data")[0]),
        (vec!["page-faults:u"], "[anonymous]")
    );
    measure(&scratch, args!["ecount", "./spin", 100])
        .exits(0)
        .prints("context-switches, cpu-migrations");
    assert!(
        scratch
            .table("counters")
            .having("event", "page-faults:u")
            .sum("count")
            > 100
    );
}

#[test]
fn a_user_attaches_to_its_own_processes_and_is_told_what_the_rest_takes() {
    let scratch = nobodys_folder();
    let own = Guard::spawn(start_as_nobody(&scratch, "spin").arg("600000"));
    let mut caliper = scratch.start_command(&mut as_nobody(&scratch, &[], args![own.pid()]));
    let start = own.cpu_ms();
    crate::support::wait_until("it has run", || own.cpu_ms() > start + 200.0);
    caliper.interrupt();
    assert_path(
        &[scratch.table("samples")],
        &["_start", "*", "main", "spin"],
    );
    let roots = Guard::start(args!["sleep", 600]);
    for (words, cause) in [
        (args![roots.pid()], "it is another user's"),
        (args!["-w", "true"], "may not watch whole CPUs"),
        (
            args!["cstack", "true"],
            "cstack needs eBPF, and Caliper runs without CAP_BPF",
        ),
        (
            args!["-s", ",,cpu-clock:k", "true"],
            "kernel.perf_event_paranoid=1",
        ),
    ] {
        measure(&scratch, words).exits(125).says(cause).says("sudo");
    }
}

#[test]
fn the_rings_shrink_to_fit_the_limit_on_locked_memory() {
    let scratch = nobodys_folder();
    // The kernel's allowance is for each user, so this one is no other test's.
    std::fs::set_permissions(scratch.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
    let line = r#"ulimit -l 0; exec setpriv --reuid=64999 --regid=64999 --clear-groups /proc/self/fd/3 ./spin 200 3<"$0""#;
    run(scratch.program("sh").args(args!["-c", line, binary()]))
        .exits(0)
        .prints("the limit on locked memory");
    assert_path(
        &[scratch.table("samples")],
        &["_start", "*", "main", "spin"],
    );
}

#[test]
fn a_program_that_gains_rights_is_counted_as_it_escapes() {
    let scratch = nobodys_folder();
    let privileged = scratch.install(&spinner("spin"), "unreadable");
    std::fs::set_permissions(privileged, std::fs::Permissions::from_mode(0o711)).unwrap();
    let output = measure(&scratch, args!["sh", "-c", "./unreadable 1500; exit"]).exits(0);
    output.says("set-user-ID or unreadable program, at which the kernel drops their events: 1");
}

#[test]
fn a_seccomp_profile_is_named_with_the_option_that_mends_it() {
    let words = args![Build::c("without_perf_events.c").path(), binary(), "true"];
    let output = run(Scratch::new().program(&words[0]).args(&words[1..])).exits(125);
    output
        .says("a seccomp profile forbids perf events")
        .says("--cap-add PERFMON");
}

mod guest {
    use super::*;

    #[test]
    fn debians_default_is_named_with_the_command_that_mends_it() {
        let scratch = nobodys_folder();
        guest_only!();
        scratch.install(&binary(), "caliper");
        let measure_at = |level: &str| {
            std::fs::write("/proc/sys/kernel/perf_event_paranoid", level).unwrap();
            let script = "./spin 100; /bin/dd if=/dev/zero of=/dev/null bs=1M count=100";
            run(start_as_nobody(&scratch, "caliper")
                .args(["sh", "-c", script])
                .env_remove("CALIPER_OPTS"))
        };
        let refused = measure_at("3")
            .exits(125)
            .says("kernel.perf_event_paranoid is 3");
        refused.says("`sudo sysctl kernel.perf_event_paranoid=2`");
        for (level, sees_kernel) in [("1", true), ("2", false)] {
            measure_at(level).exits(0);
            let samples = scratch.table("samples");
            assert_eq!(
                !samples.having("module", "[kernel]").is_empty(),
                sees_kernel
            );
            assert_path(&[samples], &["_start", "*", "main", "spin"]);
        }
    }
}

mod accuracy {
    use super::*;

    #[test]
    fn time_splits_60_30_10_without_root() {
        retry_if_stolen(|| {
            let scratch = nobodys_folder();
            scratch.install(&Build::c("split.c").path(), "split");
            measure(&scratch, args!["-r", "none", "./split", 3000]).exits(0);
            let samples = scratch.table("samples");
            for (caller, share) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
                assert_accurate(
                    caller,
                    samples.share(|row| row.stack().contains(&caller)),
                    share,
                );
            }
        });
    }
}
