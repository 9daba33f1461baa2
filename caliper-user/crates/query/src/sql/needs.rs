//! Which tables, rows and columns a statement can need.

use std::collections::HashSet;
use std::ops::ControlFlow;

use clap::ValueEnum;
use regex::Regex;
use sqlparser::ast::{SetExpr, Statement, TableFactor, visit_relations};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use crate::sql_limits as limits;
use crate::tables::Table;

/// The tables that a statement reads.
pub fn tables(statement: &Statement, tokens: &[Token]) -> Vec<Table> {
    let mut names = HashSet::new();
    _ = visit_relations(statement, |name| {
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        names.extend(parts.map(|part| part.value.to_lowercase()));
        ControlFlow::<()>::Continue(())
    });
    // The parser keeps no relation for `TABLE name`.
    for pair in tokens
        .windows(2)
        .filter(|pair| is_keyword(&pair[0], &[Keyword::TABLE]))
    {
        names.insert(pair[1].to_string().trim_matches('"').to_lowercase());
    }
    let all = Table::value_variants().iter().copied();
    all.filter(|table| names.contains(&table.name())).collect()
}

/// The limit of a first look at a table, such as `SELECT * FROM samples LIMIT 5`.
pub fn first_rows(statement: &Statement) -> Option<usize> {
    let look = Regex::new(r"^SELECT (?:\*|\w+(?:, \w+)*) FROM \w+ LIMIT (\d+)$").ok()?;
    look.captures(&statement.to_string())?[1].parse().ok()
}

/// Those that the `WHERE` names, if the statement is one `SELECT` from one table.
pub fn hosts(statement: &Statement, tokens: &[Token]) -> Option<Vec<String>> {
    let reads = [Keyword::FROM, Keyword::JOIN, Keyword::TABLE, Keyword::WITH];
    let reads_once = count(tokens, &reads) == 1;
    let Statement::Query(query) = statement else {
        return None;
    };
    let SetExpr::Select(select) = &*query.body else {
        return None;
    };
    let is_plain = matches!(&select.from[..], [only]
        if matches!(only.relation, TableFactor::Table { alias: None, .. }));
    let condition = select.selection.as_ref();
    limits::named_hosts(condition.filter(|_| reads_once && is_plain)?)
}

fn is_keyword(token: &Token, keywords: &[Keyword]) -> bool {
    matches!(token, Token::Word(word) if keywords.contains(&word.keyword))
}

pub fn count(tokens: &[Token], keywords: &[Keyword]) -> usize {
    (tokens.iter().filter(|token| is_keyword(token, keywords))).count()
}

/// Errs towards yes, which only costs memory.
pub fn takes_unnamed_columns(tokens: &[Token]) -> bool {
    let before = |index: usize, steps: usize| index.checked_sub(steps).map(|at| &tokens[at]);
    let by_token = tokens.iter().enumerate().any(|(index, token)| match token {
        Token::Mul => {
            let counts = before(index, 1) == Some(&Token::LParen)
                && before(index, 2).is_some_and(|word| is_keyword(word, &[Keyword::COUNT]));
            !counts && !matches!(tokens.get(index + 1), Some(Token::Number(..)))
        }
        // Polars takes a name in `^` and `$` for a regular expression.
        Token::Word(word) => {
            word.value.starts_with('^') || word.value.eq_ignore_ascii_case("columns")
        }
        _ => false,
    });
    by_token
        || count(tokens, &[Keyword::NATURAL, Keyword::TABLE]) > 0
        || count(tokens, &[Keyword::FROM]) > count(tokens, &[Keyword::SELECT])
}
