//! Between plain values and Polars columns. Integers are always signed and 64 bits wide, which
//! every Parquet reader takes.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use caliper_model::{Micros, Named};
use polars::prelude::*;
use polars_arrow::array::ListArray;
use polars_arrow::offset::Offsets;

use super::manifest::MAX_TIME;

/// A value that fits an integer column.
pub trait Integer {
    fn widen(self) -> Option<i64>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            fn widen(self) -> Option<i64> {
                Some(self as i64)
            }
        }
    )*};
}
// A u64 keeps its bits, so a kernel address is stored as a negative number.
integers!(u8, i32, u32, i64, u64, usize);

impl<T: Integer> Integer for Option<T> {
    fn widen(self) -> Option<i64> {
        self?.widen()
    }
}

fn chunked<T: Integer>(name: &str, values: impl IntoIterator<Item = T>) -> Int64Chunked {
    Int64Chunked::from_iter_options(name.into(), values.into_iter().map(T::widen))
}

pub fn integers<T: Integer>(name: &str, values: impl IntoIterator<Item = T>) -> Column {
    chunked(name, values).into_column()
}

pub fn times<T: Integer>(name: &str, values: impl IntoIterator<Item = T>) -> Column {
    chunked(name, values)
        .into_datetime(TimeUnit::Microseconds, Some(TimeZone::UTC))
        .into_column()
}

pub fn texts<S: AsRef<str>>(name: &str, values: impl IntoIterator<Item = S>) -> Column {
    StringChunked::from_iter_values(name.into(), values.into_iter()).into_column()
}

pub fn maybe_texts<S: AsRef<str>>(
    name: &str,
    values: impl IntoIterator<Item = Option<S>>,
) -> Column {
    StringChunked::from_iter_options(name.into(), values.into_iter()).into_column()
}

pub fn booleans(name: &str, values: impl IntoIterator<Item = bool>) -> Column {
    BooleanChunked::from_iter_values(name.into(), values.into_iter()).into_column()
}

pub fn fractions(name: &str, values: impl IntoIterator<Item = f64>) -> Column {
    Float64Chunked::from_iter_values(name.into(), values.into_iter()).into_column()
}

pub fn structs(fields: Vec<Column>) -> Result<Column> {
    Ok(DataFrame::new_infer_height(fields)?
        .into_struct("item".into())
        .into_column())
}

/// Cuts `items` into lists of the given lengths.
pub fn lists(
    name: &str,
    lengths: impl IntoIterator<Item = usize>,
    items: &Column,
) -> Result<Column> {
    let items = items
        .as_materialized_series()
        .rechunk()
        .to_arrow(0, CompatLevel::newest());
    let offsets = Offsets::<i64>::try_from_lengths(lengths.into_iter())?;
    let dtype = ListArray::<i64>::default_datatype(items.dtype().clone());
    let array = ListArray::<i64>::try_new(dtype, offsets.into(), items, None)?;
    Ok(Series::from_arrow(name.into(), Box::new(array))?.into_column())
}

/// Typed, checked access to a table that may come from anywhere.
pub struct Fields(pub DataFrame);

impl Fields {
    pub fn has(&self, name: &str) -> bool {
        self.0.schema().contains(name)
    }

    pub fn maybe_integers<T: TryFrom<i64>>(&self, name: &str) -> Result<Vec<Option<T>>> {
        let narrow = |value| T::try_from(value).map_err(|_| out_of_range(name));
        let values = self.wide(name)?;
        values
            .iter()
            .map(|value| value.map(narrow).transpose())
            .collect()
    }

    pub fn integers<T: TryFrom<i64>>(&self, name: &str) -> Result<Vec<T>> {
        let values = self.wide(name)?;
        ensure!(!values.has_nulls(), "column {name} has a gap");
        let mut narrow = Vec::with_capacity(values.len());
        for value in values.data_views().flatten() {
            narrow.push(T::try_from(*value).map_err(|_| out_of_range(name))?);
        }
        Ok(narrow)
    }

    pub fn maybe_addresses(&self, name: &str) -> Result<Vec<Option<u64>>> {
        Ok(self
            .wide(name)?
            .iter()
            .map(|bits| bits.map(i64::cast_unsigned))
            .collect())
    }

    pub fn addresses(&self, name: &str) -> Result<Vec<u64>> {
        whole(name, self.maybe_addresses(name)?)
    }

    pub fn maybe_times(&self, name: &str) -> Result<Vec<Option<Micros>>> {
        self.check_times(name)?;
        self.maybe_integers(name)
    }

    pub fn times(&self, name: &str) -> Result<Vec<Micros>> {
        self.check_times(name)?;
        self.integers(name)
    }

    pub fn maybe_texts(&self, name: &str) -> Result<Vec<Option<&str>>> {
        Ok(self.0.column(name)?.str()?.iter().collect())
    }

    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        whole(name, self.maybe_texts(name)?)
    }

    pub fn named<T: Named>(&self, name: &str) -> Result<Vec<T>> {
        self.texts(name)?.into_iter().map(by_name).collect()
    }

    pub fn maybe_named<T: Named>(&self, name: &str) -> Result<Vec<Option<T>>> {
        let texts = self.maybe_texts(name)?.into_iter();
        texts.map(|text| text.map(by_name).transpose()).collect()
    }

    /// A column that format 1 lacks, where it has the default value.
    pub fn or_default<T: Clone + Default>(
        &self,
        name: &str,
        read: impl FnOnce(&Self, &str) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        if self.has(name) {
            read(self, name)
        } else {
            Ok(vec![T::default(); self.0.height()])
        }
    }

    pub fn booleans(&self, name: &str) -> Result<Vec<bool>> {
        whole(name, self.0.column(name)?.bool()?.iter().collect())
    }

    pub fn fractions(&self, name: &str) -> Result<Vec<f64>> {
        whole(name, self.0.column(name)?.f64()?.iter().collect())
    }

    pub fn bytes(&self, name: &str) -> Result<Vec<&[u8]>> {
        whole(name, self.0.column(name)?.binary()?.iter().collect())
    }

    /// A list column: each row's range of items, and the items. Those are a struct's fields, or
    /// else one column with the list's name.
    pub fn lists(&self, name: &str) -> Result<(Vec<Range<usize>>, Self)> {
        let lists = self.0.column(name)?.list()?.rechunk();
        let offsets = lists.downcast_as_array().offsets();
        let ranges = offsets
            .windows(2)
            .map(|pair| pair[0] as usize..pair[1] as usize);
        let items = lists.get_inner();
        let items = match items.try_struct() {
            Some(structs) => structs.clone().unnest(),
            None => items.into_frame(),
        };
        Ok((ranges.collect(), Self(items)))
    }

    fn wide(&self, name: &str) -> Result<&Int64Chunked> {
        let column = self.0.column(name)?;
        Ok(match column.dtype() {
            DataType::Datetime(TimeUnit::Microseconds, _) => column.datetime()?.physical(),
            _ => column.i64()?,
        })
    }

    fn check_times(&self, name: &str) -> Result<()> {
        match self.wide(name)?.min_max() {
            Some((min, max)) if min < 0 || max >= MAX_TIME => Err(out_of_range(name)),
            _ => Ok(()),
        }
    }
}

pub(crate) fn by_name<T: Named>(name: &str) -> Result<T> {
    T::from_name(name).with_context(|| format!("`{name:.40}` is not a value of its column"))
}

fn whole<T>(name: &str, values: Vec<Option<T>>) -> Result<Vec<T>> {
    let values: Option<Vec<T>> = values.into_iter().collect();
    values.with_context(|| format!("column {name} has a gap"))
}

fn out_of_range(name: &str) -> anyhow::Error {
    anyhow!("column {name} has a value out of range")
}
