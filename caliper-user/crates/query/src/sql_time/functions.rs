//! The functions on time that Polars lacks.

use caliper_model::Micros;
use chrono::DateTime;
use sqlparser::ast::{Expr, Function};

use super::build::{self, fill};
use super::literals::{Interval, parse_time};
use super::scope::{Kind, Scope};
use super::syntax::{arguments, constant_interval, constant_time, is_plain, name, text};

/// Each with an example of a call.
pub const FUNCTIONS: [(&str, &str); 7] = [
    ("now", "now()"),
    ("current_timestamp", "current_timestamp"),
    ("current_date", "current_date"),
    ("date_trunc", "date_trunc('minute', time)"),
    ("time_bucket", "time_bucket(INTERVAL '5 minutes', time)"),
    ("epoch", "epoch(time)"),
    ("to_timestamp", "to_timestamp(1772366400)"),
];

/// Monday, 3 January 2000. Buckets count from it, as DuckDB's and TimescaleDB's do.
const ORIGIN: Micros = 946_857_600_000_000;

pub fn is_own(call: &Function) -> bool {
    let name = name(call);
    FUNCTIONS.iter().any(|(own, _)| *own == name)
}

/// What stands for a call, if Polars cannot take it as it is.
pub fn expand(call: &Function, scope: &Scope, now: Micros) -> Result<Option<Expr>, String> {
    let name = name(call);
    let arguments = is_plain(call).then(|| arguments(call));
    let time = |expr| as_time(expr, scope);
    let expanded = match (name.as_str(), arguments.as_deref()) {
        ("now" | "current_timestamp", Some([])) => build::time(now),
        ("current_date", Some([])) => {
            let today = DateTime::from_timestamp_micros(now).unwrap_or_default();
            fill(&format!("DATE '{}'", today.date_naive()), &[])
        }
        ("date_trunc", Some([unit, of])) if text(unit).is_some() => {
            let unit = text(unit).unwrap_or_default();
            let units =
                "microsecond, millisecond, second, minute, hour, day, week, month, quarter or year";
            let width = Interval::unit(unit);
            let width = width.ok_or_else(|| format!("date_trunc takes {units}, not '{unit:.40}'"));
            bucket(width?, None, &time(of)?)
        }
        ("time_bucket", Some([width, of, origin @ ..])) if origin.len() < 2 => {
            let width = match text(width) {
                Some(text) => Interval::parse(text)?,
                None => constant_interval(width)?.ok_or("a bucket's width must be an INTERVAL")?,
            };
            let origin = origin.first().map(|origin| bucket_origin(origin));
            bucket(width, origin.transpose()?, &time(of)?)
        }
        ("epoch", Some([of])) => seconds(of, scope),
        ("to_timestamp", Some([seconds])) => {
            build::after(0, &fill("CAST(round($0 * 1.0e6) AS BIGINT)", &[seconds])?)
        }
        ("date", Some([of])) if scope.kind(of) >= Kind::Date => fill("CAST($0 AS DATE)", &[of]),
        ("date_part", Some([part, of])) if text(part) == Some("epoch") => seconds(of, scope),
        _ => match FUNCTIONS.iter().find(|(own, _)| *own == name) {
            Some((_, example)) => Err(format!("{name} is written as in {example}")),
            None => return Ok(None),
        },
    };
    expanded.map(Some)
}

/// An expression that stands where a time must, as a time in UTC.
pub fn as_time(expr: &Expr, scope: &Scope) -> Result<Expr, String> {
    match (text(expr), scope.kind(expr)) {
        (Some(text), _) => build::time(parse_time(text)?),
        (_, Kind::Date | Kind::Zoneless) => build::in_utc(expr),
        _ => Ok(expr.clone()),
    }
}

/// The length of a duration, or the Unix time of a time.
pub fn seconds(of: &Expr, scope: &Scope) -> Result<Expr, String> {
    // Polars would multiply by the reciprocal of a constant divisor, and be wrong in the last digit.
    if scope.kind(of) == Kind::Duration {
        let nanos = fill("CAST(CAST($0 AS INTERVAL(9)) AS BIGINT)", &[of])?;
        return fill("$0 / ($0 * 0 + 1.0e9)", &[&nanos]);
    }
    let micros = build::micros_since(0, &as_time(of, scope)?)?;
    fill("$0 / ($0 * 0 + 1.0e6)", &[&micros])
}

fn bucket_origin(expr: &Expr) -> Result<Micros, String> {
    let origin = match constant_interval(expr)? {
        Some(offset) => (offset.months == 0).then_some(ORIGIN + offset.nanos / 1000),
        None => constant_time(expr),
    };
    let why = "time_bucket's third argument is a constant: a time at which a bucket starts, or an INTERVAL by which all are shifted";
    origin.ok_or_else(|| why.to_owned())
}

fn bucket(width: Interval, origin: Option<Micros>, time: &Expr) -> Result<Expr, String> {
    match (width.months, width.nanos, origin) {
        (0, nanos @ 1.., _) if nanos % 1000 == 0 => {
            build::bucket(nanos / 1000, origin.unwrap_or(ORIGIN), time)
        }
        (months @ 1.., 0, None) => build::month_bucket(months, time),
        (1.., 0, _) => Err("buckets of months cannot be shifted".into()),
        _ => Err(
            "a bucket's width must be above 0, and either whole months or whole microseconds"
                .into(),
        ),
    }
}
