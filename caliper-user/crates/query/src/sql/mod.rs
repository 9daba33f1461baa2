//! `caliper query`: one SQL statement over the public tables.

mod describe;
mod needs;
mod shadowing;
mod spill;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::ControlFlow;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_database::contained;
use caliper_database::store::Depth;
use chrono::Utc;
use clap::ValueEnum;
use polars::prelude::{DataFrame, Engine, IntoLazy};
use polars::sql::SQLContext;
use sqlparser::ast::{Statement, Visit};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use self::needs::{count, first_rows, hosts, tables, takes_unnamed_columns};
use self::spill::SpillBuffer;
use crate::dataset::Dataset;
use crate::sql_guard::Guard;
use crate::sql_limits::{self as limits, MAX_DEPTH};
use crate::tables::Table;
use crate::{sql_functions, sql_print, sql_time};

const EXAMPLE: &str =
    "write one SELECT, such as \"SELECT function, self_weight FROM functions LIMIT 10\"";

/// A statement that can read nothing but the public tables.
#[derive(Clone, Debug)]
pub struct Query {
    /// As Polars takes it.
    text: String,
    /// Every name in it, in lower case. Only the columns among them are built.
    words: HashSet<String>,
    /// The tables that it reads.
    tables: Vec<Table>,
    /// It may use columns that it does not name.
    every_column: bool,
    lists_tables: bool,
    /// It asks only for the columns of its result.
    describes: bool,
    /// It only looks at so many of a table's first rows.
    first_rows: Option<usize>,
    /// It only looks at the rows of these hosts.
    pub hosts: Option<Vec<String>>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let subject = describe::subject(text);
        let text = limits::with_points(subject.as_deref().unwrap_or(text));
        let mut query = Self::check(&text).map_err(|why| invalid(&why, EXAMPLE))?;
        if subject.is_some() {
            query.describes = true;
            query.first_rows = Some(0);
            query.words.insert("frames".into());
        }
        Ok(query)
    }

    fn check(text: &str) -> Result<Self, String> {
        let tokens = limits::tokens(text)?;
        let mut significant = tokens.clone();
        significant.retain(|token| !matches!(token, Token::Whitespace(_)));
        let nesting = [
            Keyword::SELECT,
            Keyword::VALUES,
            Keyword::TABLE,
            Keyword::JOIN,
        ];
        if count(&significant, &nesting) > MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} SELECTs and JOINs"));
        }
        let mut parser = sql_print::parser().with_tokens(tokens);
        let statements = parser.parse_statements().map_err(|why| why.to_string())?;
        let [statement] = &statements[..] else {
            return Err(format!("it has {} statements", statements.len()));
        };
        let mut guard = Guard::default();
        if let ControlFlow::Break(why) = statement.visit(&mut guard) {
            return Err(why);
        }
        let mut rewritten = statement.clone();
        shadowing::rename(&mut rewritten);
        sql_time::rewrite(&mut rewritten, Utc::now().timestamp_micros())?;
        let text = if rewritten == *statement {
            text.to_owned()
        } else {
            sql_print::faithfully(&rewritten, |parser| parser.parse_statement())?
        };
        let words = significant.iter().filter_map(|token| match token {
            Token::Word(word) => Some(word.value.to_lowercase()),
            _ => None,
        });
        Ok(Self {
            text,
            words: words.collect(),
            tables: tables(&rewritten, &significant),
            every_column: guard.renames_columns() || takes_unnamed_columns(&significant),
            first_rows: first_rows(statement),
            hosts: hosts(statement, &significant),
            lists_tables: matches!(statement, Statement::ShowTables { .. }),
            describes: false,
        })
    }

    pub fn depth(&self) -> Depth {
        let read = self.tables.iter().filter(|_| !self.describes);
        read.map(|table| table.depth()).max().unwrap_or(Depth::Runs)
    }

    /// It holds about `most_bytes` of each table in memory.
    pub fn run(&self, dataset: &Dataset, most_bytes: usize) -> Result<DataFrame> {
        let (mut context, mut engine) = (SQLContext::new(), Engine::InMemory);
        for table in Table::value_variants() {
            if self.tables.contains(table) {
                let buffer = self.build(*table, dataset, SpillBuffer::new(most_bytes))?;
                if buffer.is_in_file() {
                    log::debug!("streaming {} rows of {}", buffer.rows, table.name());
                    engine = Engine::Streaming;
                }
                context.register(&table.name(), buffer.finish()?);
            } else if self.lists_tables {
                context.register(&table.name(), DataFrame::default().lazy());
            }
        }
        let answer = contained(|| {
            let mut plan = context.execute(&self.text)?;
            if self.describes {
                return describe::table(&*plan.collect_schema()?);
            }
            Ok(plan.collect_with_engine(engine)?.unwrap_single())
        });
        answer.map_err(|error| self.explain(&error.to_string(), dataset))
    }

    fn build(
        &self,
        table: Table,
        dataset: &Dataset,
        mut buffer: SpillBuffer,
    ) -> Result<SpillBuffer> {
        // `count` gives the rows something to be counted by. `frames` is large, and has to be named.
        let wanted = |name: &str| {
            name == "count" || self.words.contains(name) || self.every_column && name != "frames"
        };
        let outcome = table.each_piece(dataset, wanted, |piece| {
            buffer.push(piece)?;
            match self.first_rows {
                Some(rows) if buffer.rows >= rows => Err(Enough.into()),
                _ => Ok(()),
            }
        });
        match outcome {
            Err(error) if !error.is::<Enough>() => Err(error),
            _ => Ok(buffer),
        }
    }

    /// Polars would list only the tables and columns that were built.
    fn explain(&self, error: &str, dataset: &Dataset) -> anyhow::Error {
        let quoted = |before: &str, quote: char| error.split_once(before)?.1.split(quote).next();
        if let Some((why, hint)) = sql_functions::explain(error) {
            return invalid(&why, &hint);
        }
        if error.contains("subquery comparisons") || error.contains("unexpected subquery") {
            return invalid(
                "a subquery cannot stand for one value",
                "join it, as in FROM samples CROSS JOIN (SELECT max(time) AS last FROM samples) AS t WHERE time > last - INTERVAL '5s'",
            );
        }
        let tables = Table::value_variants();
        if let Some(name) = quoted("relation '", '\'') {
            let names: Vec<_> = tables.iter().map(|table| table.name()).collect();
            let advice = format!("the tables are {}", names.join(", "));
            let hint = suggest::hint(name, &names, &advice);
            return invalid(&format!("there is no table `{name}`"), &hint);
        }
        if let Some(name) =
            quoted("duplicate output name '", '\'').or(quoted("column with name '", '\''))
        {
            return invalid(
                &format!("two of its columns are called `{name}`"),
                "a result takes the name of its column, so give each one its own with AS",
            );
        }
        let Some(name) =
            quoted("unable to find column \"", '"').or(quoted("no column named '", '\''))
        else {
            return invalid(
                error,
                "SHOW TABLES lists the tables, and DESCRIBE samples the columns of one",
            );
        };
        let (mut all, mut advice) = (Vec::new(), "text goes in single quotes".to_owned());
        for table in &self.tables {
            let columns = table.columns(dataset).unwrap_or_default();
            advice += &format!("; {} has {}", table.name(), columns.join(", "));
            all.extend(columns);
        }
        let hint = suggest::hint(name, &all, &advice);
        invalid(&format!("there is no column `{name}`"), &hint)
    }
}

/// Ends the building of a table early.
#[derive(Debug, thiserror::Error)]
#[error("the query has all the rows that it needs")]
struct Enough;

fn invalid(why: &str, hint: &str) -> anyhow::Error {
    let why = why.lines().next().unwrap_or_default();
    usage(format!("cannot run the query: {why:.400}"), hint)
}
