//! Caliper inside a PID or a cgroup namespace. It is among its own targets there, so it runs as
//! `fprof`: see [`FAULTS`].

use std::fs;

use crate::support::{Build, Cgroup, FAULTS, Guard, Scratch, args, binary, run, skip, spinner};

mod smoke {
    use super::*;

    #[test]
    fn in_a_pid_namespace_pids_are_its_own_and_outsiders_are_only_counted() {
        let (scratch, inside) = (Scratch::new(), spinner("inside"));
        let outsider = Guard::start(args![spinner("outside"), 600_000]);
        let words = args![
            "fprof",
            "-w",
            "-s",
            FAULTS,
            // Under emulation, an unoptimized Caliper takes minutes to read its own binary.
            "-p",
            "(track)caliper*",
            "sh",
            "-c",
            "echo $$; exec \"$0\" 200",
            inside
        ];
        let output = run(&mut scratch.command_in_pid_namespace(words)).exits(0);
        drop(outsider);
        let pid: i64 = output.stdout.lines().next().unwrap().parse().unwrap();

        let samples = scratch.table("samples");
        samples
            .filter(|row| row.int("pid") == pid)
            .assert_faults("inside", 200);
        samples.assert_lacks("process", "outside");
        scratch
            .table("processes")
            .assert_lacks("process", "outside");
        let database =
            caliper_database::Database::open(&scratch.join(".caliper_databases/latest")).unwrap();
        assert!(database.manifest().runs[0].run.events[0].outside.samples > 0);
    }
}

#[test]
fn the_proc_of_another_pid_namespace_is_refused() {
    let scratch = Scratch::new();
    let output = run(scratch
        .program("unshare")
        .args(args!["--pid", "--fork", binary(), "true"]));
    output
        .exits(125)
        .says("another PID namespace")
        .says("--mount-proc");
}

#[test]
fn in_a_cgroup_namespace_paths_are_its_own_under_either_mount() {
    if !fs::read_to_string("/proc/self/mounts")
        .unwrap()
        .contains(" cgroup2 ")
    {
        skip!("cgroup v2 is not mounted");
    }
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let (root, _job) = (top.child("root"), top.child("root/job"));
    let stages = Build::c("stages.c").path();
    let mount = caliper_sys::cgroup::Hierarchy::preferred()
        .unwrap()
        .mount_point()
        .to_owned();
    let remount = format!(
        "umount -l {0} && mount -t cgroup2 none {0} && ",
        mount.display()
    );
    for (prepare, folder) in [("", root.folder()), (&remount, &mount)] {
        let mut command = scratch.program("unshare");
        command.args(args![
            "--cgroup",
            "--mount",
            "sh",
            "-c",
            format!("{prepare}exec \"$@\""),
            "sh",
            binary()
        ]);
        command.args(args![
            "fprof",
            "-s",
            FAULTS,
            "--cgroup",
            "/",
            stages,
            100,
            folder.join("job/cgroup.procs")
        ]);
        run(root.holding(&mut command)).exits(0);
        let samples = scratch.table("samples");
        samples
            .having("cgroup", "/")
            .assert_faults("before_move", 100);
        samples
            .having("cgroup", "/job")
            .assert_faults("after_move", 100);
    }
}
