//! The agent's log: one line on stderr for each event, with fields for a program to read.

use std::io::Write;
use std::sync::OnceLock;

use caliper_base::error::Problem;
use caliper_base::text::is_active;
use chrono::{SecondsFormat, Utc};
use log::Level;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// An object on each line
    Json,
    /// KEY=VALUE pairs (logfmt)
    Text,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// From now on, all that Caliper logs should come here.
pub fn open(format: Format) {
    let _ = FORMAT.set(format);
}

pub fn is_open() -> bool {
    FORMAT.get().is_some()
}

/// `event` is a stable name, and `details` an object.
pub fn record(level: Level, event: &str, message: &str, details: Value) {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let level = level.as_str().to_lowercase();
    let first = [
        ("time", &*time),
        ("level", &level),
        ("event", event),
        ("message", message),
    ];
    let first = first.map(|(key, text)| (key, json!(text)));
    let details = details.as_object().into_iter().flatten();
    let fields = (first.iter().map(|(key, value)| (*key, value)))
        .chain(details.map(|(key, value)| (key.as_str(), value)))
        .filter(|(_, value)| !value.is_null());
    let line = line(FORMAT.get().copied().unwrap_or(Format::Text), fields);
    // With stderr gone there is nobody to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn record_error(event: &str, error: &anyhow::Error) {
    let hint = Problem::of(error).map(|problem| &problem.hint);
    record(
        Level::Error,
        event,
        &format!("{error:#}"),
        json!({ "hint": hint }),
    );
}

fn line<'a>(format: Format, fields: impl Iterator<Item = (&'a str, &'a Value)>) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "._:/-".contains(c);
    let spell = |(key, value): (&str, &Value)| match (format, value.as_str()) {
        (Format::Json, _) => format!("\"{key}\":{value}"),
        (_, Some(text)) if !text.is_empty() && text.chars().all(is_bare) => format!("{key}={text}"),
        _ => format!("{key}={value}"),
    };
    let fields: Vec<String> = fields.map(spell).collect();
    let line = match format {
        Format::Json => format!("{{{}}}", fields.join(",")),
        Format::Text => fields.join(" "),
    };
    // JSON leaves some characters as they are that act on a terminal.
    let sanitize = |c: char| {
        if is_active(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    line.chars().map(sanitize).chain(["\n".into()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_name_stays_one_sanitized_value() {
        let name = json!("a b=\"c\"\n\u{1b}[2J\u{9b}\u{202e}");
        let spell = |format| line(format, [("name", &name), ("n", &json!(3))].into_iter());
        let parsed: Value = serde_json::from_str(&spell(Format::Json)).unwrap();
        assert_eq!(parsed, json!({ "name": name, "n": 3 }));
        assert_eq!(
            spell(Format::Text),
            "name=\"a b=\\\"c\\\"\\n\\u001b[2J\\u009b\\u202e\" n=3\n"
        );
    }
}
