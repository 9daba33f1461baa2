//! Counts, times, rates and shares, as options spell them.

use std::time::Duration;

use anyhow::Result;
use caliper_base::error::usage;

/// The most bytes in one pattern or sampling spec.
const LONGEST_VALUE: usize = 4096;

const TIME_UNITS: [(&str, f64); 10] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("sec", 1e9),
    ("m", 60e9),
    ("min", 60e9),
    ("h", 3600e9),
    ("d", 86400e9),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Number(f64),
    Nanoseconds(f64),
    Hertz(f64),
    Percent(f64),
}

impl Quantity {
    /// A decimal number that is not negative, and its unit if it has one.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
        let unit = &text[number.len()..];
        if !number.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return None;
        }
        let value = number
            .trim_end()
            .replace('_', "")
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())?;
        Some(match unit.to_ascii_lowercase().as_str() {
            "" => Self::Number(value),
            "%" => Self::Percent(value),
            "hz" => Self::Hertz(value),
            "khz" => Self::Hertz(value * 1e3),
            // `1M` is more likely a million than a minute, so it is neither.
            _ if unit == "M" => return None,
            unit => Self::Nanoseconds(value * TIME_UNITS.iter().find(|(name, _)| *name == unit)?.1),
        })
    }
}

/// The value of `-e`: a time above zero, in seconds if it has no unit.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(366 * 86400);
    let seconds = match Quantity::parse(text) {
        Some(Quantity::Number(seconds)) => seconds,
        Some(Quantity::Nanoseconds(ns)) => ns / 1e9,
        _ => {
            return Err(usage(
                format!("`{text}` is not a duration"),
                "give seconds, or a time such as 500ms, 30s, 5m or 2h",
            ));
        }
    };
    let duration = Duration::try_from_secs_f64(seconds).ok();
    duration
        .filter(|duration| (Duration::from_millis(1)..=LONGEST).contains(duration))
        .ok_or_else(|| {
            usage(
                format!("a duration of {text} is out of range"),
                "give one from 1ms to 366d, or leave -e out to measure until the end",
            )
        })
}

/// The value of `--switch-interval`, in seconds if it has no unit.
pub fn parse_switch_interval(text: &str) -> Result<Duration> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(86400);
    let interval = parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time));
    interval.ok_or_else(|| {
        usage(
            format!("`{text}` is not an interval from 100ms to 1d"),
            "give seconds, or a time such as 500ms",
        )
    })
}

/// The value of `--min-wait`, in nanoseconds. Only 0 needs no unit.
pub fn parse_min_wait(text: &str) -> Result<u64> {
    match Quantity::parse(text) {
        Some(Quantity::Number(0.0)) => Ok(0),
        Some(Quantity::Nanoseconds(ns)) if ns <= 86400e9 => Ok(ns.round() as u64),
        _ => Err(usage(
            format!("`{text}` is not a time of up to 1d"),
            "give one with its unit, such as 100us or 5ms, or 0 for every wait",
        )),
    }
}

/// At least one byte. `kB` is 1,000 of them, and `k` or `KiB` 1,024.
pub fn parse_size(text: &str) -> Option<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic);
    let unit = &lower[number.len()..];
    let prefix = unit.get(..1).and_then(|letter| "kmgt".find(letter));
    let power = prefix.map(|index| index as i32 + 1);
    let scale = match (power, unit.get(1..)) {
        (Some(power), Some("b")) => Some(1000f64.powi(power)),
        (Some(power), Some("" | "i" | "ib")) => Some(1024f64.powi(power)),
        _ => matches!(unit, "" | "b").then_some(1.0),
    };
    match (Quantity::parse(number), scale) {
        (Some(Quantity::Number(count)), Some(scale)) if (1.0..1e18).contains(&(count * scale)) => {
            Some((count * scale) as u64)
        }
        _ => None,
    }
}

/// A time in the largest unit that keeps it at 1 or more, to four digits.
pub fn format_ns(ns: f64) -> String {
    let units = [("s", 1e9), ("ms", 1e6), ("us", 1e3)];
    let (unit, size) = units
        .into_iter()
        .find(|(_, size)| ns >= *size)
        .unwrap_or(("ns", 1.0));
    let value = ns / size;
    let scale = if value < 10.0 {
        1000.0
    } else if value < 100.0 {
        100.0
    } else {
        10.0
    };
    format!("{}{unit}", (value * scale).round() / scale)
}

/// A size in the largest unit that keeps it at 1 or more.
pub fn format_bytes(bytes: u64) -> String {
    let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    match units.into_iter().find(|(_, size)| bytes as f64 >= *size) {
        Some((unit, size)) => format!("{:.1} {unit}", bytes as f64 / size),
        None => format!("{bytes} bytes"),
    }
}

pub(super) fn check_length(value: &str) -> Result<()> {
    if value.len() > LONGEST_VALUE {
        return Err(usage(
            format!("the value is {} bytes long", value.len()),
            format!("the limit is {LONGEST_VALUE}"),
        ));
    }
    Ok(())
}
