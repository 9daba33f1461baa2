//! The queries of docs/fleet.md give the same answers in every engine.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use super::server::Server;
use super::{Agent, STORE, duckdb, files, query, with_fixture};
use crate::support::{
    Build, Cgroup, Scratch, Table, args, assert_near, repository, tools, workload_source,
};
use crate::synthetic::Recording;

/// Those that are marked as for every engine.
fn manuals_queries(scratch: &Scratch) -> Vec<String> {
    let manual = repository("docs/fleet.md");
    let manual = fs::read_to_string(manual).unwrap();
    let section = manual
        .split("\n## ")
        .find(|section| section.starts_with("Queries"))
        .unwrap();
    let sql = "SELECT DISTINCT host, build_id FROM samples WHERE module = 'service' ORDER BY host";
    let builds = query(scratch, sql, args![STORE]);
    let build = |host| {
        builds
            .having("host", host)
            .only()
            .text("build_id")
            .to_owned()
    };
    let blocks = section
        .split("```sql\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let queries = blocks.map(|sql| {
        sql.replace("OLD", &build("h000"))
            .replace("NEW", &build("h001"))
    });
    queries.collect()
}

/// Two builds of `two_steps.c`. The first spends a third of its time in `second`, the other half.
fn service(host: usize) -> (PathBuf, u32) {
    let build = Build::c("two_steps.c").flag(["-O2", "-O1"][host % 2]);
    (build.named("service").path(), [100, 200][host % 2])
}

/// Each host is an agent of its own, which records a service and a compiler in their containers.
/// Every third host is then rolled up. Beside them are two hosts of format 1, and one that runs scripts.
fn record(scratch: &Scratch, hosts: usize) {
    Recording::of(&[("[python]!Work.six", 60), ("[ruby]!Work#one", 10)])
        .store(&scratch.join(STORE));
    let example = "/usr/share/doc/zlib1g-dev/examples/zpipe.c";
    let record = |host: usize| {
        let top = Cgroup::new();
        let container = |id: usize| top.child(&format!("docker/{id:064x}"));
        let (program, second) = service(host);
        let mut agent = Agent::start(
            scratch,
            &top,
            &format!("--host h{host:03} --interval 500ms"),
        );
        container(host % 7)
            .start(args![program, 200, second])
            .wait()
            .exits(0);
        let level = format!("-O{}", host % 3);
        container(7 + host % 5)
            .start(args!["gcc", level, "-c", example, "-o", "/dev/null"])
            .wait()
            .exits(0);
        agent.interrupt();
    };
    std::thread::scope(|scope| {
        for first in 0..2 {
            scope.spawn(move || (first..hosts).step_by(2).for_each(record));
        }
    });
    let rolled_up = (0..hosts)
        .step_by(3)
        .map(|host| format!("--host=h{host:03}").into());
    scratch.ok([
        args!["compact", STORE, "--older-than", 0],
        rolled_up.collect(),
    ]
    .concat());
}

#[track_caller]
fn assert_same(engine: &str, found: &Table, expected: &Table) {
    assert!(
        found.len() == expected.len() && found.len() >= 2,
        "{engine}: {found:?}\n{expected:?}"
    );
    for (found, expected) in found.iter().zip(expected.iter()) {
        for (column, value) in expected.0.as_object().unwrap() {
            let is_near = |other: f64| (other - value.as_f64().unwrap()).abs() < 1e-9;
            let is_same = found.get(column) == value
                || value.is_f64() && found.get(column).as_f64().is_some_and(is_near);
            assert!(is_same, "{engine}: {found:?} for {expected:?}");
        }
    }
}

/// Gives the queries, with Caliper's answers.
fn ask_caliper_and_duckdb(scratch: &Scratch) -> (Vec<String>, Vec<Table>) {
    let queries = manuals_queries(scratch);
    let answers: Vec<_> = queries
        .iter()
        .map(|sql| query(scratch, sql, args![STORE]))
        .collect();
    for (sql, answer) in queries.iter().zip(&answers) {
        assert_same("DuckDB", &duckdb(&scratch.join(STORE), sql), answer);
    }
    let [functions, scripts, _containers, builds] = &answers[..] else {
        panic!("the manual has {} queries", answers.len());
    };
    assert_eq!(
        functions.having("module", "service")[0].text("function"),
        "first"
    );
    assert_eq!(scripts.distinct("function"), ["Work#one", "Work.six"]);
    let second = builds.having("function", "second");
    let sql = "SELECT host, function, SUM(cpu_ns) AS weight FROM samples WHERE module = 'service' GROUP BY host, function";
    let times = query(scratch, sql, args![STORE]);
    for (column, parity) in [("old_share", 0), ("new_share", 1)] {
        let of_build =
            times.filter(|row| row.text("host")[1..].parse::<u32>().unwrap() % 2 == parity);
        let share = 100.0 * of_build.share(|row| row.text("function") == "second");
        assert_near(
            column,
            second.only().get(column).as_f64().unwrap(),
            share,
            1e-6,
        );
    }
    (queries, answers)
}

#[test]
fn duckdb_agrees_on_four_hosts() {
    let scratch = with_fixture();
    record(&scratch, 4);
    ask_caliper_and_duckdb(&scratch);
}

#[test]
#[ignore = "it needs ClickHouse and Spark: `cargo xtask engines` runs it"]
fn every_engine_agrees_on_100_hosts() {
    let (scratch, mut server) = (with_fixture(), Server::new());
    record(&scratch, 100);
    let (queries, answers) = ask_caliper_and_duckdb(&scratch);
    let sql = "SELECT COUNT(DISTINCT host) AS hosts, COUNT(*) AS rows, SUM(count) AS samples FROM samples";
    let size = query(&scratch, sql, args![STORE]);
    println!(
        "{} in {} files",
        size.only().0,
        files(&scratch.join(STORE)).len()
    );
    assert_eq!(size.sum("hosts"), 103);

    server.start();
    server.upload(&scratch.join(STORE), STORE);
    let url = "s3://profiles/store";
    for (sql, answer) in queries.iter().zip(&answers) {
        let found = server.caliper(&scratch, args!["query", "--format", "json", sql, url]);
        assert_same(
            "Caliper over S3",
            &Table::from_json(&found.exits(0).stdout),
            answer,
        );
    }
    for (engine, store) in [
        ("clickhouse", PathBuf::from(url)),
        ("spark", scratch.join(STORE)),
    ] {
        let mut command = scratch.program(tools().join("engines/bin/python"));
        command
            .arg(workload_source("engines.py"))
            .arg(engine)
            .arg(store)
            .args(&queries);
        let began = Instant::now();
        // Spark may take longer than `run` waits.
        let output = server.authorize(&mut command).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
        let output = String::from_utf8(output.stdout).unwrap();
        let found: Vec<_> = output.lines().map(Table::from_json).collect();
        assert_eq!(found.len(), answers.len());
        (found.iter().zip(&answers)).for_each(|(found, answer)| assert_same(engine, found, answer));
        let rows = Vec::from_iter(found.iter().map(|table| table.len()));
        println!(
            "{engine} agrees on {rows:?} rows, in {:.0?}",
            began.elapsed()
        );
    }
}
