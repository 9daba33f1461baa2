//! Time in `caliper query` and in `--where`.

use serde_json::{Value, json};

use super::{assert_has, saved, text};
use crate::support::{Scratch, args, tool, tools};
use crate::synthetic::{Recording, START};

/// Forty samples from 2026-03-01 12:00:00 UTC on, each about twice as far from it as the last.
fn recording() -> Recording {
    let mut recording = Recording::of(&[("main;work", 40)]);
    for (index, sample) in recording.rows.samples.iter_mut().enumerate() {
        sample.time = START + 1.8f64.powi(index as i32 + 15) as i64 - 1.8f64.powi(15) as i64;
        recording.run.end = sample.time + 1;
    }
    recording
}

fn answer(scratch: &Scratch, sql: &str, source: &str) -> Value {
    let output = scratch.ok(args!["query", sql, source, "--format", "json"]);
    serde_json::from_str(&output.stdout).unwrap()
}

/// Each is a column of one query over `samples`.
const VALUES: &[&str] = &[
    "time > '2026-03-01T12:00:01.5Z'",
    "'2026-03-01T13:00:01.5+01:00' >= time",
    "time = '2026-03-01'",
    "time < TIMESTAMP '2026-03-01 12:00:02.25'",
    "TIMESTAMPTZ '2026-03-01 07:00:02-05' < time",
    "time >= '2026-03-02T00:00:00Z'::TIMESTAMP WITH TIME ZONE",
    "time > DATE '2026-03-05'",
    "CAST(time AS TIMESTAMP) > TIMESTAMP '2026-03-01 12:10:00'",
    "CAST(time AS DATE) = '2026-03-01'",
    "time BETWEEN '2026-03-01T12:00:00Z' AND TIMESTAMP '2026-03-01 12:01:00'",
    "time NOT BETWEEN '2026-03-01 12:00:01' AND '2026-04-01'",
    "time IN ('2026-03-01T14:00:00+02:00', TIMESTAMP '2026-03-01 12:00:01')",
    "date_trunc('day', time) NOT IN ('2026-03-01', DATE '2026-03-01' + INTERVAL 1 DAY)",
    "CASE WHEN time < '2026-03-02T00:00:00Z' THEN time ELSE '2026-03-02T00:00:00Z' END",
    "CASE date_trunc('day', time) WHEN '2026-03-01T00:00:00Z' THEN 1 ELSE 2 END",
    "greatest(time, '2026-03-01T12:30:00Z')",
    "TIMESTAMPTZ '2026-03-01T12:00:00.123456+05:30'",
    "time + INTERVAL '1 month 1.5 hours'",
    "INTERVAL 5 MINUTE + time",
    "time - INTERVAL '-1 day'",
    "time - INTERVAL '01:30:00'",
    "time + '90 seconds'::INTERVAL",
    "time + 3 * INTERVAL '1' HOUR",
    "time - TIMESTAMPTZ '2026-03-01 12:00:00Z' > INTERVAL '10 seconds'",
    "time < now() - INTERVAL '1 second'",
    "date_trunc('millisecond', time)",
    "date_trunc('second', time)",
    "date_trunc('minute', time)",
    "DATE_TRUNC('HOUR', time)",
    "date_trunc('day', time)",
    "date_trunc('week', time)",
    "date_trunc('month', time)",
    "date_trunc('quarter', time)",
    "date_trunc('year', time)",
    "date_trunc('month', time - INTERVAL '60 years')",
    "time_bucket(INTERVAL '250 milliseconds', time)",
    "time_bucket('7 minutes', time)",
    "time_bucket(INTERVAL '7 minutes', time - INTERVAL '60 years')",
    "time_bucket(INTERVAL '2 weeks', time)",
    "time_bucket(INTERVAL '5 months', time)",
    "time_bucket(INTERVAL '1 hour', time, INTERVAL '10 minutes')",
    "time_bucket(INTERVAL '7 hours', time, TIMESTAMPTZ '2026-03-09 01:02:03Z')",
    // DuckDB rounds the last bit of its own wrongly.
    "CAST(round((epoch(time) - 1772366400) * 1e6) AS BIGINT)",
    "EXTRACT(EPOCH FROM time - TIMESTAMPTZ '2026-03-01 12:00:00Z')",
    "to_timestamp(1772366400.25)",
];

const QUERIES: &[&str] = &[
    "SELECT date_trunc('hour', time) AS hour, COUNT(*) AS n FROM samples GROUP BY date_trunc('hour', time) ORDER BY date_trunc('hour', time)",
    "SELECT date_trunc('year', time) AS y, time_bucket('1 day', time) AS d, MIN(time) AS first FROM samples GROUP BY y, d HAVING MAX(time) > '2026-03-02T00:00:00Z' ORDER BY d",
    "WITH t AS (SELECT time AS moment, time_bucket('1 minute', time) AS b FROM samples) SELECT moment FROM t WHERE '2026-03-01T12:00:00Z' = b ORDER BY moment",
    "SELECT s.t FROM (SELECT * FROM (SELECT time AS t FROM samples) AS u) AS s WHERE s.t > '2026-04-01T00:00:00Z' ORDER BY 1",
    "SELECT time FROM samples WHERE time IN (SELECT date_trunc('second', time) FROM samples WHERE time < now()) ORDER BY 1",
    "SELECT COUNT(*) AS n FROM samples s JOIN runs r ON s.host = r.host AND s.time BETWEEN r.start + INTERVAL '1 second' AND '2026-03-02T00:00:00Z'",
    "SELECT COUNT(*) AS n FROM samples CROSS JOIN (SELECT max(time) AS last FROM samples) AS t WHERE time > last - INTERVAL '1 year'",
];

#[test]
fn time_means_what_it_does_in_duckdb() {
    let scratch = saved([("db", recording())]);
    let columns = VALUES.iter().map(|value| format!("{value} AS \"{value}\""));
    let columns = Vec::from_iter(columns).join(", ");
    let values = format!("SELECT {columns} FROM samples ORDER BY time");
    let queries = [&[values.as_str()], QUERIES].concat();
    for table in ["samples", "runs"] {
        text(
            &scratch,
            &format!("export db --table {table} -o {table}.parquet"),
        );
    }
    let script = r#"
import duckdb, json, os, sys
os.chdir(sys.argv[1])
duckdb.sql("SET TimeZone = 'UTC'; CREATE VIEW samples AS FROM 'samples.parquet'; CREATE VIEW runs AS FROM 'runs.parquet'")
rows = [duckdb.sql(sql).to_arrow_table().to_pylist() for sql in sys.argv[2:]]
print(json.dumps(rows, default=lambda time: time.strftime('%Y-%m-%dT%H:%M:%S.%fZ')))"#;
    let mut words = args!["-c", script, scratch.path()];
    words.extend(queries.iter().map(Into::into));
    let expected = tool(tools().join("venv/bin/python"), words);
    let expected: Vec<Vec<Value>> = serde_json::from_str(&expected).unwrap();
    for (sql, expected) in queries.iter().zip(expected) {
        let found = answer(&scratch, sql, "db");
        assert_eq!(found.as_array().unwrap().len(), expected.len(), "{sql}");
        assert!(!expected.is_empty(), "{sql}");
        for (index, row) in expected.iter().enumerate() {
            for (column, value) in row.as_object().unwrap() {
                assert_eq!(found[index][column], *value, "{column}, row {index}");
            }
        }
    }
}

#[test]
fn a_condition_on_time_chooses_the_samples_that_since_does_in_a_database_and_a_store() {
    let scratch = saved([("db", Recording::of(&[("main;work", 10)]))]);
    Recording::of(&[("main;work", 10)]).store(&scratch.join("store"));
    for source in ["db", "store"] {
        for (filter, count) in [
            (args!["--since", "2026-03-01T13:00:00.004+01:00"], 6),
            (
                args!["--where", "'2026-03-01T13:00:00.004+01:00' <= time"],
                6,
            ),
            (
                args!["--where", "time < now() AND process <> 'it''s ''''\\'"],
                10,
            ),
            (
                args![
                    "--where",
                    "time_bucket('5ms', time) IN (TIMESTAMP '2026-03-01 12:00')",
                    "--until",
                    "+3ms"
                ],
                3,
            ),
        ] {
            let query = args![
                "query",
                "SELECT COUNT(*) AS n FROM samples",
                source,
                "--format",
                "csv"
            ];
            assert_eq!(
                scratch.ok([query, filter].concat()).stdout,
                format!("n\n{count}\n")
            );
        }
        let described = answer(&scratch, "DESCRIBE samples", source);
        let time = json!({"column_name": "time", "column_type": "TIMESTAMP WITH TIME ZONE"});
        assert_eq!(described[0], time);
    }
}

#[test]
fn describe_gives_the_columns_that_a_table_or_a_query_has() {
    let scratch = saved([("db", recording())]);
    for table in ["samples", "runs", "processes", "functions", "calls"] {
        let described = answer(&scratch, &format!("describe {table};"), "db");
        let names = described.as_array().unwrap().iter();
        let mut names = Vec::from_iter(names.map(|row| row["column_name"].as_str().unwrap()));
        names.sort();
        let rows = super::json(&scratch, &format!("export db --table {table} -o -"));
        let mut exported = Vec::from_iter(rows[0].as_object().unwrap().keys());
        exported.sort();
        assert_eq!(names, exported);
    }
    assert_eq!(
        text(
            &scratch,
            "query 'DESCRIBE SELECT now(), weight / 2 AS w FROM samples' db --format csv"
        ),
        "column_name,column_type\n\"now\",\"TIMESTAMP WITH TIME ZONE\"\n\"w\",\"DOUBLE\"\n"
    );
}

#[test]
fn a_mistake_with_time_or_a_function_is_explained() {
    let scratch = saved([("db", recording())]);
    for (condition, words) in [
        ("time > 'yesterday'", "'yesterday' is not a time such as"),
        ("time > TIMESTAMP '2026-02-30'", "is not a time"),
        (
            "time > now() - INTERVAL '1 fortnight'",
            "is not an interval",
        ),
        ("date_trunc('age', time) = time", "second, minute"),
        ("time_bucket('0s', time) = time", "above 0"),
        ("time_bucket(time) = time", "time_bucket(INTERVAL"),
        ("date_trunc('hour', pid) = time", "not allowed"),
        (
            "date_trunk('hour', time) = time",
            "did you mean `date_trunc`? the functions are abs,",
        ),
    ] {
        let sql = format!("SELECT pid FROM samples WHERE {condition}");
        for line in [
            args!["query", sql, "db"],
            args!["report", "db", "--where", condition],
        ] {
            let output = scratch.caliper(line).exits(2).says(words);
            assert!(!output.stderr.contains("read_csv"), "{output:?}");
        }
    }
}

#[test]
fn floats_are_rounded_only_for_people() {
    let scratch = saved([("db", recording())]);
    let query = "query 'SELECT 0.1 + 0.2 AS a, 2 / 3 AS b' db";
    assert!(text(&scratch, query).ends_with("\n0.3  0.666667\n"));
    for format in ["csv", "json"] {
        assert_has(
            &text(&scratch, &format!("{query} --format {format}")),
            "0.30000000000000004",
        );
    }
}
