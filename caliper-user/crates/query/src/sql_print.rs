//! From a syntax tree back to the text that Polars takes.

use std::fmt::Display;
use std::ops::ControlFlow;

use caliper_base::text::sql_literal;
use sqlparser::ast::{Expr, Value, VisitMut, visit_expressions_mut};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

/// With Polars's own options, so that both see the same tree.
pub fn parser() -> Parser<'static> {
    Parser::new(&GenericDialect).with_options(ParserOptions::new().with_trailing_commas(true))
}

/// The text of `tree`, if `parse` makes the same tree of it again. The guard has seen only the
/// tree, so text that Polars would read in any other way must never reach it.
pub fn faithfully<T: Clone + Display + PartialEq + VisitMut>(
    tree: &T,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<String, String> {
    let mut printable = tree.clone();
    _ = visit_expressions_mut(&mut printable, |node| {
        // sqlparser takes `''` and `\'` within a string for quotes that are already escaped.
        if let Expr::Value(literal) = node
            && let Value::SingleQuotedString(text) = &literal.value
        {
            literal.value = Value::Placeholder(sql_literal(text));
        }
        ControlFlow::<()>::Continue(())
    });
    let text = printable.to_string();
    let whole = (parser().try_with_sql(&text))
        .and_then(|mut parser| Ok((parse(&mut parser)?, parser.peek_token().token)));
    match whole {
        Ok((again, Token::EOF)) if again == *tree => Ok(text),
        Err(ParserError::RecursionLimitExceeded) => {
            Err("its times nest too deeply; name a part of them with WITH".into())
        }
        _ => Err(
            "with times in it or a WITH named as a table, it can have neither quotes within a name nor two signs in a row"
                .into(),
        ),
    }
}
