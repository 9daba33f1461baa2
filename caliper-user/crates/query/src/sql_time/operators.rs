//! Literals, comparisons and arithmetic of times.

use itertools::{Itertools, chain};
use sqlparser::ast::{BinaryOperator, CastKind, DateTimeField, Expr};

use super::build::{self, fill};
use super::functions::{as_time, seconds};
use super::literals::{DAY, Interval, parse_time};
use super::scope::{CHOICES, Kind, Scope, kind_of_type};
use super::syntax::{arguments_mut, constant_interval, constant_time, name, text};
use crate::sql_limits::MAX_DEPTH;

/// Rewrites one node, whose operands have had their turn.
pub fn rewrite(node: &mut Expr, scope: &Scope) -> Result<(), String> {
    if let Expr::BinaryOp { left, op, right } = node
        && text(right).is_some_and(|text| Interval::parse(text).is_ok())
        && is_beside_interval(scope.kind(left), op)
    {
        **right = fill("CAST($0 AS INTERVAL)", &[right])?;
    }
    unify_operands(node, scope)?;
    if let Some(new) = replacement(node, scope)? {
        *node = new;
    }
    Ok(())
}

/// As in `now() - '1 hour'` and `"end" - start > '5s'`.
fn is_beside_interval(left: Kind, op: &BinaryOperator) -> bool {
    let shifts = matches!(op, BinaryOperator::Plus | BinaryOperator::Minus);
    left > Kind::Duration && shifts || left == Kind::Duration && *op != BinaryOperator::StringConcat
}

/// Puts an interval that no operator or function has taken into Polars's words.
pub fn lower_interval(node: &mut Expr) -> Result<(), String> {
    if let Some(interval) = constant_interval(node)? {
        *node = match (interval.months, interval.nanos) {
            (0, nanos @ 0..) => fill(&format!("INTERVAL '{nanos} nanoseconds'"), &[])?,
            (months @ 1.., 0) => fill(&format!("INTERVAL '{months} months'"), &[])?,
            _ => build::duration(interval)?,
        };
    }
    Ok(())
}

/// Where a time meets other values, those become times in UTC too.
fn unify_operands(node: &mut Expr, scope: &Scope) -> Result<(), String> {
    use BinaryOperator::*;
    // A date is compared as a time. As a result, it stays a date.
    let compared = |operands| unify(operands, Kind::Date, scope);
    match node {
        Expr::BinaryOp {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship,
            right,
        }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => compared(vec![left, right]),
        Expr::BinaryOp {
            left,
            op: Minus,
            right,
        } => unify(vec![left, right], Kind::Time, scope),
        Expr::Between {
            expr, low, high, ..
        } => compared(vec![expr, low, high]),
        Expr::InSubquery { expr, subquery, .. } if scope.kind_of_query(subquery) == Kind::Time => {
            **expr = as_time(expr, scope)?;
            Ok(())
        }
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => {
            let cases = conditions.iter_mut();
            let (mut values, mut results): (Vec<_>, Vec<_>) =
                (cases.map(|case| (&mut case.condition, &mut case.result))).unzip();
            if let Some(operand) = operand {
                values.push(operand);
                compared(values)?;
            }
            results.extend(else_result.as_deref_mut());
            unify(results, Kind::Time, scope)
        }
        Expr::Function(call) if CHOICES.contains(&name(call).as_str()) => {
            unify(arguments_mut(call), Kind::Time, scope)
        }
        _ => Ok(()),
    }
}

/// Makes times of all if one is at least of the kind `least`.
fn unify(operands: Vec<&mut Expr>, least: Kind, scope: &Scope) -> Result<(), String> {
    if scope.common_kind(operands.iter().map(|operand| &**operand)) >= least {
        for operand in operands {
            *operand = as_time(operand, scope)?;
        }
    }
    Ok(())
}

fn replacement(node: &Expr, scope: &Scope) -> Result<Option<Expr>, String> {
    let new = match node {
        Expr::TypedString(typed) if kind_of_type(&typed.data_type) >= Kind::Zoneless => {
            let text = typed.value.clone().into_string().unwrap_or_default();
            build::time(parse_time(&text)?)
        }
        Expr::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type,
            format: None,
            ..
        } => match (kind_of_type(data_type), text(expr)) {
            (Kind::Zoneless | Kind::Time, Some(text)) => build::time(parse_time(text)?),
            (Kind::Time, None) => build::in_utc(expr),
            _ => return Ok(None),
        },
        Expr::BinaryOp { left, op, right } => {
            match (constant_interval(left)?, op, constant_interval(right)?) {
                (_, BinaryOperator::Plus, Some(by)) => shifted(left, by, scope),
                (_, BinaryOperator::Minus, Some(by)) => shifted(left, by.negated(), scope),
                (Some(by), BinaryOperator::Plus, None) => shifted(right, by, scope),
                _ => return Ok(None),
            }
        }
        // Polars takes no BETWEEN in a join.
        Expr::Between {
            expr,
            negated: false,
            low,
            high,
        } if scope.kind(expr) == Kind::Time => fill("$0 >= $1 AND $0 <= $2", &[expr, low, high]),
        Expr::InList {
            expr,
            list,
            negated,
        } if scope.common_kind(chain([&**expr], list)) >= Kind::Date => {
            let template = if *negated { "NOT $0" } else { "$0" };
            fill(template, &[&is_among(expr, list, scope)?])
        }
        Expr::Extract {
            field: DateTimeField::Epoch,
            expr,
            ..
        } => seconds(expr, scope),
        Expr::AtTimeZone { .. } => Err("it has AT TIME ZONE, and every time here is in UTC; \
            write an offset into the literal, or add an INTERVAL"
            .into()),
        _ => return Ok(None),
    };
    new.map(Some)
}

fn shifted(base: &Expr, by: Interval, scope: &Scope) -> Result<Expr, String> {
    match scope.kind(base) {
        Kind::Duration => fill("$0 + $1", &[base, &build::duration(by)?]),
        Kind::Date if by.nanos % DAY == 0 => build::shifted(base, by),
        _ => build::shifted(&as_time(base, scope)?, by),
    }
}

/// Polars takes only plain literals in a list, so times are listed as numbers or compared in turn.
fn is_among(time: &Expr, list: &[Expr], scope: &Scope) -> Result<Expr, String> {
    let time = as_time(time, scope)?;
    if let Some(constants) = list.iter().map(constant_time).collect::<Option<Vec<_>>>() {
        let template = format!("$0 IN ({})", constants.iter().join(", "));
        return fill(&template, &[&build::micros_since(0, &time)?]);
    }
    let list: Vec<_> = list.iter().map(|item| as_time(item, scope)).try_collect()?;
    if list.len() > MAX_DEPTH {
        return Err(format!(
            "a list of more than {MAX_DEPTH} times can hold only literals"
        ));
    }
    let mut tests = (1..=list.len()).map(|index| format!("$0 = ${index}"));
    fill(&tests.join(" OR "), &chain([&time], &list).collect_vec())
}
