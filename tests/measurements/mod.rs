//! The measurements beyond CPU sampling.

mod counts;
mod holdups;
mod latency;
mod overview;
mod precise;
mod traps;
mod waits;
mod wall_clock;

use std::path::PathBuf;

use crate::support::{Build, Guard, Row, Table, args};

fn waiter() -> PathBuf {
    Build::c("waiter.c").path()
}

fn toucher() -> PathBuf {
    Build::c("toucher.c").path()
}

/// A process whose threads are all asleep: that many in `asleep`, and the first reading stdin.
fn sleepers(threads: u32) -> Guard {
    let sleepers = Guard::start(args![waiter(), "asleep", threads]);
    sleepers.wait_for("ready");
    sleepers
}

fn under(rows: &Table, function: &str) -> Table {
    rows.filter(|row: &Row| row.stack().contains(&function))
}

fn weight_ms(rows: &Table) -> f64 {
    rows.sum("weight") as f64 / 1e6
}
