//! JSON: an array of objects, one to a line.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::is_active;
use polars::prelude::{DataFrame, PlSmallStr};

use super::values::{Values, rfc3339};

pub struct JsonWriter<'a> {
    out: &'a mut dyn Write,
    has_rows: bool,
}

impl<'a> JsonWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            has_rows: false,
        }
    }

    pub fn write(&mut self, table: &DataFrame) -> Result<()> {
        let columns = Values::of_table(table)?;
        let mut line = Vec::new();
        for row in 0..table.height() {
            line.clear();
            line.extend(if self.has_rows { b",\n" } else { b"[\n" });
            self.has_rows = true;
            push_object(&mut line, &columns, row)?;
            self.out.write_all(&line)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let end: &[u8] = if self.has_rows { b"\n]\n" } else { b"[]\n" };
        Ok(self.out.write_all(end)?)
    }
}

fn push_object(out: &mut Vec<u8>, fields: &[(PlSmallStr, Values)], row: usize) -> Result<()> {
    out.push(b'{');
    for (index, (name, values)) in fields.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        push_string(out, name)?;
        out.push(b':');
        push_value(out, values, row)?;
    }
    out.push(b'}');
    Ok(())
}

pub(super) fn push_value(out: &mut Vec<u8>, values: &Values, row: usize) -> Result<()> {
    let pushed = match values {
        Values::Text(texts) => texts.get(row).map(|text| push_string(out, text)),
        Values::Integer(numbers) => numbers.get(row).map(|number| Ok(write!(out, "{number}")?)),
        Values::Time(times) => times.get(row).map(|time| push_string(out, &rfc3339(time)?)),
        Values::Literal(words) => (words.get(row))
            .filter(|word| !matches!(*word, "NaN" | "inf" | "-inf"))
            .map(|word| Ok(out.write_all(word.as_bytes())?)),
        Values::Struct(fields) => Some(push_object(out, fields, row)),
        Values::List(lists, ranges, items) => (!lists.has_nulls() || lists.get(row).is_some())
            .then(|| {
                out.push(b'[');
                for item in ranges[row].clone() {
                    out.extend((item > ranges[row].start).then_some(b','));
                    push_value(out, items, item)?;
                }
                Ok(out.write_all(b"]")?)
            }),
    };
    pushed.unwrap_or_else(|| Ok(out.write_all(b"null")?))
}

/// Escapes more than JSON demands, so that the file is safe to print. A parser gets the exact text.
fn push_string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    out.push(b'"');
    let mut plain_from = 0;
    for (at, special) in text.match_indices(|c| c == '"' || c == '\\' || is_active(c)) {
        out.extend(&text.as_bytes()[plain_from..at]);
        match special {
            "\"" | "\\" => write!(out, "\\{special}")?,
            _ => special
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?,
        }
        plain_from = at + special.len();
    }
    out.extend(&text.as_bytes()[plain_from..]);
    out.push(b'"');
    Ok(())
}
