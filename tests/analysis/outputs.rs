//! Where a report goes: to a pager, or to a file in the format that its name says.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use nix::pty::{Winsize, openpty};

use super::profiles::boxes;
use super::{saved, text, typed};
use crate::support::{Build, FAULTS, Scratch, args, tool};
use crate::synthetic::Recording;

/// What reaches a terminal of so many rows.
fn on_terminal(scratch: &Scratch, rows: u16, environment: &[(&str, &str)], line: &str) -> String {
    let size = Winsize {
        ws_row: rows,
        ws_col: 100,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let terminal = openpty(&size, None).unwrap();
    let mut command = scratch.command(line.split(' ').map(Into::into).collect());
    command.envs([("TERM", "xterm"), ("NO_COLOR", "1")]);
    command.envs(environment.iter().copied());
    command.stdout(terminal.slave).stderr(Stdio::null());
    assert!(command.status().unwrap().success());
    drop(command);
    let mut shown = Vec::new();
    // Reading ends with an error once the other side has closed.
    let _ = File::from(terminal.master).read_to_end(&mut shown);
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

#[test]
fn a_long_report_goes_to_the_pager_on_a_terminal_only() {
    let scratch = saved([("db", Recording::of(&[("main;work", 200)]))]);
    let report = text(&scratch, "report db --width 100");
    let pager = [("PAGER", "cat > paged; echo paged")];
    assert_eq!(on_terminal(&scratch, 24, &pager, "report db"), "paged\n");
    assert_eq!(scratch.read("paged"), report);
    assert_eq!(on_terminal(&scratch, 200, &pager, "report db"), report);
    assert_eq!(
        on_terminal(&scratch, 24, &pager, "report db --no-pager"),
        report
    );
    for absent in ["", "no-such-pager"] {
        assert_eq!(
            on_terminal(&scratch, 24, &[("PAGER", absent)], "report db"),
            report
        );
    }
    let piped = scratch
        .command(args!["report", "db", "--width", 100])
        .envs(pager)
        .output();
    assert_eq!(piped.unwrap().stdout, report.as_bytes());
}

#[test]
fn under_sudo_the_pager_has_the_invoking_users_rights() {
    let scratch = saved([("db", Recording::of(&[("main;work", 200)]))]);
    tool("chmod", args!["-R", "a+rX", scratch.path()]);
    let environment = [
        ("PAGER", "id -u"),
        ("SUDO_UID", "65534"),
        ("SUDO_GID", "65534"),
    ];
    assert_eq!(
        on_terminal(&scratch, 10, &environment, "report db"),
        "65534\n"
    );
}

#[test]
fn a_run_writes_the_format_that_its_output_file_names() {
    let (scratch, split) = (Scratch::new(), Build::c("split.c").path());
    let measured = scratch.ok(args!["-s", FAULTS, "-o", "out.svg", split, 250]);
    assert_eq!(measured.stdout, "");
    let drawn = boxes(&scratch, "out.svg");
    assert!(
        drawn.iter().any(|found| found.contains(" sixty (15")),
        "{drawn:?}"
    );
    for name in [
        "x.svg",
        "x.csv",
        "x.folded",
        "x.pprof",
        "x.html",
        "x.firefox.json",
    ] {
        text(&scratch, &format!("report -o a{name}"));
        text(&scratch, &format!("export -o b{name}"));
        let [a, b] = ["a", "b"].map(|side| std::fs::read(scratch.join(format!("{side}{name}"))));
        assert!(a.unwrap() == b.unwrap(), "{name}");
    }
    text(&scratch, "report -o out.txt");
    assert!(
        scratch
            .read("out.txt")
            .starts_with("Caliper scgprof report")
    );
}

#[test]
fn a_run_without_samples_writes_its_counts_or_else_its_text() {
    let scratch = saved([("db", Recording::counting(&[("page-faults", 77)]))]);
    text(&scratch, "report db -o counts.csv");
    assert!(scratch.read("counts.csv").contains(",77"));
    typed(&scratch, "report db -o x.svg")
        .exits(0)
        .says("gets the text report");
    assert!(scratch.read("x.svg").contains("Counter Summary"));
}
