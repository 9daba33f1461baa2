//! `DESCRIBE`: the columns of a table or of a query's result.

use anyhow::Result;
use itertools::Itertools;
use polars::prelude::{DataFrame, DataType, Schema, df};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use crate::sql_limits as limits;

/// The query that a `DESCRIBE` is about, if the statement is one.
pub fn subject(text: &str) -> Option<String> {
    let (first, rest) = text.trim_start().split_once(char::is_whitespace)?;
    if !["describe", "desc"].contains(&first.to_lowercase().as_str()) {
        return None;
    }
    let mut tokens = limits::tokens(rest).unwrap_or_default();
    tokens.retain(|token| match token {
        Token::Word(word) => word.keyword != Keyword::TABLE,
        _ => !matches!(token, Token::Whitespace(_) | Token::SemiColon),
    });
    Some(match &tokens[..] {
        [Token::Word(table)] => format!("SELECT * FROM {table}"),
        _ => rest.to_owned(),
    })
}

/// Its columns and types have the names that DuckDB gives them.
pub fn table(schema: &Schema) -> Result<DataFrame> {
    Ok(df!(
        "column_name" => schema.iter_names().map(|name| name.as_str()).collect_vec(),
        "column_type" => schema.iter_values().map(type_name).collect_vec(),
    )?)
}

fn type_name(kind: &DataType) -> String {
    let name = match kind {
        DataType::List(item) => return format!("{}[]", type_name(item)),
        DataType::Struct(fields) => {
            let mut fields =
                (fields.iter()).map(|of| format!("{} {}", of.name, type_name(&of.dtype)));
            return format!("STRUCT({})", fields.join(", "));
        }
        DataType::String => "VARCHAR",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INTEGER",
        DataType::Int64 => "BIGINT",
        DataType::UInt32 => "UINTEGER",
        DataType::UInt64 => "UBIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Datetime(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        DataType::Datetime(_, None) => "TIMESTAMP",
        DataType::Duration(_) => "INTERVAL",
        other => return other.to_string().to_uppercase(),
    };
    name.to_owned()
}
