//! Host context: how it is measured, and what is made of it once it is saved.

mod measured;
mod saved;

use serde_json::Value;

use crate::support::Scratch;

/// What Caliper prints for the words that a shell would find in `line`, as one line.
#[track_caller]
fn text(scratch: &Scratch, line: &str) -> String {
    let words = shlex::split(line).unwrap().into_iter().map(Into::into);
    let output = scratch.ok(words.collect()).stdout;
    Vec::from_iter(output.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

#[derive(Debug, PartialEq)]
struct Finding {
    evidence: String,
    /// Without the name of the program.
    next: String,
}

#[track_caller]
fn finding(scratch: &Scratch, source: &str, rule: &str) -> Option<Finding> {
    let advice = text(scratch, &format!("advise --format json {source}"));
    let advice: Value = serde_json::from_str(&advice).unwrap();
    let mut all = advice["findings"].as_array().unwrap().iter();
    let found = all.find(|found| found["rule"] == rule)?;
    assert_has(
        include_str!("../../docs/advice.md"),
        &format!("| `{rule}` |"),
    );
    Some(Finding {
        evidence: found["evidence"].to_string(),
        next: found["next"].as_str()?.replacen("caliper ", "", 1),
    })
}
