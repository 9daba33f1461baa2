//! `caliper query`.

use serde_json::json;

use super::{json, saved, text, typed};
use crate::support::{Scratch, args};
use crate::synthetic::Recording;

fn example() -> Scratch {
    let mut recording = Recording::of(&[("main;work", 6), ("main;libc.so!read", 3)]);
    let child = recording.spawn(0, "child");
    recording.sample(child, "main;work", 1);
    saved([("db", recording)])
}

#[test]
fn sql_groups_joins_and_nests_over_the_tables() {
    let scratch = example();
    for (sql, expected) in [
        ("SELECT COUNT(*) AS n FROM samples", json!([{"n": 10}])),
        (
            "SELECT function, SUM(weight) / 1e6 AS ms FROM samples GROUP BY 1 ORDER BY 2 DESC",
            json!([{"function": "work", "ms": 7.0}, {"function": "read", "ms": 3.0}]),
        ),
        (
            "SELECT p.path, COUNT(*) AS n FROM samples s JOIN processes p USING (process_id) WHERE p.origin = 'exec' GROUP BY 1",
            json!([{"path": "/bin/child", "n": 1}]),
        ),
        (
            "WITH hot AS (SELECT function FROM functions WHERE self_samples > 5) SELECT caller, samples FROM calls WHERE callee IN (SELECT function FROM hot)",
            json!([{"caller": "main", "samples": 7}]),
        ),
        (
            "SELECT MAX(time) AS last, ARRAY_LENGTH(FIRST(frames)) AS depth FROM samples WHERE time < '2026-03-01 12:00:00.002'",
            json!([{"last": "2026-03-01T12:00:00.001000Z", "depth": 2}]),
        ),
        (
            r#"SELECT "end" - start AS ns, '1e3' AS text FROM runs"#,
            json!([{"ns": 10_000_000, "text": "1e3"}]),
        ),
        ("SELECT pid FROM waits", json!([])),
    ] {
        let output = scratch.ok(args!["query", sql, "db", "--format", "json"]);
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&output.stdout).unwrap(),
            expected,
            "{sql}"
        );
    }
}

#[test]
fn a_with_may_take_the_name_of_a_table() {
    let scratch = example();
    for (sql, n) in [
        ("WITH hosts AS (SELECT 7 AS n) SELECT hosts.n FROM hosts", 7),
        ("WITH calls AS (SELECT 7 AS n) TABLE calls", 7),
        (
            "WITH samples AS (SELECT pid FROM samples LIMIT 2) SELECT COUNT(*) AS n FROM samples",
            2,
        ),
        (
            "WITH runs AS (SELECT 3 AS n), delays AS (SELECT n + 1 AS n FROM runs) \
             SELECT r.n * delays.n AS n FROM runs r CROSS JOIN delays",
            12,
        ),
    ] {
        let output = scratch.ok(args!["query", sql, "db", "--format", "csv"]);
        assert_eq!(output.stdout, format!("n\n{n}\n"), "{sql}");
    }
}

#[test]
fn every_table_is_the_one_that_export_writes() {
    let scratch = example();
    let tables = json(&scratch, "query 'SHOW TABLES' db");
    assert_eq!(tables.as_array().unwrap().len(), 24);
    for table in tables.as_array().unwrap() {
        let table = table["name"].as_str().unwrap();
        assert_eq!(
            text(
                &scratch,
                &format!("query 'SELECT * FROM {table}' db db -p app --format csv")
            ),
            text(
                &scratch,
                &format!("export --table {table} db db -p app -o -")
            ),
        );
    }
}

#[test]
fn the_default_output_is_aligned_text_and_a_file_goes_by_its_name() {
    let scratch = example();
    let query = "query 'SELECT function, total_samples AS n, calls FROM functions LIMIT 3' db";
    assert_eq!(
        text(&scratch, query),
        "function   n  calls\n--------  --  -----\nwork       7   null\nread       3   null\nmain      10   null\n"
    );
    text(&scratch, &format!("{query} -o x.csv"));
    assert_eq!(
        scratch.read("x.csv"),
        "function,n,calls\n\"work\",7,\n\"read\",3,\n\"main\",10,\n"
    );
    text(&scratch, &format!("{query} -o x.parquet"));
    assert!(
        std::fs::read(scratch.join("x.parquet"))
            .unwrap()
            .starts_with(b"PAR1")
    );
}

#[test]
fn a_query_can_neither_read_nor_write_a_file() {
    let scratch = example();
    scratch.write("private.csv", "word\nhidden\n");
    for (sql, why) in [
        (
            "SELECT * FROM read_csv('private.csv')",
            "only Caliper's tables",
        ),
        (
            "SELECT * FROM runs, READ_CSV('private.csv')",
            "only Caliper's tables",
        ),
        (
            "SELECT 1 FROM runs WHERE host IN (SELECT word FROM read_csv('private.csv'))",
            "only Caliper's tables",
        ),
        (
            "SELECT * FROM read_parquet('db/samples-0-000000.parquet')",
            "only Caliper's tables",
        ),
        ("SELECT * FROM 'private.csv'", "there is no table"),
        (
            "CREATE TABLE t AS SELECT * FROM read_csv('private.csv')",
            "not a SELECT",
        ),
        (
            "EXPLAIN SELECT * FROM read_csv('private.csv')",
            "not a SELECT",
        ),
        (
            "DESCRIBE SELECT now() FROM read_csv('private.csv')",
            "only Caliper's tables",
        ),
        ("COPY runs TO 'out.csv'", "not a SELECT"),
        (
            "SELECT 1; SELECT * FROM read_csv('private.csv')",
            "2 statements",
        ),
    ] {
        let output = scratch
            .caliper(args!["query", sql, "db"])
            .exits(2)
            .says(why);
        assert!(
            output.stdout.is_empty() && !output.stderr.contains("hidden"),
            "{output:?}"
        );
    }
    assert!(!scratch.join("out.csv").exists());
}

#[test]
fn a_bad_query_is_wrong_usage_with_a_remedy() {
    let scratch = example();
    for (sql, words) in [
        ("SELEC 1".to_owned(), "write one SELECT"),
        (String::new(), "0 statements"),
        ("SELECT * FROM sample".into(), "did you mean `samples`"),
        (
            "SELECT functoin FROM samples".into(),
            "did you mean `function`",
        ),
        (
            "SELECT sum(weight), max(weight) FROM samples".into(),
            "its own with AS",
        ),
        (
            format!("SELECT 1{} FROM runs", " + 1".repeat(2000)),
            "nests more than",
        ),
        (
            format!("SELECT 1{}", " UNION SELECT 1".repeat(1000)),
            "more than 64 SELECTs",
        ),
        (
            format!("SELECT {}1{}", "(".repeat(3000), ")".repeat(3000)),
            "recursion limit",
        ),
        (
            format!("SELECT 1{}", ", 1".repeat(10_000)),
            "more than 10000 tokens",
        ),
    ] {
        scratch
            .caliper(args!["query", sql, "db"])
            .exits(2)
            .says(words);
    }
    typed(
        &scratch,
        "query 'SELECT frames FROM samples' db --format csv",
    )
    .exits(2)
    .says("json or parquet");
}
