//! A function's source: its sampled lines with their text, among the lines around them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use caliper_model::Language;
use caliper_report::source::Sources;

use super::page::Row;
use super::tables::{Amount, Subject};

const CONTEXT_LINES: u32 = 3;

/// Each file has a row of its own before its lines, and the heaviest file comes first. A row's first
/// detail is its line's number.
pub fn list(sampled: Vec<Row>, sources: &mut Sources) -> Vec<Row> {
    let mut files: BTreeMap<Option<Arc<str>>, BTreeMap<Option<u32>, Row>> = BTreeMap::new();
    for row in sampled {
        if let Subject::Line(file, line) = row.subject.clone() {
            files.entry(file).or_default().insert(line, row);
        }
    }
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(_, lines)| {
        Reverse(
            lines
                .values()
                .map(|row| row.total.tally.weight)
                .sum::<u64>(),
        )
    });
    let mut rows = Vec::new();
    for (file, mut lines) in files {
        let Some(file) = file else {
            let name = "[no source line: the module has no debug information for this code]";
            rows.extend(lines.into_values().map(|row| Row {
                name: name.into(),
                ..row
            }));
            continue;
        };
        let blank = |line| Row {
            subject: Subject::Line(Some(file.clone()), Some(line)),
            name: "".into(),
            details: Default::default(),
            language: Language::Native,
            own: Amount::default(),
            total: Amount::default(),
        };
        let source = sources.get(&file);
        let name = match &source.caveat {
            Some(caveat) => format!("{file} ({caveat})").into(),
            None => file.clone(),
        };
        rows.push(Row { name, ..blank(0) });
        for (line, text) in source.around(lines.keys().flatten().copied(), CONTEXT_LINES) {
            let mut row = lines.remove(&Some(line)).unwrap_or_else(|| blank(line));
            row.name = text.unwrap_or_default().into();
            row.details[0] = line.to_string();
            rows.push(row);
        }
        let name = "[no line]";
        rows.extend(lines.into_values().map(|row| Row {
            name: name.into(),
            ..row
        }));
    }
    rows
}
