//! Comparing, merging, querying and exporting saved runs.

mod advice;
mod counters;
mod diff;
mod diff_causes;
mod diff_run;
mod guide;
mod merge;
mod opening;
mod outputs;
mod profiles;
mod query;
mod runtimes;
mod sections;
mod sql_time;

use serde_json::Value;

use crate::support::{Output, Scratch};
use crate::synthetic::Recording;

/// A folder with these databases.
fn saved<const N: usize>(recordings: [(&str, Recording); N]) -> Scratch {
    let scratch = Scratch::new();
    for (name, recording) in recordings {
        recording.save(&scratch.join(name));
    }
    scratch
}

/// Runs Caliper with the words that a shell would find in `line`.
#[track_caller]
fn typed(scratch: &Scratch, line: &str) -> Output {
    scratch.caliper(
        shlex::split(line)
            .unwrap()
            .into_iter()
            .map(Into::into)
            .collect(),
    )
}

#[track_caller]
fn text(scratch: &Scratch, line: &str) -> String {
    typed(scratch, line).exits(0).stdout
}

#[track_caller]
fn json(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&text(scratch, &format!("{line} --format json"))).unwrap()
}

/// Asserts that `text` has `words`, wherever its lines break.
#[track_caller]
fn assert_has(text: &str, words: &str) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(words), "no {words:?} in:\n{text}");
}
