//! Files that are replaced, deleted or rewritten.

use super::profile;
use crate::support::{Build, Scratch, args, spinner};

fn with_two_builds() -> Scratch {
    let scratch = Scratch::new();
    scratch.install(&spinner("first"), "a");
    scratch.install(&spinner("other"), "b");
    scratch
}

fn with_two_libraries() -> Scratch {
    let scratch = Scratch::new();
    for (function, name) in [("first", "a.so"), ("other", "b.so")] {
        let flags = args!["-shared", "-fPIC", format!("-Dspin={function}")];
        scratch.install(&Build::c("names/library.c").flags(flags).path(), name);
    }
    scratch.install(&Build::c("names/loader.c").path(), "loader");
    scratch
}

#[track_caller]
fn assert_each_keeps_its_names(scratch: &Scratch, script: &str) {
    let (_, samples) = profile(scratch, script);
    samples.assert_faults("first", 80);
    samples.assert_faults("other", 200);
}

#[test]
fn binary_replaced_just_after_it_ran_keeps_its_names() {
    assert_each_keeps_its_names(&with_two_builds(), "./a 80; mv b a; ./a 200; rm a");
}

#[test]
fn binary_deleted_while_it_runs_keeps_its_names() {
    let script = "./a 80 & until [ /proc/$!/exe -ef a ] || [ ! -e /proc/$!/exe ]; do :; done; rm a; cp b a; ./a 200; wait";
    assert_each_keeps_its_names(&with_two_builds(), script);
}

#[test]
fn binary_overwritten_in_place_gets_new_names() {
    assert_each_keeps_its_names(&with_two_builds(), "./a 80; cp b a; ./a 200");
}

#[test]
fn overwrite_that_keeps_size_and_time_gets_new_names() {
    let scratch = with_two_builds();
    let script = "truncate -s 64K a b; touch -r a b; ./a 80; cp -p b a; ./a 200";
    assert_each_keeps_its_names(&scratch, script);
}

#[test]
fn library_overwritten_while_mapped_gets_new_names() {
    let script = "./loader ./a.so 80 'cp b.so a.so && ./loader ./a.so 200'";
    assert_each_keeps_its_names(&with_two_libraries(), script);
}

#[test]
fn library_truncated_while_mapped_keeps_its_names() {
    let script = "./loader ./a.so 80 ': > a.so && ./loader ./b.so 200'";
    assert_each_keeps_its_names(&with_two_libraries(), script);
}

#[test]
fn memfds_of_one_name_each_get_their_own_names() {
    let scratch = with_two_builds();
    scratch.install(&Build::c("names/from_memfd.c").path(), "from_memfd");
    assert_each_keeps_its_names(&scratch, "./from_memfd a 80; ./from_memfd b 200");
    let first = scratch.table("samples").having("function", "first");
    assert_eq!(first.distinct("module"), ["memfd:same"]);
}
