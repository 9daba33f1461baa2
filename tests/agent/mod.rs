//! `caliper agent` and its store.

mod benchmarks;
mod budgets;
mod churn;
mod compacting;
mod faults;
mod fleet;
mod integrity;
mod intervals;
mod packaging;
mod reading;
mod recovery;
mod runtimes;
mod s3;
mod server;
mod services;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::DateTime;

use crate::support::{
    Cgroup, Guard, Row, Scratch, Table, args, holds_in_time, repository, tool, tools, wait_until,
};

pub const STORE: &str = "store";

/// An agent that samples one cgroup.
pub struct Agent(Guard);

impl Deref for Agent {
    type Target = Guard;

    fn deref(&self) -> &Guard {
        &self.0
    }
}

impl DerefMut for Agent {
    fn deref_mut(&mut self) -> &mut Guard {
        &mut self.0
    }
}

/// The words that start one with short intervals. Later options override these.
pub fn words(cgroup: &Cgroup, more: &str) -> Vec<OsString> {
    let usual = "agent --store store --host one --interval 300ms -s 2ms --listen 127.0.0.1:0";
    let words = usual.split(' ').chain(more.split_whitespace());
    let without_ebpf = crate::support::uses_perf_collector().then_some("--collector=perf");
    let words = words.chain(without_ebpf).map(OsString::from);
    words.chain(args!["--cgroup", cgroup.folder()]).collect()
}

impl Agent {
    #[track_caller]
    pub fn start(scratch: &Scratch, cgroup: &Cgroup, more: &str) -> Self {
        Self::spawn(&mut scratch.command(words(cgroup, more)))
    }

    /// Returns once it is sampling.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let agent = Guard::spawn(command);
        agent.wait_for("sampling has started");
        Self(agent)
    }

    /// The lines of its log so far that have this `event`. All must be JSON.
    pub fn events(&self, event: &str) -> Table {
        let log = self.stderr();
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let parse = |line| Row(serde_json::from_str(line).unwrap_or_else(|_| panic!("{log}")));
        Table(lines.map(parse).collect()).having("event", event)
    }

    /// Waits for so many more of these.
    #[track_caller]
    pub fn await_more(&self, event: &str, more: usize) {
        let wanted = self.events(event).len() + more;
        let has_them = || self.events(event).len() >= wanted;
        holds_in_time(|| has_them() || !self.is_running());
        assert!(has_them(), "no {event}:\n{}", self.stderr());
    }

    /// Waits until the store has all that was sampled so far. A busy agent may be intervals behind.
    #[track_caller]
    pub fn await_stored(&self, scratch: &Scratch) {
        let now = caliper_sys::clock::utc_now();
        self.wait_for("interval_stored");
        wait_until("all is stored", || {
            let runs = table(scratch, "runs");
            runs.iter().any(|run| micros(run, "start") > now)
        });
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut server = TcpStream::connect(self.events("started").only().text("listen")).unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        server.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        server.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.to_owned())
    }

    /// One of its metrics, without the prefix.
    pub fn metric(&self, name: &str) -> f64 {
        let (body, start) = (self.get("/metrics").1, format!("caliper_{name} "));
        let value = body.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("{body}")).parse().unwrap()
    }
}

#[track_caller]
pub fn table(scratch: &Scratch, name: &str) -> Table {
    scratch.table_of(name, args![STORE])
}

/// The rows of `caliper query`, with more words after the SQL.
#[track_caller]
pub fn query(scratch: &Scratch, sql: &str, more: Vec<OsString>) -> Table {
    let words = [args!["query", "--format", "json", sql], more].concat();
    Table::from_json(&scratch.ok(words).stdout)
}

/// The same from DuckDB, which reads every file of the store's tables.
#[track_caller]
pub fn duckdb(store: &Path, sql: &str) -> Table {
    let script = crate::support::workload_source("engines.py");
    let words = args![script, "duckdb", store, sql];
    Table::from_json(&tool(tools().join("venv/bin/python"), words))
}

pub fn micros(row: &Row, column: &str) -> i64 {
    let time = DateTime::parse_from_rfc3339(row.text(column));
    time.unwrap().timestamp_micros()
}

/// The stretches of time, in microseconds, between intervals that do not join.
pub fn gaps(runs: &Table) -> Vec<(i64, i64)> {
    let pairs = runs.windows(2);
    let pairs = pairs.map(|pair| (micros(&pair[0], "end"), micros(&pair[1], "start")));
    pairs.filter(|(end, start)| end != start).collect()
}

/// The kinds of the notes of all runs.
pub fn notes(runs: &Table) -> Vec<String> {
    let notes = runs
        .iter()
        .flat_map(|run| Table::from_json(run.text("notes")).0);
    notes.map(|note| note.text("kind").to_owned()).collect()
}

/// The files in and below a folder, with their sizes.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_file() => [(entry.path(), found.len())].into(),
        _ => files(&entry.path()),
    };
    entries.flat_map(below).collect()
}

/// A copy of the checked-in store. See [`reading`].
pub fn with_fixture() -> Scratch {
    let scratch = Scratch::new();
    let fixture = repository("tests/fixtures/store-1");
    tool("cp", args!["-R", fixture, scratch.join(STORE)]);
    scratch
}
