//! A table in aligned columns, with every row and nothing cut short.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use polars::prelude::DataFrame;
use unicode_width::UnicodeWidthStr;

use super::json::push_value;
use super::values::{Values, rfc3339};

/// A longer value runs over, so that one long name does not push the other rows off the screen.
const MAX_WIDTH: usize = 100;

pub fn write(out: &mut dyn Write, table: &DataFrame) -> Result<()> {
    let columns = Values::of_table(table)?;
    let mut widths = Vec::new();
    for (name, values) in &columns {
        let widest = (0..table.height()).try_fold(sanitize(name).width(), |widest, row| {
            anyhow::Ok(widest.max(spell(values, row)?.width()))
        });
        widths.push(widest?.min(MAX_WIDTH));
    }
    let mut write_line = |cells: Vec<String>| {
        let mut line = String::new();
        for ((cell, width), (_, values)) in cells.iter().zip(&widths).zip(&columns) {
            let spare = " ".repeat(width.saturating_sub(cell.width()));
            match values {
                Values::Integer(_) | Values::Literal(_) => {
                    line.extend([spare.as_str(), cell, "  "])
                }
                _ => line.extend([cell.as_str(), &spare, "  "]),
            }
        }
        writeln!(out, "{}", line.trim_end())
    };
    let titles = columns.iter().map(|(name, _)| sanitize(name).into_owned());
    write_line(titles.collect())?;
    write_line(widths.iter().map(|&width| "-".repeat(width)).collect())?;
    for row in 0..table.height() {
        let cells = columns.iter().map(|(_, values)| spell(values, row));
        write_line(cells.collect::<Result<_>>()?)?;
    }
    Ok(())
}

fn spell(values: &Values, row: usize) -> Result<String> {
    let text = match values {
        Values::Text(texts) | Values::Literal(texts) => {
            texts.get(row).map(|text| sanitize(text).into_owned())
        }
        Values::Time(times) => times.get(row).map(rfc3339).transpose()?,
        Values::Integer(_) | Values::List(..) | Values::Struct(_) => {
            let mut json = Vec::new();
            push_value(&mut json, values, row)?;
            Some(String::from_utf8(json)?)
        }
    };
    Ok(text.unwrap_or_else(|| "null".to_owned()))
}
