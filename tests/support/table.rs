//! An exported table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use serde_json::Value;

use super::{assert_accurate, assert_within};

/// The sampling spec of a test that is about who is sampled, or under which name. `BURN_MS` takes one
/// page fault for each millisecond, and no load on the machine changes that count.
///
/// A Caliper that samples itself so must not copy stacks while the test burns: each copy of its own
/// stack causes several more faults, until samples are lost.
pub const FAULTS: &str = "1,0,page-faults:u";

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub Value);

impl Row {
    #[track_caller]
    pub fn get(&self, column: &str) -> &Value {
        self.0
            .get(column)
            .unwrap_or_else(|| panic!("no column {column} in {}", self.0))
    }

    /// Empty for a null.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        match self.get(column) {
            Value::Null => "",
            value => value
                .as_str()
                .unwrap_or_else(|| panic!("{column} is not text in {}", self.0)),
        }
    }

    #[track_caller]
    pub fn int(&self, column: &str) -> i64 {
        self.get(column)
            .as_i64()
            .unwrap_or_else(|| panic!("{column} is not an integer in {}", self.0))
    }

    pub fn is_null(&self, column: &str) -> bool {
        self.get(column).is_null()
    }

    /// The functions of a sample's stack, root first.
    pub fn stack(&self) -> Vec<&str> {
        self.text("stack").split(';').collect()
    }

    /// The same without the kernel's.
    pub fn user_stack(&self) -> Vec<&str> {
        self.stack()
            .into_iter()
            .filter(|function| !function.ends_with("_[k]"))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table(pub Vec<Row>);

impl Deref for Table {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.0
    }
}

impl Table {
    pub fn from_json(json: &str) -> Self {
        let rows: Vec<Value> = serde_json::from_str(json).unwrap();
        Self(rows.into_iter().map(Row).collect())
    }

    pub fn filter(&self, keep: impl Fn(&Row) -> bool) -> Self {
        Self(self.iter().filter(|row| keep(row)).cloned().collect())
    }

    /// The rows whose `column` is `text`.
    pub fn having(&self, column: &str, text: &str) -> Self {
        self.filter(|row| row.text(column) == text)
    }

    /// The one row that there must be.
    #[track_caller]
    pub fn only(&self) -> &Row {
        assert_eq!(self.len(), 1, "expected one row: {self:#?}");
        &self[0]
    }

    pub fn sum(&self, column: &str) -> i64 {
        self.iter().map(|row| row.int(column)).sum()
    }

    /// The CPU time that samples stand for.
    pub fn cpu_ms(&self) -> f64 {
        self.sum("cpu_ns") as f64 / 1e6
    }

    /// Asserts that a run with [`FAULTS`] has one sample of `function` for each millisecond that it
    /// burned. Two more are allowed, for the pages of its own code and stack.
    #[track_caller]
    pub fn assert_faults(&self, function: &str, ms: u32) {
        let own = self.having("function", function);
        let counts = self.counts("function");
        let what = format!("among {counts:?}, the faults of {function}");
        assert_within(&what, own.len() as f64, ms.into()..=(ms + 2).into());
        assert_eq!(own.sum("weight"), own.len() as i64);
    }

    /// Asserts that the samples in and below `function` stand for `ms` of CPU time, within 5%.
    #[track_caller]
    pub fn assert_time(&self, function: &str, ms: f64) {
        let own = self.filter(|row| row.stack().contains(&function));
        assert_accurate(&format!("the time of {function}"), own.cpu_ms(), ms);
    }

    #[track_caller]
    pub fn assert_lacks(&self, column: &str, text: &str) {
        assert!(
            self.having(column, text).is_empty(),
            "{text} is there: {:?}",
            self.counts(column)
        );
    }

    /// The share of the samples' weight, from 0 to 1, in the rows that pass.
    #[track_caller]
    pub fn share(&self, keep: impl Fn(&Row) -> bool) -> f64 {
        assert!(!self.is_empty(), "there are no samples");
        self.filter(keep).sum("weight") as f64 / self.sum("weight") as f64
    }

    /// The distinct values of a text column, sorted.
    pub fn distinct(&self, column: &str) -> Vec<&str> {
        Vec::from_iter(
            self.iter()
                .map(|row| row.text(column))
                .collect::<BTreeSet<_>>(),
        )
    }

    /// How many rows have each value of a text column, which makes a good failure message.
    pub fn counts(&self, column: &str) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for row in self.iter() {
            *counts.entry(row.text(column)).or_default() += 1;
        }
        counts
    }
}
