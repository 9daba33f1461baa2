//! A table's values row by row, for the text formats.

use std::ops::Range;

use anyhow::{Result, anyhow};
use caliper_database::columns::Fields;
use chrono::{DateTime, SecondsFormat};
use polars::prelude::*;

/// One column, in a form that is quick to index.
pub enum Values {
    Text(StringChunked),
    Integer(Int64Chunked),
    /// Microseconds, UTC.
    Time(Int64Chunked),
    /// Already spelt as JSON and CSV both spell them: booleans and other numbers.
    Literal(StringChunked),
    List(ListChunked, Vec<Range<usize>>, Box<Values>),
    Struct(Vec<(PlSmallStr, Values)>),
}

impl Values {
    pub fn of_table(table: &DataFrame) -> Result<Vec<(PlSmallStr, Self)>> {
        let named = |column: &Column| Ok((column.name().clone(), Self::of(column)?));
        table.columns().iter().map(named).collect()
    }

    fn of(column: &Column) -> Result<Self> {
        let column = column.rechunk();
        let text = |column: &Column| anyhow::Ok(column.cast(&DataType::String)?.str()?.clone());
        Ok(match column.dtype() {
            DataType::Int64 => Self::Integer(column.i64()?.clone()),
            DataType::Datetime(_, zone) => {
                let micros =
                    column.cast(&DataType::Datetime(TimeUnit::Microseconds, zone.clone()))?;
                Self::Time(micros.datetime()?.physical().clone())
            }
            DataType::List(_) => {
                let lists = column.list()?.clone();
                let items = Self::of(&lists.get_inner().into_column())?;
                let (ranges, _) = Fields(column.clone().into_frame()).lists(column.name())?;
                Self::List(lists, ranges, Box::new(items))
            }
            DataType::Struct(_) => {
                Self::Struct(Self::of_table(&column.struct_()?.clone().unnest())?)
            }
            // Polars has no text for a duration, such as `"end" - start`.
            DataType::Duration(_) => {
                let nanos = column.cast(&DataType::Duration(TimeUnit::Nanoseconds))?;
                Self::Integer(nanos.cast(&DataType::Int64)?.i64()?.clone())
            }
            kind if kind.is_bool() || kind.is_primitive_numeric() || kind.is_decimal() => {
                Self::Literal(text(&column)?)
            }
            _ => Self::Text(text(&column)?),
        })
    }
}

pub fn rfc3339(micros: i64) -> Result<String> {
    let time =
        DateTime::from_timestamp_micros(micros).ok_or_else(|| anyhow!("a time is out of range"))?;
    Ok(time.to_rfc3339_opts(SecondsFormat::Micros, true))
}
