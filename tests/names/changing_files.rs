//! Files that are replaced, deleted or rewritten.

use std::fs::{self, File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use caliper_binary::{MappedFile, Stamp, Unreadable};

use super::{assert_burnt, profile};
use crate::support::{Build, Scratch, args, spinner, wait_until};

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
    assert_burnt(&samples, "first", 80.0);
    assert_burnt(&samples, "other", 200.0);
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

/// Returns once a further change would get another time stamp.
fn watch(scratch: &Scratch, path: &Path) -> Arc<MappedFile> {
    let handle = File::open(path).unwrap();
    let stamp = Stamp::of(handle.as_fd()).unwrap();
    let modified = || {
        fs::metadata(scratch.write("clock", ""))
            .unwrap()
            .modified()
            .unwrap()
    };
    let start = modified();
    wait_until("the file system's clock ticks", || modified() > start);
    MappedFile::new(path.to_owned(), handle.into(), stamp, None)
}

#[test]
fn chmod_rename_and_unlink_are_not_changes() {
    let scratch = with_two_builds();
    let file = watch(&scratch, &scratch.join("a"));
    fs::set_permissions(scratch.join("a"), Permissions::from_mode(0o700)).unwrap();
    assert_eq!(file.restamp().unwrap(), file.stamp());
    fs::rename(scratch.join("a"), scratch.join("c")).unwrap();
    assert_eq!(file.restamp().unwrap(), file.stamp());
    fs::remove_file(scratch.join("c")).unwrap();
    assert_eq!(file.restamp().unwrap(), file.stamp());
    assert!(file.binary().is_ok());
}

#[test]
fn only_a_file_that_was_written_lately_is_copied() {
    let scratch = with_two_builds();
    let unpacked = File::open(scratch.join("a")).unwrap();
    unpacked.set_modified(std::time::UNIX_EPOCH).unwrap();
    let [old, new] = ["a", "b"].map(|name| watch(&scratch, &scratch.join(name)));
    old.prefetch();
    new.prefetch();
    wait_until("the copy is made", || new.is_secured());
    assert!(!old.is_secured());
}

#[test]
fn file_too_large_to_copy_gives_no_bytes_once_it_shrinks() {
    let scratch = Scratch::new();
    let path = scratch.install(&super::static_spinner("spin"), "large");
    let writer = File::options().write(true).open(&path).unwrap();
    writer.set_len(64 << 20).unwrap();
    let file = watch(&scratch, &path);
    file.prefetch();
    let binary = file.binary().unwrap();
    assert!(binary.static_symbols().is_ok());
    writer.set_len(4096).unwrap();
    assert_eq!(binary.static_symbols().unwrap_err(), Unreadable::Changed);
    assert_eq!(binary.read(binary.entry(), 1 << 16), None);
}
