//! Go programs with no symbols and no DWARF.

use super::{hottest, profile_by};
use crate::support::{Build, Scratch, Table, args, skip, tools};

fn profile_build(build: Build) -> Table {
    let scratch = Scratch::new();
    scratch.install(&build.env("CC", "gcc").path(), "program");
    profile_by("1ms", &scratch, "./program").1
}

#[track_caller]
fn assert_names_lines_and_inlined_calls(compiler: &str) {
    for mode in ["-buildmode=exe", "-buildmode=pie"] {
        let build = Build::go("names/plain.go", args![mode, "-ldflags=-s -w"]);
        let samples = profile_build(build.compiler(compiler).env("CGO_ENABLED", "1"));
        assert_eq!(
            hottest(&samples),
            "main.step",
            "{mode}: {:#?}",
            samples.counts("function")
        );
        let step = samples.having("function", "main.step");
        let right = step.share(|row| {
            row.text("stack")
                .contains("runtime.main;main.main;main.spin;main.step")
                && row.text("file").ends_with("names/plain.go")
                && row.int("line") == 5
        });
        assert!(right > 0.95, "{mode}: {:#?}", step.counts("stack"));
    }
}

#[test]
fn stripped_go_has_names_lines_and_inlined_calls() {
    assert_names_lines_and_inlined_calls("go");
}

#[test]
fn oldest_and_newest_formats_of_the_go_table_are_read() {
    for version in ["go1.16", "go1.26"] {
        let go = tools().join(version).join("bin/go");
        if !go.exists() {
            skip!("there is no {version}; `cargo xtask setup` installs it with micromamba");
        }
        assert_names_lines_and_inlined_calls(go.to_str().unwrap());
    }
}

#[test]
fn c_code_in_a_go_program_never_gets_a_go_name() {
    for flags in [
        args!["-ldflags=-s -w"],
        args!["-ldflags=-s -w -extldflags=-fuse-ld=lld", "-buildmode=pie"],
    ] {
        let samples = profile_build(Build::go("names/with_c.go", flags).env("CGO_ENABLED", "1"));
        let in_c = samples.share(|row| row.text("function").starts_with("program+0x"));
        let in_go =
            samples.share(|row| row.text("function") == "main.spin" && row.int("line") >= 11);
        assert!(
            in_c > 0.1 && in_go > 0.1 && in_c + in_go > 0.85,
            "{:#?}",
            samples.counts("function")
        );
    }
}

#[test]
fn c_code_in_a_go_program_keeps_its_own_name() {
    let samples = profile_build(Build::go("names/with_c.go", Vec::new()).env("CGO_ENABLED", "1"));
    let share = samples.share(|row| row.text("function") == "spin_in_c" && row.int("line") == 5);
    assert!(share > 0.1, "{:#?}", samples.counts("function"));
}
