//! What real runs leave on the disk, when all goes well and when it does not.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use caliper_database::Database;
use nix::sys::signal::Signal;

use crate::support::{
    Guard, Scratch, args, binary, run, spinner, tool, wait_until, workload_source,
};
use crate::synthetic::{lines_under, without_commands};

const NOBODY: u32 = 65534;

fn labels(scratch: &Scratch, database: &str) -> String {
    scratch
        .table_of("runs", args![database])
        .only()
        .text("labels")
        .to_owned()
}

#[test]
fn reusing_a_name_keeps_the_previous_run_and_moves_latest() {
    let (scratch, spinner) = (Scratch::new(), spinner("spin"));
    for label in ["n=1", "n=2"] {
        scratch.ok(args!["--label", label, spinner, 10]);
    }
    assert_eq!(
        ["latest", "scgprof", "scgprof.old"].map(|name| labels(&scratch, name)),
        [r#"{"n":"2"}"#, r#"{"n":"2"}"#, r#"{"n":"1"}"#]
    );
    scratch.ok(args!["--label", "n=3", "-d", "deep/in/here", spinner, 10]);
    assert_eq!(labels(&scratch, "latest"), r#"{"n":"3"}"#);

    run(scratch
        .command(args!["fprof", spinner, 10])
        .env("CALIPER_DATABASES", "moved"))
    .exits(0);
    assert_eq!(
        fs::read_link(scratch.join("moved/latest")).unwrap(),
        *"fprof"
    );
}

#[test]
fn a_bad_place_is_refused_before_the_program_runs() {
    let scratch = Scratch::new();
    scratch.write("thesis/chapter.tex", "years of work");
    scratch.write("webapp/manifest.json", "{}");
    scratch.write("file", "");
    for (options, complaint) in [
        (args!["-d", "thesis"], "not a Caliper database"),
        (args!["-d", "webapp"], "not a Caliper database"),
        (args!["-d", "file"], "not a Caliper database"),
        (args!["-d", "file/db"], "cannot write the database file/db"),
        (args!["-o", "absent/report"], "cannot write absent/report"),
        (args!["-o", "thesis"], "cannot write thesis"),
    ] {
        scratch
            .caliper([options, args!["touch", "ran"]].concat())
            .exits(125)
            .says(complaint);
    }
    assert!(!scratch.join("ran").exists());
    assert_eq!(
        [
            scratch.read("thesis/chapter.tex"),
            scratch.read("webapp/manifest.json")
        ],
        ["years of work", "{}"]
    );
}

#[test]
fn two_runs_cannot_share_a_name() {
    let scratch = Scratch::new();
    let mut first = scratch.start(args!["--label", "who=first", "cat"]);
    scratch
        .caliper(args!["touch", "ran"])
        .exits(125)
        .says("in use by another run");
    first.wait().exits(0);
    assert_eq!(labels(&scratch, "scgprof"), r#"{"who":"first"}"#);
    assert!(!scratch.join("ran").exists());
}

#[test]
fn kill_9_leaves_the_last_commit_and_the_older_database() {
    let (scratch, spinner) = (Scratch::new(), spinner("spin"));
    scratch.ok(args!["-d", "db", spinner, 50]);
    let older = scratch.ok(args!["report", "db"]).stdout;
    let target = Guard::start(args![spinner, 600_000]);
    let mut caliper = scratch.start(args!["-d", "db", target.pid()]);
    wait_until("samples are committed", || {
        Database::open(&scratch.join("db")).is_ok_and(|database| {
            let run = &database.manifest().runs[0].run;
            !run.finished && run.events[0].kept.samples > 100
        })
    });
    caliper.signal(Signal::SIGKILL);
    caliper.wait().exits(137);

    assert!(target.is_running());
    let report = scratch
        .ok(args!["report", "db"])
        .prints("Caliper was killed")
        .stdout;
    assert!(
        lines_under(&report, "Function Summary")[1].ends_with(" spin"),
        "{report}"
    );
    assert_eq!(
        without_commands(&scratch.ok(args!["report", "db.old"]).stdout),
        without_commands(&older)
    );
    scratch.ok(args!["-d", "db", spinner, 10]);
}

#[test]
fn a_full_disk_is_an_error_that_spares_the_older_database() {
    let (scratch, spinner) = (Scratch::new(), spinner("spin"));
    // The measured program fills the disk, so the second run fails at its end and the third at once.
    let script = r#"
        mkdir disk && mount -t tmpfs -o size=1m none disk && "$1" -d disk/db "$2" 50 > before || exit
        "$1" -d disk/db sh -c 'cat /dev/zero > disk/ballast' 2> second; echo $?
        "$1" -d disk/db touch ran 2> third; echo $?
        "$1" report disk/db > after; ls -A disk"#;
    let output = run(scratch.program("unshare").args(args![
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        binary(),
        spinner
    ]));
    assert_eq!(output.exits(0).stdout, "125\n125\nballast\ndb\n");
    for said in ["second", "third"].map(|file| scratch.read(file)) {
        assert!(
            said.contains("cannot write the database disk/db: No space left"),
            "{said}"
        );
    }
    assert!(!scratch.join("ran").exists());
    assert_eq!(scratch.read("after"), scratch.read("before"));
}

#[test]
fn under_sudo_files_are_written_as_the_invoking_user() {
    let scratch = Scratch::new();
    let spinner = scratch.install(&spinner("spin"), "spin");
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let sudo = |words| {
        let mut command = scratch.command(words);
        run(command.envs([
            ("SUDO_UID", "65534"),
            ("SUDO_GID", "65534"),
            ("SUDO_USER", "nobody"),
        ]))
    };
    sudo(args!["-o", "report,per", spinner, 50]).exits(0);
    sudo(args!["export", "-o", "samples.parquet"]).exits(0);
    assert_eq!(
        tool("find", args![scratch.path(), "-not", "-uid", NOBODY]),
        format!("{}\n", spinner.display())
    );
    assert_eq!(
        scratch.join("report.spin").metadata().unwrap().gid(),
        NOBODY
    );

    let roots = scratch.write("root/file", "root's own");
    symlink(&roots, scratch.join("trap.csv")).unwrap();
    symlink("root", scratch.join("trap")).unwrap();
    sudo(args!["export", "-o", "trap.csv"])
        .exits(125)
        .says("Permission denied");
    sudo(args!["-d", "trap/db", spinner, 10])
        .exits(125)
        .says("Permission denied");
    assert_eq!(
        (
            scratch.read(roots).as_str(),
            fs::read_dir(scratch.join("root")).unwrap().count()
        ),
        ("root's own", 1)
    );
}

#[test]
fn a_hostile_program_name_survives_as_text() {
    let scratch = Scratch::new();
    let name = std::ffi::OsStr::from_bytes(b"=a b);\"\n\x1b[2J\xff");
    let program = scratch.install(&spinner("spin"), name);
    let output = scratch
        .ok(args![program, 100])
        .prints(r#"=a b);"\n\u{1b}[2J\xff"#);
    assert!(
        !output.stdout.contains('\x1b') && !output.stderr.contains('\x1b'),
        "{output:?}"
    );
    let samples = scratch.table("samples");
    assert!(
        samples.share(|row| row.text("process") == "=a b);\"\n\x1b[2J\\xff") > 0.9,
        "{:?}",
        samples.counts("process")
    );
    assert_eq!(samples.sum("count"), scratch.table("runs").sum("samples"));
}

#[test]
fn a_compile_gets_an_overview_and_a_report_for_each_program() {
    let scratch = Scratch::new();
    scratch.ok(args![
        "fprof",
        "-o",
        "COUT,per",
        "cc",
        "-O2",
        workload_source("hot_loop.c")
    ]);
    let tree = lines_under(&scratch.read("COUT"), "Process Tree");
    for program in ["cc", "cc1", "as", "collect2", "ld"] {
        assert!(
            tree.iter()
                .any(|row| row.split(' ').any(|word| word == program)),
            "no {program} in {tree:#?}"
        );
        assert!(
            scratch
                .read(format!("COUT.{program}"))
                .contains(&format!("Program     {program}\n"))
        );
    }
    let modules = lines_under(&scratch.read("COUT.cc1"), "Load Module Summary");
    assert!(
        modules.iter().any(|row| row.ends_with(" cc1")),
        "{modules:#?}"
    );
}
