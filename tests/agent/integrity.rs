//! A store's files, as other engines read them and as damage leaves them.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use super::{Agent, STORE, files, query, with_fixture};
use crate::support::{
    Cgroup, FAULTS, Scratch, Table, args, run, spinner, tool, tools, workload_source,
};
use crate::synthetic::python;

/// Adds one interval, of the host `one`.
fn record(scratch: &Scratch) {
    let cgroup = Cgroup::new();
    let mut agent = Agent::start(scratch, &cgroup, &format!("-s {FAULTS} --interval 1h"));
    cgroup.start(args![spinner("spin"), 50]).wait().exits(0);
    agent.interrupt().exits(0);
}

fn files_of(scratch: &Scratch, table: &str) -> Vec<PathBuf> {
    files(&scratch.join(STORE).join(table))
        .into_keys()
        .collect()
}

#[test]
fn a_flipped_bit_gives_an_error_that_names_the_file_or_the_same_rows() {
    let scratch = Scratch::new();
    record(&scratch);
    for table in ["samples", "processes", "runs"] {
        let export = || scratch.caliper(args!["export", STORE, "--table", table, "-o", "-"]);
        let (rows, file) = (
            export().exits(0).stdout,
            files_of(&scratch, table).remove(0),
        );
        let sound = fs::read(&file).unwrap();
        for step in 0..40 {
            let mut bytes = sound.clone();
            bytes[step * sound.len() / 40 + 7] ^= 1 << (step % 8);
            fs::write(&file, bytes).unwrap();
            let output = export();
            if output.stdout != rows {
                output
                    .exits(125)
                    .says(file.file_name().unwrap().to_str().unwrap());
            }
        }
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn a_query_reads_only_the_tables_that_it_names() {
    let scratch = with_fixture();
    let answers = || {
        [
            "SELECT SUM(samples) AS n FROM runs",
            "SELECT COUNT(*) AS n FROM processes",
        ]
        .map(|sql| query(&scratch, sql, args![STORE]).sum("n"))
    };
    let before = answers();
    for file in files_of(&scratch, "samples") {
        fs::write(file, "not Parquet").unwrap();
    }
    assert!(answers() == before && before[0] > 0);
    scratch.ok(args!["export", STORE, "--table", "runs", "-o", "-"]);
    let all = args!["query", "SELECT COUNT(*) FROM samples", STORE];
    scratch.caliper(all).exits(125).says("damaged");
}

/// `more` goes to the script.
fn assert_engines_agree(scratch: &Scratch, hosts: &str, more: Vec<OsString>) {
    for table in ["samples", "processes", "runs"] {
        let folder = scratch.join(STORE).join(table);
        let words = [
            args![workload_source("read_folder.py"), folder],
            more.clone(),
        ]
        .concat();
        let found = Table::from_json(&tool(tools().join("venv/bin/python"), words));
        assert_eq!(
            found.distinct("engine"),
            ["duckdb", "pandas", "polars", "polars-glob", "pyarrow"]
        );
        assert_eq!(found.distinct("hosts"), [hosts]);
        assert!(
            found
                .iter()
                .all(|row| row.int("rows") == found[0].int("rows")),
            "{found:?}"
        );
    }
}

#[test]
fn pandas_pyarrow_polars_and_duckdb_read_the_folders_as_they_are() {
    let scratch = Scratch::new();
    record(&scratch);
    assert_engines_agree(&scratch, "one", args![]);
}

#[test]
fn a_store_with_old_and_new_files_is_read_and_compacted_whole() {
    let scratch = with_fixture();
    let sql = "SELECT SUM(count) AS n FROM samples";
    let old = query(&scratch, sql, args![STORE]).sum("n");
    record(&scratch);
    let all = query(&scratch, "SELECT SUM(samples) AS n FROM runs", args![STORE]).sum("n");
    assert!(all >= old + 50);
    assert_engines_agree(&scratch, "alpha beta one", args!["old"]);
    assert_eq!(super::duckdb(&scratch.join(STORE), sql).sum("n"), all);
    scratch.ok(args!["compact", STORE, "--older-than", 0]);
    assert_eq!(query(&scratch, sql, args![STORE]).sum("n"), all);
}

#[test]
fn runtime_frames_come_back_from_a_store_of_both_formats_as_from_a_database() {
    let scratch = with_fixture();
    let mut recording = python("/srv");
    recording
        .sample(0, "libpython3.so!_PyEval_EvalFrameDefault", 7)
        .lacks_runtime_frames = true;
    recording.sample(0, "libpython3.so!_PyEval_EvalFrameDefault", 3);
    // Only their lines tell these two apart.
    for line in [20, 30] {
        recording.sample(0, "[python]!<lambda>", line.into());
        recording.place("<lambda>", "/srv/work.py", line);
        recording.rows.frames.last_mut().unwrap().symbols[0].definition += &format!(":{line}");
    }
    recording.save(&scratch.join("db"));
    recording.store(&scratch.join(STORE));
    let answers = |source| {
        let columns = "stack, language, lacks_runtime_frames, address, line";
        let sql = format!(
            "SELECT {columns}, SUM(count) AS n FROM samples GROUP BY {columns} ORDER BY n, stack"
        );
        ["all", "folded"].map(|frames| {
            query(
                &scratch,
                &sql,
                args![source, "--host", "testhost", "--frames", frames],
            )
        })
    };
    let expected = answers("db");
    assert_eq!(expected[1].having("language", "python").len(), 3);
    let of_python =
        "SELECT SUM(count) AS n FROM samples WHERE language = 'python' AND languages[1] = 'python'";
    // Rolling `alpha` up puts a file of the newer format before `beta`'s.
    for hosts in ["gamma", "alpha", "*"] {
        scratch.ok(args!["compact", STORE, "--older-than", 0, "--host", hosts]);
        assert_eq!(answers(STORE), expected);
        assert_engines_agree(&scratch, "alpha beta testhost", args!["old"]);
        assert_eq!(super::duckdb(&scratch.join(STORE), of_python).sum("n"), 50);
        let old = query(
            &scratch,
            "SELECT * FROM samples WHERE host <> 'testhost'",
            args![STORE],
        );
        assert_eq!(
            (old.sum("count"), old.distinct("language")),
            (423, vec!["native"])
        );
    }
}

#[test]
fn compact_claims_nothing_for_a_store_that_it_cannot_write() {
    let scratch = Scratch::new();
    record(&scratch);
    let script =
        r#"mount -o bind,ro store/samples store/samples; exec "$0" compact store --older-than 0"#;
    let words = args!["-m", "sh", "-ec", script, crate::support::binary()];
    let output = run(scratch.program("unshare").args(words)).exits(125);
    assert!(!output.stdout.contains("Rolled up 1"), "{output:?}");
}
