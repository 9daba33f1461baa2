//! Statements and instructions.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{Build, Scratch, args, run, tool, workload_source};
use crate::synthetic::{Recording, lines_under, without_commands};

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text of each instruction of a function, by address.
fn objdump(file: &Path, function: &str) -> BTreeMap<u64, String> {
    let words = args![
        format!("--disassemble={function}"),
        "--no-show-raw-insn",
        file
    ];
    let parse = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        Some((
            u64::from_str_radix(address.trim(), 16).ok()?,
            squeezed(text),
        ))
    };
    tool("objdump", words).lines().filter_map(parse).collect()
}

#[test]
fn the_hottest_statement_is_the_loop_and_its_instructions_are_objdumps() {
    let (scratch, program) = (Scratch::new(), Build::c("hot_loop.c").path());
    let source = fs::read_to_string(workload_source("hot_loop.c")).unwrap();
    let (index, hot) = source
        .lines()
        .enumerate()
        .find(|(_, line)| line.contains("/* hot */"))
        .unwrap();
    let report = scratch.ok(args!["-r", "all", program, 400]).stdout;

    let statements = scratch.table("statements");
    assert_eq!(
        (statements[0].text("function"), statements[0].int("line")),
        ("churn", index as i64 + 1)
    );
    let annotated = format!(" {} {}", index + 1, squeezed(hot));
    let details = lines_under(&report, "Function Details");
    let line = details
        .iter()
        .find(|line| line.ends_with(&annotated))
        .expect(&report);
    assert!(
        line.split('%')
            .next()
            .unwrap()
            .trim_start_matches('>')
            .parse::<f64>()
            .unwrap()
            > 80.0,
        "{line}"
    );

    // Branch targets and all: the report's lines end with objdump's address and text.
    let expected = objdump(&program, "churn");
    let listing = lines_under(&report, "Instruction Details");
    for (address, text) in &expected {
        let wanted = format!("{address:x} {text}");
        assert!(
            listing.iter().any(|line| line.ends_with(&wanted)),
            "no {wanted} in {listing:#?}"
        );
    }
    assert!(
        expected
            .values()
            .any(|text| text.ends_with("<clock_gettime@plt>"))
    );
    let instructions = scratch.table("instructions").having("function", "churn");
    assert!(instructions.sum("self_samples") > 200);
    for row in instructions.iter() {
        assert_eq!(
            squeezed(row.text("instruction")),
            expected[&(row.int("address") as u64)]
        );
    }
}

#[test]
fn a_copied_database_gives_the_same_report_without_its_binary() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let program = scratch.install(&Build::c("hot_loop.c").path(), "hot_loop");
    let first = scratch
        .ok(args!["-r", "all", "-d", "db", program, 200])
        .prints("imul");
    tool(
        "cp",
        args!["-r", scratch.join("db"), elsewhere.join("copy")],
    );
    drop(scratch);
    assert_eq!(
        without_commands(&elsewhere.ok(args!["report", "-r", "all", "copy"]).stdout),
        without_commands(&first.stdout)
    );
}

/// A database whose one function is at line 3 of `file`.
fn at_line_3(scratch: &Scratch, file: &Path) {
    let mut recording = Recording::of(&[("main;work", 10)]);
    recording.place("work", file.to_str().unwrap(), 3);
    recording.save(&scratch.join("db"));
}

#[test]
fn moved_source_is_found_through_a_path_map() {
    let scratch = Scratch::new();
    at_line_3(&scratch, Path::new("/build/src/a.c"));
    scratch.write(
        "here/a.c",
        "void work() {\r\n\tfor (;;)\r\n\t\tspin();\r\n}\r\n\r\nfar();\r\n",
    );
    let without = scratch
        .ok(args!["report", "db"])
        .prints("source not found")
        .stdout;
    assert_eq!(
        lines_under(&without, "Function Details").last().unwrap(),
        "100.0% 10 3"
    );
    let with = scratch
        .ok(args![
            "report",
            "db",
            "--source-path-map",
            "/bu=wrong",
            "--source-path-map",
            "/build/src=here"
        ])
        .stdout;
    assert_eq!(
        lines_under(&with, "Function Details")[3..],
        [
            "1 void work() {",
            "2 for (;;)",
            "100.0% 10 3 spin();",
            "4 }",
            "5"
        ]
    );
    assert!(
        !scratch
            .ok(args!["report", "db", "-r", "none"])
            .stdout
            .contains("Details")
    );
}

#[test]
fn source_is_read_only_with_the_invoking_users_rights() {
    let scratch = Scratch::new();
    let secret = scratch.write("secret.c", "\n\nthe root password\n");
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o600)).unwrap();
    at_line_3(&scratch, &secret);
    scratch
        .ok(args!["report", "db"])
        .prints("the root password")
        .prints("modified after the run");
    let mut sudo = scratch.command(args!["report", "db", "-r", "all"]);
    sudo.envs([
        ("SUDO_UID", "65534"),
        ("SUDO_GID", "65534"),
        ("SUDO_USER", "nobody"),
    ]);
    assert!(
        !run(&mut sudo)
            .exits(0)
            .prints("you may not read it")
            .stdout
            .contains("password")
    );
}

#[test]
fn a_fifo_or_device_named_as_source_is_not_opened() {
    let scratch = Scratch::new();
    nix::unistd::mkfifo(&scratch.join("fifo.c"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for file in [&scratch.join("fifo.c"), Path::new("/dev/zero")] {
        at_line_3(&scratch, file);
        scratch
            .ok(args!["report", "db"])
            .prints("not a regular file");
    }
}
