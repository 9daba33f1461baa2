//! Times, buckets and shifts, in the SQL that Polars has.

use std::ops::ControlFlow;

use caliper_model::Micros;
use chrono::DateTime;
use sqlparser::ast::{Expr, Value, visit_expressions_mut};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::literals::Interval;
use super::syntax::UTC_FORMAT;

/// The longest expression that is copied. Copies of copies would grow exponentially.
const MAX_COPIED: usize = 2000;

/// Parses `template`, and puts `operands` in place of `$0`, `$1` and so on. Only `$0` may come twice.
pub fn fill(template: &str, operands: &[&Expr]) -> Result<Expr, String> {
    let names = Vec::from_iter((0..operands.len()).map(|index| format!("${index}")));
    if template.matches("$0").count() > 1 && operands[0].to_string().len() > MAX_COPIED {
        return Err("a time in it is too involved; name a part of that with WITH".into());
    }
    let parser = Parser::new(&GenericDialect).try_with_sql(template);
    let tree = parser.and_then(|mut parser| parser.parse_expr());
    let mut tree = tree.map_err(|why| why.to_string())?;
    _ = visit_expressions_mut(&mut tree, |node| {
        if let Expr::Value(literal) = node
            && let Value::Placeholder(name) = &literal.value
            && let Some(index) = names.iter().position(|known| known == name)
        {
            *node = enclosed(operands[index].clone());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(enclosed(tree))
}

/// In parentheses if it needs them. Each pair counts against the parser's limit on depth.
fn enclosed(expr: Expr) -> Expr {
    match expr {
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Function(_)
        | Expr::Interval(_)
        | Expr::Nested(_)
        | Expr::Value(_) => expr,
        _ => Expr::Nested(Box::new(expr)),
    }
}

pub fn time(micros: Micros) -> Result<Expr, String> {
    let time = DateTime::from_timestamp_micros(micros).ok_or("a time is out of range")?;
    let text = time.format(UTC_FORMAT);
    fill(&format!("timestamp('{text}', '{UTC_FORMAT}')"), &[])
}

/// The microseconds since `origin`. Unlike a cast, the subtraction fails for what is not a time.
pub fn micros_since(origin: Micros, time: &Expr) -> Result<Expr, String> {
    let template = "CAST(CAST($0 - $1 AS INTERVAL) AS BIGINT)";
    fill(template, &[time, &self::time(origin)?])
}

/// The time that is `micros` after `origin`. Polars names a result for what comes first in it.
pub fn after(origin: Micros, micros: &Expr) -> Result<Expr, String> {
    fill("CAST($0 AS INTERVAL) + $1", &[micros, &time(origin)?])
}

/// A date or a time with no zone, taken as UTC.
pub fn in_utc(zoneless: &Expr) -> Result<Expr, String> {
    let micros = fill("CAST(CAST($0 AS TIMESTAMP) AS BIGINT)", &[zoneless])?;
    after(0, &micros)
}

/// The start of the bucket of `width` microseconds that `time` is in. One starts at `origin`.
pub fn bucket(width: Micros, origin: Micros, time: &Expr) -> Result<Expr, String> {
    let template = format!("$0 // {width} * {width}");
    after(origin, &fill(&template, &[&micros_since(origin, time)?])?)
}

/// The same for buckets of months, of which one starts with the year 2000.
pub fn month_bucket(months: i64, time: &Expr) -> Result<Expr, String> {
    let since_2000 = "(EXTRACT(YEAR FROM $0) - 2000) * 12 + EXTRACT(MONTH FROM $0) - 1";
    let start = format!("(({since_2000}) // {months} * {months})");
    let year = format!("({start} // 12 + 2000)");
    let month = format!("lpad(CAST({start} % 12 + 1 AS TEXT), 2, '0')");
    let text = format!("{year} || '-' || {month} || '-01T00:00:00.000000+00:00'");
    fill(&format!("timestamp({text}, '{UTC_FORMAT}')"), &[time])
}

/// `time + interval`. Polars takes no sign within an interval.
pub fn shifted(time: &Expr, interval: Interval) -> Result<Expr, String> {
    let mut template = "$0".to_owned();
    for (count, unit) in [(interval.months, "months"), (interval.nanos, "nanoseconds")] {
        if count != 0 {
            let sign = if count < 0 { '-' } else { '+' };
            template += &format!(" {sign} INTERVAL '{} {unit}'", count.abs());
        }
    }
    fill(&template, &[time])
}

/// An interval as a value of its own, in nanoseconds as the columns that end in `_ns` are.
pub fn duration(interval: Interval) -> Result<Expr, String> {
    if interval.months != 0 {
        return Err(
            "months and years differ in length, so they can only be added to a time".into(),
        );
    }
    fill(&format!("CAST({} AS INTERVAL(9))", interval.nanos), &[])
}
