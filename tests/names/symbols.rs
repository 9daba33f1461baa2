//! What a binary itself holds: symbols, lines, PLT stubs and the bounds of functions.

use std::collections::BTreeSet;
use std::path::Path;

use super::{address_of, assert_has_debug_information, hottest, profile, profile_by};
use crate::support::{Build, FAULTS, Row, Scratch, Table, args, tool};

fn profile_program(spec: &str, program: &Path) -> Table {
    let scratch = Scratch::new();
    scratch.install(program, "program");
    profile_by(spec, &scratch, "./program").1
}

fn address(row: &Row) -> String {
    let address = row.get("address");
    address.as_u64().map_or_else(
        || row.text("address").to_owned(),
        |number| format!("{number:#x}"),
    )
}

#[track_caller]
fn assert_agrees_with_addr2line(build: Build) {
    let program = build.path();
    let samples = profile_program(FAULTS, &program);
    assert_has_debug_information(&samples);
    let inner = samples.having("function", "inner");
    let leaves = inner
        .iter()
        .map(|row| (address(row), row.text("file"), row.int("line")));
    for (address, file, line) in leaves.collect::<BTreeSet<_>>() {
        let answer = tool("eu-addr2line", args!["-Af", "-e", program, address]);
        let answer: Vec<_> = answer.lines().collect();
        assert!(answer[0].starts_with("inner"), "{address}: {answer:?}");
        assert!(
            answer[1].starts_with(&format!("{file}:{line}")),
            "{address}: {answer:?}"
        );
    }
}

#[test]
fn lines_agree_with_addr2line_for_each_layout_of_bfd() {
    for layout in ["-pie", "-no-pie", "-static", "-static-pie"] {
        assert_agrees_with_addr2line(
            Build::c("names/inlined.c").flags(args!["-fuse-ld=bfd", layout]),
        );
    }
}

#[test]
fn lines_agree_with_addr2line_for_each_layout_of_lld() {
    for layout in ["-pie", "-no-pie", "-static"] {
        let flags = args!["-fuse-ld=lld", "-gdwarf-aranges", layout];
        assert_agrees_with_addr2line(Build::c("names/inlined.c").compiler("clang").flags(flags));
    }
}

#[test]
fn cpp_and_rust_names_are_demangled() {
    let samples = profile_program(FAULTS, &Build::cpp("names/mangled.cpp").path());
    let expected = "main;shapes::Box<int>::spin(int);shapes::Box<int>::turn(int)";
    samples
        .filter(|row| row.text("stack").ends_with(expected))
        .assert_faults("shapes::Box<int>::turn(int)", 150);

    let samples = profile_program("1ms", &Build::rust("names/mangled.rs").path());
    let share = samples.share(|row| row.stack().contains(&"mangled::shapes::spin"));
    assert!(share > 0.7, "{:#?}", samples.counts("stack"));
}

#[test]
fn stripped_functions_keep_their_bounds_and_take_no_neighbours_name() {
    let program = Build::c("names/neighbours.c")
        .flags(args!["-rdynamic", "-fno-toplevel-reorder"])
        .path();
    for strip in ["--strip-all", "--strip-sections"] {
        let scratch = Scratch::new();
        tool(
            "llvm-objcopy",
            args![strip, program, scratch.join("program")],
        );
        let (_, samples) = profile(&scratch, "./program");
        samples.assert_faults("exported", 100);
        for hidden in ["first_hidden", "second_hidden"] {
            samples.assert_faults(&format!("program+{:#x}", address_of(&program, hidden)), 100);
        }
    }
}

#[test]
fn plt_stubs_and_the_vdso_are_named_under_their_callers() {
    for flags in [
        args!["-fuse-ld=bfd"],
        args!["-fuse-ld=bfd", "-fcf-protection", "-Wl,-z,ibtplt,-z,now"],
        args!["-fuse-ld=lld", "-s", "-rdynamic"],
    ] {
        let program = Build::c("names/stubs.c")
            .flag("-fno-builtin")
            .flags(flags)
            .path();
        let scratch = Scratch::new();
        scratch.ok(args!["-s", "200us", program]);
        let samples = scratch.table("samples");
        let stub = samples.having("function", "toascii@plt");
        assert!(!stub.is_empty(), "{:#?}", samples.counts("function"));
        let called = stub.share(|row| row.text("stack").contains("main;calls_library;toascii@plt"));
        assert_eq!(called, 1.0, "{:#?}", stub.counts("stack"));

        let vdso = samples.having("module", "[vdso]");
        assert!(vdso.cpu_ms() > 10.0, "{:#?}", samples.counts("module"));
        assert!(
            vdso.share(|row| row
                .text("stack")
                .contains("main;reads_clock;clock_gettime;"))
                > 0.8
        );
    }
}

#[test]
fn libc_gets_public_names_and_lines_from_the_hosts_debug_files() {
    let samples = profile_program(
        "1ms",
        &Build::c("names/stubs.c").flag("-fno-builtin").path(),
    );
    let libc = samples.having("module", "libc.so.6");
    assert_eq!(
        hottest(&libc.filter(|row| row.stack().contains(&"calls_library"))),
        "toascii"
    );
    assert!(
        libc.having("function", "toascii")
            .share(|row| row.text("file").ends_with("ctype-extn.c"))
            == 1.0
    );
    assert!(libc.share(|row| row.text("stack").contains("__libc_start_call_main;main;")) > 0.9);
}
