//! Finding, summing and distrusting databases.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use caliper_database::manifest::{Manifest, Part};
use caliper_database::{Database, Writer};
use serde_json::{Value, json};

use crate::support::{Scratch, args};
use crate::synthetic::{Recording, without_commands};

fn example() -> Recording {
    Recording::of(&[("main;work", 3), ("main", 1)])
}

fn file_of(scratch: &Scratch, table: &str) -> PathBuf {
    let mut files = fs::read_dir(scratch.join("db"))
        .unwrap()
        .map(|file| file.unwrap().path());
    files
        .find(|file| {
            file.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(table)
        })
        .unwrap()
}

fn edit_manifest(scratch: &Scratch, edit: impl FnOnce(&mut Value)) {
    let mut manifest = serde_json::from_str(&scratch.read("db/manifest.json")).unwrap();
    edit(&mut manifest);
    scratch.write("db/manifest.json", manifest.to_string());
}

/// Replaces a table's file, and makes the manifest vouch for it.
fn forge(scratch: &Scratch, table: &str, bytes: &[u8]) {
    fs::write(file_of(scratch, table), bytes).unwrap();
    edit_manifest(scratch, |manifest| {
        let parts = manifest["runs"][0]["parts"].as_array_mut().unwrap();
        let part = parts
            .iter_mut()
            .find(|part| part["table"] == table)
            .unwrap();
        (part["bytes"], part["checksum"]) = (json!(bytes.len()), json!(Part::checksum_of(bytes)));
    });
}

#[track_caller]
fn assert_refused(damage: impl FnOnce(&Scratch), file: &str, cause: &str) {
    let scratch = Scratch::new();
    example().save(&scratch.join("db"));
    damage(&scratch);
    let output = scratch
        .caliper(args!["report", "db"])
        .exits(125)
        .says(&format!("db/{file}"))
        .says(cause);
    assert!(
        output.stdout.is_empty() && !output.stderr.contains("panicked"),
        "{output:?}"
    );
}

#[test]
fn a_damaged_or_newer_manifest_is_named() {
    let manifest = "manifest.json";
    assert_refused(
        |scratch| drop(scratch.write("db/manifest.json", "{\"format\": \"cal")),
        manifest,
        "damaged",
    );
    assert_refused(
        |scratch| drop(scratch.write("db/manifest.json", "{\"name\": \"a web app\"}")),
        manifest,
        "not a Caliper database",
    );
    assert_refused(
        |scratch| fs::remove_file(scratch.join("db/manifest.json")).unwrap(),
        manifest,
        "missing",
    );
    assert_refused(
        |scratch| {
            edit_manifest(scratch, |manifest| {
                (manifest["format_version"], manifest["runs"]) = (json!(3), json!("unheard of"))
            })
        },
        manifest,
        "newer Caliper",
    );
    assert_refused(
        |scratch| {
            edit_manifest(scratch, |manifest| {
                manifest["runs"][0]["parts"][0]["table"] = json!("../x")
            })
        },
        manifest,
        "damaged",
    );
    assert_refused(
        |scratch| {
            edit_manifest(scratch, |manifest| {
                manifest["runs"][0]["run"]["start"] = json!(i64::MIN)
            })
        },
        manifest,
        "time",
    );
    let grow = |scratch: &Scratch| {
        fs::File::create(scratch.join("db/manifest.json"))
            .unwrap()
            .set_len(1 << 40)
            .unwrap()
    };
    assert_refused(grow, manifest, "bytes long");
}

#[test]
fn a_damaged_table_is_named() {
    let rewrite = |scratch: &Scratch, change: fn(&mut Vec<u8>)| {
        let mut bytes = fs::read(file_of(scratch, "samples")).unwrap();
        change(&mut bytes);
        fs::write(file_of(scratch, "samples"), bytes).unwrap();
    };
    assert_refused(
        |scratch| rewrite(scratch, |bytes| bytes[40] ^= 1),
        "samples-0-",
        "checksum",
    );
    assert_refused(
        |scratch| rewrite(scratch, |bytes| bytes.truncate(100)),
        "samples-0-",
        "100 of its",
    );
    assert_refused(
        |scratch| fs::remove_file(file_of(scratch, "frames")).unwrap(),
        "frames-0-",
        "No such file",
    );
    assert_refused(
        |scratch| forge(scratch, "stacks", b"PAR1 this is not Parquet PAR1"),
        "stacks-0-",
        "damaged",
    );
    assert_refused(
        |scratch| {
            forge(
                scratch,
                "stacks",
                &fs::read(file_of(scratch, "threads")).unwrap(),
            )
        },
        "stacks-0-",
        "frame_ids",
    );
    assert_refused(
        |scratch| {
            edit_manifest(scratch, |manifest| {
                manifest["runs"][0]["parts"][0]["rows"] = json!(5)
            })
        },
        "samples-0-",
        "4 rows",
    );
    // A footer that announces a list of 2^31 - 1 columns.
    let greedy = b"PAR1\x15\x02\x19\xfc\xff\xff\xff\xff\x07\x09\0\0\0PAR1";
    assert_refused(
        |scratch| forge(scratch, "stacks", greedy),
        "stacks-0-",
        "damaged",
    );
    let dangle = |scratch: &Scratch| {
        let mut recording = example();
        recording.rows.samples[0].stack = 4_000_000_000;
        recording.save(&scratch.join("db"));
    };
    assert_refused(dangle, "samples-0-", "stack 4000000000");
}

#[test]
fn a_database_cannot_lead_outside_its_folder() {
    let link = |scratch: &Scratch| {
        let file = file_of(scratch, "samples");
        fs::rename(&file, scratch.join("outside")).unwrap();
        symlink(scratch.join("outside"), file).unwrap();
    };
    assert_refused(link, "samples-0-", "symbolic link");
    let fifo = |scratch: &Scratch| {
        let file = file_of(scratch, "samples");
        fs::remove_file(&file).unwrap();
        nix::unistd::mkfifo(&file, nix::sys::stat::Mode::S_IRWXU).unwrap();
    };
    assert_refused(fifo, "samples-0-", "not a regular file");
}

#[test]
fn a_name_is_looked_up_in_the_databases_folder() {
    let scratch = Scratch::new();
    scratch
        .caliper(args!["report"])
        .exits(125)
        .says("no latest database");
    example().save(&scratch.join(".caliper_databases/mine"));
    // A folder of the same name that is no database does not hide it.
    scratch.write("mine/main.c", "");
    scratch.ok(args!["report", "mine"]).prints("4 kept");
    scratch
        .caliper(args!["report", "mien"])
        .exits(125)
        .says("holds: mine");
}

#[test]
fn summed_and_merged_runs_keep_their_processes_apart() {
    let (scratch, mut other) = (Scratch::new(), example());
    other.run.host = "otherhost".into();
    example().save(&scratch.join("a"));
    other.save(&scratch.join("b"));
    let sources = ["a", "b"].map(|name| Database::open(&scratch.join(name)).unwrap());
    Writer::create(&scratch.join("both"))
        .unwrap()
        .unlisted()
        .merge(&sources)
        .unwrap();

    let summed = scratch
        .ok(args!["report", "a", "b"])
        .prints("2 runs on 2 hosts")
        .prints("8 kept");
    assert_eq!(
        without_commands(&scratch.ok(args!["report", "both"]).stdout),
        without_commands(&summed.stdout)
    );
    let (samples, processes) = (
        scratch.table_of("samples", args!["both"]),
        scratch.table_of("processes", args!["both"]),
    );
    assert_eq!(processes.len(), 2);
    for process in processes.iter() {
        let own = samples.filter(|sample| sample.get("process_id") == process.get("process_id"));
        assert_eq!(
            (own.len(), own.distinct("host")),
            (4, vec![process.text("host")])
        );
    }
    assert_eq!(
        scratch
            .table_of("functions", args!["both"])
            .having("function", "work")
            .only()
            .int("self_samples"),
        6
    );
    scratch.ok(args!["report", "a", "a"]).says("more than once");
}

#[test]
fn no_flipped_bit_of_a_manifest_gives_another_manifest() {
    let scratch = Scratch::new();
    example().save(&scratch.join("db"));
    let sound = fs::read(scratch.join("db/manifest.json")).unwrap();
    let read = |bytes: &[u8]| Some(Manifest::parse(bytes).ok()?.to_bytes().unwrap());
    for bit in 0..8 * sound.len() {
        let mut bytes = sound.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&bytes).is_none_or(|same| same == sound), "bit {bit}");
    }
}
