//! CSV that is safe to open in a spreadsheet and to print.

use std::io::Write;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::text::sanitize;
use polars::prelude::DataFrame;

use super::values::{Values, rfc3339};

/// Text is always quoted, because readers guess the dialect from the first rows alone.
pub struct CsvWriter<'a> {
    out: &'a mut dyn Write,
    has_header: bool,
}

impl<'a> CsvWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            has_header: false,
        }
    }

    pub fn write(&mut self, table: &DataFrame) -> Result<()> {
        let (out, columns) = (&mut *self.out, Values::of_table(table)?);
        let mut separators = vec![b","; columns.len().saturating_sub(1)];
        separators.push(b"\n");
        if !std::mem::replace(&mut self.has_header, true) {
            for ((name, _), separator) in columns.iter().zip(&separators) {
                if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                    out.write_all(name.as_bytes())?;
                } else {
                    write_text(out, name)?;
                }
                out.write_all(*separator)?;
            }
        }
        for row in 0..table.height() {
            for ((name, values), separator) in columns.iter().zip(&separators) {
                write_value(out, name, values, row)?;
                out.write_all(*separator)?;
            }
        }
        Ok(())
    }
}

/// A null is nothing at all.
fn write_value(out: &mut dyn Write, name: &str, values: &Values, row: usize) -> Result<()> {
    let mut write = |text: &str| Ok(out.write_all(text.as_bytes())?);
    let written = match values {
        Values::Text(texts) => texts.get(row).map(|text| write_text(out, text)),
        Values::Integer(numbers) => numbers.get(row).map(|number| Ok(write!(out, "{number}")?)),
        Values::Time(times) => times.get(row).map(|time| write(&rfc3339(time)?)),
        Values::Literal(words) => words.get(row).map(write),
        Values::List(..) | Values::Struct(_) => {
            let message = format!("CSV cannot hold the nested column {name}");
            Some(Err(usage(message, "use json or parquet")))
        }
    };
    written.unwrap_or(Ok(()))
}

fn write_text(out: &mut dyn Write, text: &str) -> Result<()> {
    // A spreadsheet takes these for the start of a formula, and an apostrophe for "this is text".
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    out.write_all(if formula { b"\"'" } else { b"\"" })?;
    match sanitize(text) {
        text if text.contains('"') => out.write_all(text.replace('"', "\"\"").as_bytes())?,
        text => out.write_all(text.as_bytes())?,
    }
    Ok(out.write_all(b"\"")?)
}
