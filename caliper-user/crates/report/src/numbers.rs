//! Numbers as people read them.

use caliper_model::{Micros, Unit};
use chrono::DateTime;

/// `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 process`, `2 processes`.
pub fn counted(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number as u64))
}

/// `(12 others)`, the name of the row that stands for those left out.
pub fn others(rows: usize) -> String {
    format!("({})", counted(rows, "other"))
}

/// To a tenth. Only nothing is `0.0%`, and only everything is `100.0%`.
pub fn percent(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole.max(1) as f64 {
        share if part > 0 && share < 0.05 => "<0.1%".to_owned(),
        share if part < whole && share >= 99.95 => ">99.9%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

/// A time in the unit that suits `largest`, so that a column lines up.
pub fn time(ns: u64, largest: u64) -> String {
    match largest {
        ..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..10_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}

/// A size in the unit that suits `largest`.
fn bytes(bytes: u64, largest: u64) -> String {
    match largest {
        ..100_000 => format!("{} B", count(bytes)),
        100_000..10_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        10_000_000..10_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

pub fn weight(unit: Unit, weight: u64, largest: u64) -> String {
    match unit {
        Unit::Ns => time(weight, largest),
        Unit::Events => count(weight),
        Unit::Bytes => bytes(weight, largest),
    }
}

/// A length of time in a sentence.
pub fn span(ns: u64) -> String {
    match ns / 1_000_000_000 {
        0 => time(ns, ns),
        1..600 => format!("{:.3} s", ns as f64 / 1e9),
        seconds @ 600..7200 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", count(seconds / 3600), seconds / 60 % 60),
    }
}

pub fn date(time: Micros) -> String {
    let time = DateTime::from_timestamp_micros(time).unwrap_or_default();
    time.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}
