//! `--where`: an SQL condition on one sample.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_database::contained;
use chrono::Utc;
use polars::prelude::*;
use sqlparser::ast::{self, Visit};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::sample_columns::sample_columns;
use crate::sql_guard::Guard;
use crate::{sql_functions, sql_limits as limits, sql_print, sql_time};

const EXAMPLE: &str =
    "write a condition on columns of the samples table, such as \"process = 'cc1' AND cpu < 4\"";

#[derive(Clone, Debug)]
pub struct Condition {
    text: String,
    /// As Polars takes it.
    sql: String,
    columns: Vec<&'static str>,
    hosts: Option<Vec<String>>,
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self> {
        let text = &limits::with_points(text);
        let tree = check_syntax(text).map_err(|why| invalid(text, &why, EXAMPLE))?;
        let sql = for_polars(text, &tree).map_err(|why| invalid(text, &why, EXAMPLE))?;
        let expression = contained(|| polars::sql::sql_expr(&sql)).map_err(|error| {
            let error = error.to_string();
            let (why, hint) = sql_functions::explain(&error).unwrap_or((error, EXAMPLE.into()));
            invalid(text, &why, &hint)
        })?;
        // Samples come in batches, so anything that looks across rows would give a wrong answer.
        if expression.into_iter().any(looks_across_rows) {
            let hint = "`caliper query` takes whole SQL statements";
            let why = "it can look at only one sample at a time";
            return Err(invalid(text, why, hint));
        }
        let (mut columns, known) = (vec!["count"], Vec::from_iter(sample_columns(true)));
        for name in expression.meta().root_names() {
            let Some(column) = known.iter().find(|&&column| column == name) else {
                let list = known.join(", ");
                let advice = format!("text goes in single quotes; the columns are {list}");
                let why = format!("there is no column `{name}`");
                return Err(invalid(text, &why, &suggest::hint(&name, &known, &advice)));
            };
            if !columns.contains(column) {
                columns.push(column);
            }
        }
        Ok(Self {
            text: text.to_owned(),
            sql,
            columns,
            hosts: limits::named_hosts(&tree),
        })
    }

    /// The only hosts whose samples can match, if that is plain to see.
    pub fn hosts(&self) -> Option<&[String]> {
        self.hosts.as_deref()
    }

    /// The columns that [`matches`](Self::matches) needs.
    pub fn columns(&self) -> &[&'static str] {
        &self.columns
    }

    /// Whether each row matches. As in SQL, one for which the condition is null does not.
    pub fn matches(&self, samples: DataFrame) -> Result<Vec<bool>> {
        let mut context = polars::sql::SQLContext::new();
        context.register("samples", samples.lazy());
        let query = format!("SELECT \"count\", ({}\n) AS keep FROM samples", self.sql);
        let answer = contained(|| context.execute(&query)?.collect())
            .map_err(|error| invalid(&self.text, &error.to_string(), EXAMPLE))?;
        let keep = answer.column("keep")?.bool();
        let keep =
            keep.map_err(|_| invalid(&self.text, "it is neither true nor false", EXAMPLE))?;
        Ok(keep.iter().map(|matches| matches == Some(true)).collect())
    }
}

fn for_polars(text: &str, tree: &ast::Expr) -> Result<String, String> {
    let mut rewritten = tree.clone();
    sql_time::rewrite(&mut rewritten, Utc::now().timestamp_micros())?;
    if rewritten == *tree {
        return Ok(text.to_owned());
    }
    sql_print::faithfully(&rewritten, |parser| parser.parse_expr())
}

fn invalid(text: &str, why: &str, hint: &str) -> anyhow::Error {
    let why = why.lines().next().unwrap_or_default();
    usage(format!("cannot use --where \"{text:.200}\": {why}"), hint)
}

fn looks_across_rows(node: &Expr) -> bool {
    match node {
        Expr::Function { function, .. } => matches!(
            function,
            FunctionExpr::Shift
                | FunctionExpr::ShiftAndFill
                | FunctionExpr::Reverse
                | FunctionExpr::Unique(_)
                | FunctionExpr::NullCount
                | FunctionExpr::Correlation { .. }
        ),
        Expr::Column(_)
        | Expr::Literal(_)
        | Expr::Alias(..)
        | Expr::BinaryExpr { .. }
        | Expr::Cast { .. }
        | Expr::Ternary { .. } => false,
        // The list of `IN (...)` is an aggregate too, but of constants.
        _ => node
            .into_iter()
            .any(|inner| matches!(inner, Expr::Column(_) | Expr::Len | Expr::Selector(_))),
    }
}

/// Polars opens the files that a subquery names while it translates it, so this must come first.
fn check_syntax(text: &str) -> Result<ast::Expr, String> {
    let mut parser = Parser::new(&GenericDialect).with_tokens(limits::tokens(text)?);
    let tree = parser.parse_expr().map_err(|error| error.to_string())?;
    match parser.peek_token().token {
        Token::EOF => tree
            .visit(&mut Guard::for_condition())
            .break_value()
            .map_or(Ok(tree), Err),
        extra => Err(format!("it goes on after its end, at `{extra}`")),
    }
}
