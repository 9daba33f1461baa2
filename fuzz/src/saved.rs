//! The manifest, and the grammars of reports and exports.

use caliper::cli::store_options::{parse_age, parse_size};
use caliper_database::manifest::{MAX_PART_BYTES, Manifest, Part};
use caliper_profile::time_range::Moment;
use caliper_query::condition::Condition;
use caliper_query::sample_columns;
use caliper_query::sql::Query;
use caliper_report::file_names::FileNames;
use caliper_report::shorten;
use caliper_report::style::{Cutoff, Output, PathMap};

/// Whatever is accepted names only files of its own folder, of a bounded size.
pub fn manifest(data: &[u8]) {
    let runs = Manifest::parse(data)
        .into_iter()
        .flat_map(|saved| saved.runs);
    for (index, stored) in runs.enumerate() {
        for part in stored.parts {
            assert!(Part::is_file_name(&part.file_name(index)) && part.bytes <= MAX_PART_BYTES);
        }
    }
}

pub fn report_options(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(Cutoff {
        percent,
        cumulative,
        ..
    }) = text.parse()
    {
        assert!((0.0..=100.0).contains(&percent) && (0.0..=100.0).contains(&cumulative));
    }
    if let Ok(Output { path, .. }) = text.parse() {
        assert!(path != *"" && text.starts_with(&*path.to_string_lossy()));
    }
    if let Ok(map) = text.parse::<PathMap>() {
        assert!(
            map.apply("/src/a.c".as_ref())
                .is_none_or(|path| path != *"")
        );
    }
    assert!(!matches!(text.parse(), Ok(Moment::IntoRun(..0))));
    let file = FileNames::new("out/report".as_ref()).next(&text);
    assert!(file.parent().is_some_and(|folder| folder == "out"));
    assert!(text.len() <= 20 || !shorten::function(&text, 20).is_empty());
}

pub fn store_options(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    assert!(parse_size(&text) != Ok(0) && !matches!(parse_age(&text), Ok(..0)));
}

pub fn condition(data: &[u8]) {
    if let Ok(condition) = Condition::parse(&String::from_utf8_lossy(data)) {
        assert!(condition.columns().len() <= sample_columns(true).count());
    }
}

/// Whatever is accepted is refused once it follows a read of a file.
pub fn query(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if Query::parse(&text).is_ok() {
        assert!(Query::parse(&format!("SELECT * FROM read_csv('x') UNION {text}")).is_err());
    }
}
