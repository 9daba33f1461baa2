//! Naming events, choosing what is sampled and counted, and `--repeat`.

mod encodings;
mod hardware;
mod options;
mod repeat;
mod search;
mod tracepoints;

use std::ffi::OsString;

use caliper_database::Database;
use caliper_model::Run;

use crate::support::Scratch;

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(Into::into).collect()
}

/// The runs of the latest database.
#[track_caller]
fn runs(scratch: &Scratch) -> Vec<Run> {
    let database = Database::open(&scratch.join(".caliper_databases/latest")).unwrap();
    let stored = database.manifest().runs.iter();
    stored.map(|stored| stored.run.clone()).collect()
}
