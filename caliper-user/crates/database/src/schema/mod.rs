//! The columns of each stored table. They are part of the format: add, but never change.

mod code;
mod measures;
mod probes;
mod tasks;

use anyhow::{Context, Result};
use caliper_model::Sample;
use polars::prelude::*;

use super::columns::{Fields, integers, times};
use super::manifest::Table;

pub trait Stored: Sized {
    const TABLE: Table;
    fn encode(rows: &[Self]) -> Result<Vec<Column>>;
}

/// A table that is read whole. Samples are streamed instead.
pub trait Loaded: Stored {
    fn decode(fields: &Fields) -> Result<Vec<Self>>;
}

impl Stored for Sample {
    const TABLE: Table = Table::Samples;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let waits = || rows.iter().map(|r| r.wait);
        Ok(vec![
            times("time", rows.iter().map(|r| r.time)),
            integers("event", rows.iter().map(|r| r.event)),
            integers("count", rows.iter().map(|_| 1)),
            integers("weight", rows.iter().map(|r| r.weight)),
            integers("cpu_ns", rows.iter().map(|r| r.cpu_ns)),
            integers("state", rows.iter().map(|r| r.state as u8)),
            integers("cpu", rows.iter().map(|r| r.cpu)),
            integers("thread_id", rows.iter().map(|r| r.thread)),
            integers("cgroup_id", rows.iter().map(|r| r.cgroup)),
            integers("stack_id", rows.iter().map(|r| r.stack)),
            integers("reason", waits().map(|w| Some(w?.reason as u8))),
            integers("waker_pid", waits().map(|w| Some(w?.waker?.0))),
            integers("waker_tid", waits().map(|w| Some(w?.waker?.1))),
            integers("clipped", waits().map(|w| Some(u8::from(w?.clipped)))),
            integers("data_id", rows.iter().map(|r| r.data)),
        ])
    }
}

fn each<T>(fields: &Fields, row: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    (0..fields.0.height()).map(row).collect()
}

pub fn by_name<T: Copy>(all: &[T], name: fn(T) -> &'static str, wanted: &str) -> Result<T> {
    let found = all.iter().copied().find(|&value| name(value) == wanted);
    found.with_context(|| format!("`{wanted:.40}` is not a value of its column"))
}
