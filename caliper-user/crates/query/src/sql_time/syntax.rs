//! Reading the parts of a syntax tree that time is written with.

use caliper_model::Micros;
use sqlparser::ast::{
    DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};

use super::literals::{Interval, parse_time};

/// With an offset in its format, Polars's `timestamp` gives a time in UTC. Nothing else in its SQL does.
pub const UTC_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.6f%:z";

pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) => bare(inner),
        _ => expr,
    }
}

pub fn text(expr: &Expr) -> Option<&str> {
    match bare(expr) {
        Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) => Some(text),
            _ => None,
        },
        _ => None,
    }
}

pub fn name(call: &Function) -> String {
    let first = call.name.0.first().and_then(|part| part.as_ident());
    first.map_or_else(String::new, |name| name.value.to_lowercase())
}

pub fn arguments(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else {
        return Vec::new();
    };
    Vec::from_iter(list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }))
}

pub fn arguments_mut(call: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut call.args else {
        return Vec::new();
    };
    Vec::from_iter(list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }))
}

/// Whether a call has nothing but its [`arguments`]: no `DISTINCT`, `FILTER`, `OVER` or the like.
pub fn is_plain(call: &Function) -> bool {
    let has_plain_list = match &call.args {
        FunctionArguments::List(list) => {
            list.args.len() == arguments(call).len()
                && list.duplicate_treatment.is_none()
                && list.clauses.is_empty()
        }
        other => *other == FunctionArguments::None,
    };
    has_plain_list && call.filter.is_none() && call.over.is_none() && call.within_group.is_empty()
}

/// The text that a call makes into a time in UTC.
pub fn utc_text(call: &Function) -> Option<&Expr> {
    match arguments(call)[..] {
        [time, format] if name(call) == "timestamp" && text(format) == Some(UTC_FORMAT) => {
            Some(time)
        }
        _ => None,
    }
}

/// The value of a time that is a constant.
pub fn constant_time(expr: &Expr) -> Option<Micros> {
    match bare(expr) {
        Expr::Function(call) => constant_time(utc_text(call)?),
        Expr::TypedString(typed) if typed.data_type == DataType::Date => {
            parse_time(&typed.value.clone().into_string()?).ok()
        }
        other => parse_time(text(other)?).ok(),
    }
}

/// The value of `INTERVAL '5 minutes'`, `INTERVAL 5 MINUTE` or `'5 minutes'::INTERVAL`.
pub fn constant_interval(expr: &Expr) -> Result<Option<Interval>, String> {
    let written = match bare(expr) {
        Expr::Interval(interval) => {
            let value = bare(&interval.value);
            let mut written = text(value).map_or_else(|| value.to_string(), str::to_owned);
            written.extend(interval.leading_field.iter().map(|unit| format!(" {unit}")));
            written.extend(interval.last_field.iter().map(|unit| format!(" TO {unit}")));
            written
        }
        Expr::Cast {
            expr,
            data_type: DataType::Interval { fields: None, .. },
            ..
        } if text(expr).is_some() => text(expr).unwrap_or_default().to_owned(),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => return Ok(constant_interval(expr)?.map(Interval::negated)),
        _ => return Ok(None),
    };
    Interval::parse(&written).map(Some)
}
