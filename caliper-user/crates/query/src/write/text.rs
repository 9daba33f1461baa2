//! A table in aligned columns, with every row and no text cut short.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use polars::prelude::{DataFrame, DataType, Float64Chunked, StringChunked};
use unicode_width::UnicodeWidthStr;

use super::json::push_value;
use super::values::{Values, rfc3339};

/// A longer value runs over, so that one long name does not push the other rows off the screen.
const MAX_WIDTH: usize = 100;
const MAX_DECIMALS: usize = 6;

pub fn write(out: &mut dyn Write, table: &DataFrame) -> Result<()> {
    let mut columns = Values::of_table(table)?;
    for ((_, values), column) in columns.iter_mut().zip(table.columns()) {
        if column.dtype().is_float() {
            *values = Values::Literal(rounded(column.cast(&DataType::Float64)?.f64()?));
        }
    }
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

/// A column's numbers get the same decimals, so that their points line up: as many as they need,
/// within the 15 digits that a float holds. One that those would not show gets an exponent.
fn rounded(numbers: &Float64Chunked) -> StringChunked {
    let is_plain = |number: &f64| *number == 0.0 || (1e-4..1e15).contains(&number.abs());
    let needed = |number: f64| {
        let room = 15usize.saturating_sub(format!("{:.0}", number.abs()).len());
        let text = format!("{number:.*}", room.clamp(1, MAX_DECIMALS));
        let decimals = text.split('.').nth(1).unwrap_or_default();
        decimals.trim_end_matches('0').len()
    };
    let plain = numbers.iter().flatten().filter(is_plain);
    let decimals = plain.map(needed).fold(1, usize::max);
    let spell = |number: f64| {
        if is_plain(&number) {
            // The decimals that it does not need are zeros, and not the noise of its last bits.
            let own = needed(number).max(1);
            format!("{number:.own$}{}", "0".repeat(decimals - own))
        } else {
            format!("{:e}", format!("{number:.5e}").parse().unwrap_or(number))
        }
    };
    numbers.iter().map(|number| number.map(spell)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_lose_their_noise_and_line_up() {
        let spelt = |numbers: &[f64]| {
            let texts = rounded(&numbers.iter().copied().map(Some).collect());
            Vec::from_iter(texts.iter().flatten()).join(" ")
        };
        assert_eq!(spelt(&[0.1 + 0.2, 7.0, -12.25]), "0.30 7.00 -12.25");
        assert_eq!(spelt(&[7.0, 0.0]), "7.0 0.0");
        assert_eq!(
            spelt(&[1.0 / 3.0, 123456789012.1]),
            "0.333333 123456789012.100000"
        );
        assert_eq!(
            spelt(&[1e-7 / 3.0, 1e21, f64::NAN, f64::INFINITY]),
            "3.33333e-8 1e21 NaN inf"
        );
    }
}
