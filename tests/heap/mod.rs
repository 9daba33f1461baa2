//! `caliper heap`.

mod allocators;
mod attached;
mod harmless;
mod outputs;
mod peers;
mod runtimes;

use std::io::Write;
use std::path::PathBuf;

use crate::support::{Build, Guard, Scratch, Table, args, assert_near};

const USUAL_PERIOD: f64 = 524_288.0;
/// Of a normal distribution, so that chance fails one check in two million.
const DEVIATIONS: f64 = 5.0;
/// What three.c and its like allocate, and keep.
const THREE: [(&str, i64, i64); 3] = [
    ("six", 600_000_000, 0),
    ("three", 300_000_000, 0),
    ("one", 100_000_000, 100_000_000),
];

fn three() -> PathBuf {
    Build::c("heap/three.c").path()
}

/// The samples and the bytes of the latest run, by event and stack.
#[track_caller]
fn sums(scratch: &Scratch) -> Table {
    let sql = "SELECT event, function, stack, stack_status, sum(count) AS samples, sum(weight) AS bytes \
               FROM samples WHERE unit = 'bytes' GROUP BY event, function, stack, stack_status";
    Table::from_json(&scratch.ok(args!["query", "--format", "json", sql]).stdout)
}

/// The rows of an event with this function on their stacks.
fn under(sums: &Table, event: &str, function: &str) -> Table {
    sums.filter(|row| row.text("event") == event && row.stack().contains(&function))
}

/// The variance of an estimate is at most its bytes times the period.
#[track_caller]
fn assert_estimate(what: &str, found: i64, expected: i64, period: f64) {
    let error = DEVIATIONS * (expected as f64 * period).sqrt();
    assert_near(what, found as f64, expected as f64, error);
}

/// A period of 0 asks for the exact bytes. `prefix` begins the three functions' names.
#[track_caller]
fn assert_three(scratch: &Scratch, prefix: &str, times: i64, period: f64) {
    let sums = sums(scratch);
    for (function, allocated, live) in THREE {
        for (event, expected) in [("allocated", allocated), ("live", live)] {
            let own = under(&sums, event, &format!("{prefix}{function}"));
            assert_estimate(
                &format!("{event} of {function}"),
                own.sum("bytes"),
                times * expected,
                period,
            );
            let whole = own.having("stack_status", "complete");
            assert_eq!(whole.len(), own.len(), "{own:#?}");
        }
    }
}

fn notes(scratch: &Scratch) -> String {
    scratch.table("runs")[0].text("notes").to_owned()
}

/// Has a waiting workload do its work, which ends as it prints `done`.
#[track_caller]
fn feed(target: &mut Guard, done: &str) {
    writeln!(target.stdin()).unwrap();
    target.wait_for(done);
}
