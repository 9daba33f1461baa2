//! The commands of the guide, as they are written.

use std::os::unix::fs::symlink;

use crate::support::{Build, Scratch, args, binary, run, spinner};

/// The lines of the code blocks under each heading.
fn tasks() -> Vec<Vec<&'static str>> {
    let commands = |task: &'static str| {
        let blocks = task.split("```").skip(1).step_by(2);
        blocks
            .flat_map(str::lines)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
    };
    include_str!("../../docs/guide.md")
        .split("\n## ")
        .map(commands)
        .filter(|line| !line.is_empty())
        .collect()
}

/// Each task starts in a folder with no database, and in a PID namespace that is the whole host to it.
#[test]
fn every_command_of_the_guide_works() {
    assert!(tasks().len() >= 8);
    for commands in tasks() {
        let scratch = Scratch::new();
        scratch.install(&Build::c("two_steps.c").path(), "app");
        scratch.install(&spinner("server"), "server");
        scratch.write(
            "foo.c",
            "#include <stdio.h>\nint main(void) { return puts(\"foo\") < 0; }\n",
        );
        std::fs::create_dir(scratch.join("bin")).unwrap();
        symlink(binary(), scratch.join("bin/caliper")).unwrap();
        let commands = commands.join("\n");
        // The shell's child is called `sh` until it has executed the server.
        let server = if commands.contains("server") {
            "./server 600000 & until pgrep -x server; do sleep 0.01; done"
        } else {
            ""
        };
        let script = format!("PATH=$PWD/bin:$PATH\n{server}\nset -ex\n{commands}");
        let mut shell = scratch.program("unshare");
        shell.env(
            "GOCACHE",
            std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"),
        );
        let output =
            run(shell.args(args!["--pid", "--fork", "--mount-proc", "sh", "-c", script])).exits(0);
        assert!(
            !output.stderr.contains("no sample match") && !output.stderr.contains("matches no"),
            "{output:?}"
        );
    }
}
