//! `perf report`, `perf annotate`, `perf script` and `perf list`.

use std::path::Path;

use caliper_base::text::sql_literal;
use itertools::Itertools;

use super::options::{Table, Translation, Word, is_numbers, on_cpus};

pub const REPORT: Table = "i/input= c/comms= d/dsos= S/symbols= C/cpu= pid= tid= s/sort= \
    g/stacks call-graph= children no-children n/show-nr-samples stdio tui header f/force \
    percent-limit= T/threads F/fields= t/field-separator= k/vmlinux=";
pub const ANNOTATE: Table =
    "i/input= d/dsos= s/symbol= C/cpu= l/print-line stdio stdio2 tui f/force k/vmlinux=";
pub const SCRIPT: Table = "i/input= c/comms= dsos= S/symbols= C/cpu= pid= tid= F/fields= \
    s/script= g/gen-script= header f/force k/vmlinux=";

/// A report has a summary for each of these.
const SUMMARIES: &str = "comm pid tid dso sym symbol srcline cgroup overhead";

/// Adds `options` to the command in `line`.
pub fn translate(mut line: Translation, options: Vec<Word>) -> Translation {
    for option in options {
        match option {
            Word::Own(words) => line.words.extend(words),
            Word::Unknown(typed) => line.left_out.push(typed),
            Word::Perf { name, value, typed } => {
                if !take(name, &value, &mut line) {
                    line.left_out.push(typed);
                }
            }
        }
    }
    line
}

/// False if the option has no counterpart.
fn take(name: &str, value: &str, line: &mut Translation) -> bool {
    let texts = value.split(',').map(sql_literal).join(", ");
    let among = |column: &str| format!("{column} IN ({texts})");
    match (name, on_cpus(value)) {
        // What `perf record` would have written is the latest run.
        ("input", _) if value.ends_with("perf.data") && !Path::new(value).exists() => {}
        ("input", _) => line.words.insert(1, value.to_owned()),
        ("comms", _) => line.push(&["--where", &among("thread")]),
        ("dsos", _) => line.push(&["--where", &among("module")]),
        ("symbols" | "symbol", _) => line.push(&["--where", &among("function")]),
        ("pid" | "tid", _) if is_numbers(value) => {
            line.push(&["--where", &format!("{name} IN ({value})")]);
        }
        ("cpu", Some(condition)) => line.push(&["--where", &condition]),
        ("children", _) => line.push(&["--sort-by", "total"]),
        ("threads", _) => line.push(&["--thread", "all"]),
        ("percent-limit", _) => line.push(&["--summary-cutoff", value]),
        ("sort", _)
            if value
                .split(',')
                .all(|key| SUMMARIES.split(' ').contains(&key)) =>
        {
            (line.remarks).push("the report has a summary by process, by module and by function");
        }
        ("sort", _) if ["self", "total", "calls", "name"].contains(&value) => {
            line.push(&["--sort-by", value]);
        }
        ("stacks" | "call-graph" | "no-children" | "show-nr-samples" | "print-line", _) => {}
        ("stdio" | "stdio2" | "tui" | "header" | "force", _) => {}
        _ => return false,
    }
    true
}

/// `perf list` takes a class of events, or a word to look for.
pub fn list(words: &[String]) -> Translation {
    let classes = "hw hardware sw software cache hwcache pmu sdt metric metricgroup";
    let word = words.iter().find(|word| !word.starts_with('-'));
    let word = word.map(|word| word.trim_matches('*'));
    let word = word.filter(|word| !word.is_empty() && !classes.split(' ').contains(word));
    let word = word.map(|word| {
        if word == "tracepoint" {
            "tracepoints"
        } else {
            word
        }
    });
    let mut line = Translation::default();
    line.push(&["info", word.unwrap_or("events")]);
    line
}
