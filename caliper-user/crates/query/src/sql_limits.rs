//! The limits on SQL. Polars recurses over what it is given, so they are checked first.

use sqlparser::ast::{BinaryOperator, Expr, Value};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

const MAX_TOKENS: usize = 10_000;
/// `a OR b OR c ...` nests too.
pub const MAX_DEPTH: usize = 64;

pub fn tokens(text: &str) -> Result<Vec<Token>, String> {
    match Tokenizer::new(&GenericDialect, text).tokenize() {
        Ok(tokens) if tokens.len() > MAX_TOKENS => {
            Err(format!("it has more than {MAX_TOKENS} tokens"))
        }
        other => other.map_err(|error| error.to_string()),
    }
}

/// Polars takes a number with no point for an integer, and so refuses `1e9`. This makes it `1.0e9`.
pub fn with_points(text: &str) -> String {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let exponents = tokens.into_iter().flatten().filter_map(|found| {
        let Token::Number(digits, _) = &found.token else {
            return None;
        };
        let (start, offset) = (found.span.start, digits.find(['e', 'E'])? as u64);
        (!digits.contains('.')).then_some((start.line, start.column + offset))
    });
    let (mut exponents, mut pointed) = (exponents.peekable(), String::new());
    for (line, text) in (1..).zip(text.split_inclusive('\n')) {
        for (column, c) in (1..).zip(text.chars()) {
            pointed.extend(exponents.next_if_eq(&(line, column)).map(|_| ".0"));
            pointed.push(c);
        }
    }
    pointed
}

/// The only hosts of which a row can meet a condition, if it names them plainly.
pub fn named_hosts(condition: &Expr) -> Option<Vec<String>> {
    let is_host = |side: &Expr| matches!(side, Expr::Identifier(name) if name.value == "host");
    let text = |side: &Expr| match side {
        Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        },
        _ => None,
    };
    match condition {
        Expr::Nested(inner) => named_hosts(inner),
        Expr::InList {
            expr,
            list,
            negated: false,
        } if is_host(expr) => list.iter().map(text).collect(),
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::Eq if is_host(left) => Some(vec![text(right)?]),
            BinaryOperator::And => named_hosts(left).or_else(|| named_hosts(right)),
            BinaryOperator::Or => Some([named_hosts(left)?, named_hosts(right)?].concat()),
            _ => None,
        },
        _ => None,
    }
}
