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
        let separator = |index: usize| {
            if index + 1 < columns.len() {
                b","
            } else {
                b"\n"
            }
        };
        if !std::mem::replace(&mut self.has_header, true) {
            for (index, (name, _)) in columns.iter().enumerate() {
                match name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                {
                    true => out.write_all(name.as_bytes())?,
                    false => write_text(out, name)?,
                }
                out.write_all(separator(index))?;
            }
        }
        for row in 0..table.height() {
            for (index, (name, values)) in columns.iter().enumerate() {
                match values {
                    Values::Text(texts) => texts.get(row).map(|text| write_text(out, text)),
                    Values::Integer(numbers) => {
                        numbers.get(row).map(|number| Ok(write!(out, "{number}")?))
                    }
                    Values::Time(times) => times
                        .get(row)
                        .map(|time| Ok(out.write_all(rfc3339(time)?.as_bytes())?)),
                    Values::Literal(words) => words
                        .get(row)
                        .map(|word| Ok(out.write_all(word.as_bytes())?)),
                    Values::List(..) | Values::Struct(_) => {
                        return Err(usage(
                            format!("CSV cannot hold the nested column {name}"),
                            "use json or parquet",
                        ));
                    }
                }
                .transpose()?;
                out.write_all(separator(index))?;
            }
        }
        Ok(())
    }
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
