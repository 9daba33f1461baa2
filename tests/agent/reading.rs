//! A store is accepted wherever a database is.
//!
//! The fixture `store-1` has format 1, and is never made again. On 5 January 2026 the host `alpha`
//! ran `split.c`, which has been rolled up. On the 6th it ran `inlined.c`, and `beta` ran
//! `two_steps.c`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::Value;

use super::{STORE, duckdb, files, query, table, with_fixture};
use crate::support::{Scratch, args, assert_near, tool, tools};

const BY_FUNCTION: &str =
    "SELECT function, SUM(count) AS n, SUM(weight) AS ns FROM samples GROUP BY 1 ORDER BY 1";

fn functions(scratch: &Scratch, more: &str) -> String {
    let words = [STORE].into_iter().chain(more.split_whitespace());
    let rows = query(scratch, BY_FUNCTION, words.map(Into::into).collect());
    let rows = rows
        .iter()
        .map(|row| format!("{} {}", row.text("function"), row.int("n")));
    rows.collect::<Vec<_>>().join(", ")
}

/// The last file of a table whose path has `part`.
pub fn file_of(scratch: &Scratch, table: &str, part: &str) -> PathBuf {
    let mut paths = files(&scratch.join(STORE).join(table)).into_keys();
    paths
        .rfind(|path| path.to_string_lossy().contains(part))
        .unwrap()
}

#[test]
fn format_1_opens_whole() {
    let scratch = with_fixture();
    assert_eq!(
        functions(&scratch, ""),
        "first 114, inner 56, second 57, work 196"
    );
    let (runs, samples) = (table(&scratch, "runs"), table(&scratch, "samples"));
    assert_eq!((runs.len(), runs.sum("samples")), (6, 423));
    assert_eq!(
        [runs.sum("weight"), samples.sum("cpu_ns")],
        [2_203_977_286; 2]
    );
    assert_eq!(samples.distinct("container"), ["c".repeat(64)]);
    let rolled_up = samples.having("function", "work");
    assert_eq!(rolled_up.distinct("time"), ["2026-01-05T10:00:00.000000Z"]);
    assert!(rolled_up.len() == 3 && rolled_up.iter().all(|row| row.is_null("cpu")));
    let inner = &samples.having("function", "inner")[0];
    assert_eq!(
        (inner.text("file"), inner.int("line")),
        ("/src/inlined.c", 4)
    );
    assert!(inner.text("stack").ends_with(";main;outer;middle;inner"));
    let processes = table(&scratch, "processes").having("process", "two_steps");
    let of = |column| processes.only().int(column);
    assert_eq!(
        [of("process_id"), of("cpu_ns")],
        [889_918_425_435_312_573, 900_661_117]
    );
    let main = table(&scratch, "functions").having("function", "main");
    assert_eq!((main.len(), main.sum("total_samples")), (3, 423));
    assert_eq!(
        duckdb(&scratch.join(STORE), BY_FUNCTION),
        query(&scratch, BY_FUNCTION, args![STORE])
    );
}

#[test]
fn every_command_takes_a_store() {
    let scratch = with_fixture();
    let report = scratch.ok(args!["report", "-r", "all", STORE]);
    report
        .prints("3 runs on 2 hosts")
        .prints("main > sixty > work")
        .prints("team=example");
    scratch.ok(args!["advise", STORE]);
    for file in [
        "a.svg",
        "a.pprof",
        "a.firefox.json",
        "a.parquet",
        "a.csv",
        "a.folded",
    ] {
        scratch.ok(args!["export", STORE, "-o", file]);
    }
    assert!(scratch.read("a.folded").contains(";main;first 114\n"));
    scratch.ok(args!["merge", STORE, "-d", "db"]).says("3 runs");
    assert_eq!(
        scratch.table_of("runs", args!["db"]),
        table(&scratch, "runs")
    );
    assert_eq!(
        query(&scratch, BY_FUNCTION, args!["db"]),
        query(&scratch, BY_FUNCTION, args![STORE])
    );
    let betas = query(&scratch, BY_FUNCTION, args!["db", "--host", "b*"]);
    assert_eq!(betas.distinct("function"), ["first", "second"]);
    scratch
        .caliper(args!["-d", STORE, "true"])
        .exits(125)
        .says("will not be overwritten");
}

#[test]
fn stores_are_compared_per_host_second() {
    let scratch = with_fixture();
    let day = "2026-01-06T00:00:00Z";
    let words = args![
        "diff",
        STORE,
        STORE,
        "--base-until",
        day,
        "--since",
        day,
        "--format",
        "json"
    ];
    let diff: Value = serde_json::from_str(&scratch.ok(words).stdout).unwrap();
    assert_eq!(diff["per"], "second");
    // The weights over the intervals' lengths. The rolled-up hour was sampled for 1.5 s.
    for (side, expected) in [
        ("base", 1_007_839_634.0 / 1.516577),
        ("new", 1_196_137_652.0 / 2.357949),
    ] {
        assert_near(
            side,
            diff["total"][side].as_f64().unwrap(),
            expected,
            0.03 * expected,
        );
    }
}

#[test]
fn only_the_partitions_and_intervals_asked_for_are_read() {
    let scratch = with_fixture();
    let damage = |part| {
        for table in ["samples", "processes", "runs"] {
            fs::write(file_of(&scratch, table, part), "PAR1 and no more").unwrap();
        }
    };
    damage("2026-01-05");
    scratch
        .caliper(args!["report", STORE])
        .exits(125)
        .says("-1h-ddf2d6dd5b8a06d7-1-2.parquet is damaged");
    assert_eq!(
        functions(&scratch, "--since 2026-01-06T00:00:00Z"),
        "first 114, inner 56, second 57"
    );
    damage("2026-01-06/host=alpha");
    for filter in [
        "--host beta",
        "--where host='beta'",
        "--since 2026-01-06T09:00:00Z",
    ] {
        assert_eq!(functions(&scratch, filter), "first 114, second 57");
    }
    let sql = "SELECT SUM(count) AS n FROM samples WHERE host IN ('beta')";
    assert_eq!(query(&scratch, sql, args![STORE]).sum("n"), 171);
    damage("host=beta");
    assert_eq!(
        functions(&scratch, "--host beta --until 2026-01-06T09:30:01Z"),
        "first 38"
    );
}

#[test]
fn a_filter_that_matches_nothing_or_cuts_a_rollup_gets_a_warning() {
    let scratch = with_fixture();
    for command in [
        args!["report"],
        args!["export", "-o", "-"],
        args!["query", "SELECT * FROM functions"],
    ] {
        let with = |filter| scratch.ok([command.clone(), args![STORE], filter].concat());
        with(args!["--host", "gamma"]).says("--host gamma matches no host");
        with(args!["--since", "2031-01-01"]).says("has no interval");
        with(args!["--since", "2026-01-05T10:10:00Z"]).says("cuts an hour that was rolled up");
    }
    assert_eq!(
        functions(&scratch, "--until 2026-01-05T10:10:00Z"),
        "work 196"
    );
}

#[test]
fn a_table_past_the_memory_limit_is_streamed_to_the_same_answer() {
    let scratch = with_fixture();
    for sql in [
        BY_FUNCTION,
        "SELECT time, stack, frames FROM samples WHERE cpu IS NOT NULL ORDER BY time",
        "SELECT path, COUNT(*) AS n FROM samples JOIN processes USING (process_id) GROUP BY 1 ORDER BY 1",
    ] {
        let streamed = scratch.ok(args![
            "query",
            "-v",
            "--max-memory",
            "1kB",
            sql,
            STORE,
            "--format",
            "json"
        ]);
        let streamed = streamed.says("streaming 230 rows of samples").stdout;
        assert_eq!(
            crate::support::Table::from_json(&streamed),
            query(&scratch, sql, args![STORE])
        );
    }
}

#[test]
fn what_does_not_belong_in_a_store_is_named() {
    let scratch = with_fixture();
    let (samples, report) = (file_of(&scratch, "samples", "beta"), || {
        scratch.caliper(args!["report", STORE])
    });
    let foreign = scratch.write(samples.with_file_name("data_0.parquet"), "");
    report()
        .exits(0)
        .says("not Caliper's")
        .says("data_0.parquet");
    fs::rename(&samples, &foreign).unwrap();
    report().exits(0).says("whose samples are missing");
    symlink(&foreign, &samples).unwrap();
    report().exits(125).says("symbolic link");
    fs::rename(&foreign, &samples).unwrap();

    let rewrite = |path: &PathBuf, change: &str| {
        let copy = format!(
            "COPY (SELECT * REPLACE ({change}) FROM read_parquet('{0}', hive_partitioning = false)) TO '{0}'",
            path.display()
        );
        tool(
            tools().join("venv/bin/python"),
            args!["-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", copy],
        );
    };
    rewrite(&samples, "addresses[2:] AS addresses");
    report().exits(125).says("do not agree");
    rewrite(
        &file_of(&scratch, "runs", "beta"),
        "3::BIGINT AS format_version",
    );
    report().exits(125).says("written by a newer Caliper");
}
