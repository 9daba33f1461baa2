//! Running without root, under `sudo`, and on hosts that lack something.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::{
    FAULTS, NOBODY, Scratch, args, as_nobody, binary, guest_only, nobodys_folder, run, spinner,
};

/// `sudo` leaves a root process with these variables.
fn under_sudo(scratch: &Scratch, words: Vec<OsString>) -> Command {
    let mut command = scratch.command(words);
    command
        .env("SUDO_UID", NOBODY.to_string())
        .env("SUDO_GID", NOBODY.to_string());
    command
}

#[test]
fn missing_capabilities_are_named_with_the_command_that_grants_them() {
    let scratch = nobodys_folder();
    for (held, missing) in [
        (&[][..], "CAP_BPF and CAP_PERFMON\n"),
        (&["bpf"], "CAP_PERFMON\n"),
        (&["perfmon"], "CAP_BPF\n"),
    ] {
        let output = run(&mut as_nobody(
            &scratch,
            held,
            args!["--collector", "ebpf", "./spin", 1],
        ))
        .exits(125);
        output
            .says(&format!("Caliper runs without {missing}"))
            .says("sudo setcap cap_bpf,cap_perfmon+ep /");
    }
    assert!(!scratch.join(".caliper_databases").exists());
    run(&mut as_nobody(&scratch, &[], args!["info"]))
        .exits(0)
        .prints("without CAP_BPF and CAP_PERFMON");
}

#[test]
fn cap_bpf_and_cap_perfmon_suffice_and_a_report_needs_nothing() {
    let scratch = nobodys_folder();
    run(&mut as_nobody(
        &scratch,
        &["bpf", "perfmon"],
        args!["-s", FAULTS, "./spin", 100],
    ))
    .exits(0);
    let samples = scratch.table("samples");
    samples.assert_faults("spin", 100);
    assert_eq!(
        samples.having("function", "spin").distinct("stack_status"),
        ["complete"]
    );
    run(&mut as_nobody(&scratch, &[], args!["report"]))
        .exits(0)
        .prints("spin");
    let output = run(&mut as_nobody(
        &scratch,
        &["bpf", "perfmon"],
        args!["--user", "root", "./spin"],
    ));
    output.exits(125).says("only root can change users");
}

#[test]
fn under_sudo_the_program_and_the_files_are_the_invokers() {
    let scratch = nobodys_folder();
    let words = args![
        "-s",
        FAULTS,
        "-o",
        "report",
        "sh",
        "-c",
        "echo $(id -u) $(id -G) $USER; ./spin 100"
    ];
    let output = run(&mut under_sudo(&scratch, words))
        .exits(0)
        .says("as nobody");
    assert_eq!(output.stdout, "65534 65534 nobody\n");
    for file in [
        "report",
        ".caliper_databases",
        ".caliper_databases/scgprof/manifest.json",
    ] {
        assert_eq!(
            scratch.join(file).metadata().unwrap().uid(),
            NOBODY,
            "{file}"
        );
    }
    scratch.table("samples").assert_faults("spin", 100);
}

#[test]
fn under_sudo_nothing_is_written_where_the_invoker_could_not() {
    let (scratch, roots) = (nobodys_folder(), Scratch::new());
    for option in ["-d", "-o"] {
        run(&mut under_sudo(
            &scratch,
            args![option, roots.join("out"), "true"],
        ))
        .exits(125)
        .says("with the rights of nobody");
    }
    assert!(!roots.join("out").exists());
}

#[test]
fn user_chooses_who_runs_the_program() {
    let scratch = nobodys_folder();
    let uid = |user| args!["-o", "report", "--user", user, "id", "-u"];
    assert_eq!(
        run(&mut under_sudo(&scratch, uid("root"))).exits(0).stdout,
        "0\n"
    );
    assert_eq!(scratch.ok(uid("nobody")).stdout, "65534\n");
    assert_eq!(scratch.ok(uid("4242")).stdout, "4242\n");
    scratch
        .caliper(uid("no-such-user"))
        .exits(2)
        .says("there is no user");
}

#[test]
fn a_host_without_btf_gets_the_other_collector_unless_ebpf_is_required() {
    let scratch = Scratch::new();
    let without_btf = |collector: &str| {
        let hide = "mount -t tmpfs none /sys/kernel/btf && exec \"$0\" --collector $1 true";
        let words = args!["--mount", "sh", "-c", hide, binary(), collector];
        run(scratch.program("unshare").args(words)).says("CONFIG_DEBUG_INFO_BTF")
    };
    without_btf("ebpf").exits(125);
    without_btf("auto").exits(0);
    assert_eq!(scratch.table("runs").only().text("collector"), "perf");
}

#[test]
fn types_that_the_programs_cannot_use_are_found_out_in_time_to_do_without_them() {
    let scratch = Scratch::new();
    let spoil = "mount --bind /dev/null /sys/kernel/btf/vmlinux && exec \"$0\" \"$@\"";
    let words = args![
        "--mount",
        "sh",
        "-c",
        spoil,
        binary(),
        "-s",
        FAULTS,
        spinner("spin"),
        50
    ];
    let output = run(scratch.program("unshare").args(words)).exits(0);
    output.says("measuring with perf events alone, as the kernel's type information");
    scratch.table("samples").assert_faults("spin", 50);
}

#[test]
fn a_kernel_that_states_an_old_version_gets_ebpf_if_it_has_the_features() {
    let scratch = Scratch::new();
    let words = args!["--uname-2.6", binary(), "-s", FAULTS, spinner("spin"), 50];
    run(scratch.program("setarch").args(words)).exits(0);
    assert_eq!(scratch.table("runs").only().text("collector"), "ebpf");
    scratch.table("samples").assert_faults("spin", 50);
}

#[test]
fn the_programs_work_with_maps_that_are_allocated_in_advance() {
    let (scratch, program) = (Scratch::new(), spinner("spin"));
    let mut command = scratch.command(args!["-s", FAULTS, "sh", "-c", "read go; $0 300", program]);
    let mut caliper = scratch.start_command(command.env("CALIPER_PREALLOCATE", "1"));
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", caliper.pid())).unwrap();
    let described =
        descriptors.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    let hash_maps = Vec::from_iter(described.filter(|info| info.contains("map_type:\t1\n")));
    assert!(
        hash_maps.len() >= 5
            && hash_maps
                .iter()
                .all(|info| info.contains("map_flags:\t0x0\n"))
    );
    caliper.wait().exits(0);
    scratch.table("samples").assert_faults("spin", 300);
    assert!(scratch.table("runs").sum("kernel_walked") > 0);
}

#[test]
fn root_of_a_user_namespace_is_told_why_it_cannot_measure_the_host() {
    let scratch = Scratch::new();
    let output = run(scratch.program("unshare").args(args![
        "--user",
        "--map-root-user",
        binary(),
        "-w",
        "true"
    ]));
    output.exits(125).says("user namespace");
}

#[test]
fn with_file_capabilities_the_program_still_gets_the_whole_environment() {
    let scratch = nobodys_folder();
    let copy = scratch.install(&binary(), "caliper");
    crate::support::tool(
        "setcap",
        args!["cap_bpf,cap_perfmon,cap_sys_admin+ep", copy],
    );
    let mut command = scratch.program("setpriv");
    command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups", "env"]);
    command
        .args(["LD_LIBRARY_PATH=/mine", "TMPDIR=/nowhere"])
        .arg(copy);
    let output = run(command.args(["-o", "/dev/null", "printenv", "LD_LIBRARY_PATH", "TMPDIR"]));
    assert_eq!(output.exits(0).stdout, "/mine\n/nowhere\n");
}

mod guest {
    use std::os::unix::process::CommandExt;

    use super::*;

    /// The guest has no tracefs either.
    #[test]
    fn file_capabilities_suffice_once_debians_paranoid_level_is_lowered() {
        let scratch = nobodys_folder();
        guest_only!();
        let copy = scratch.install(&binary(), "caliper");
        // `struct vfs_cap_data`, revision 2 and effective, with CAP_PERFMON and CAP_BPF permitted.
        let value: [u32; 5] = [0x0200_0001, 0, 0, 0b11 << 6, 0];
        let path = std::ffi::CString::new(copy.to_str().unwrap()).unwrap();
        // SAFETY: both strings are terminated, and the size is that of `value`.
        let set = unsafe {
            libc::setxattr(
                path.as_ptr(),
                c"security.capability".as_ptr(),
                value.as_ptr().cast(),
                size_of_val(&value),
                0,
            )
        };
        assert_eq!(set, 0);
        let measure_at = |level: &str| {
            std::fs::write("/proc/sys/kernel/perf_event_paranoid", level).unwrap();
            run(scratch
                .program(&copy)
                .args(args!["-s", FAULTS, "./spin", 100])
                .uid(NOBODY)
                .gid(NOBODY))
        };
        measure_at("3")
            .exits(125)
            .says("sysctl kernel.perf_event_paranoid=2");
        measure_at("2").exits(0);
        scratch.table("samples").assert_faults("spin", 100);
    }
}
