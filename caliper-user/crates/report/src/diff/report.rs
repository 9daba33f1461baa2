//! What the text and the JSON of a comparison share: its rows and their order.

use std::path::Path;

use caliper_base::text::push_stack_name;
use caliper_profile::Profile;
use caliper_profile::diff::{CallChange, Cause, Change, Comparison, Gate, Samples};
use itertools::Itertools;

use crate::style::{Cutoff, SortBy};

pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    /// The base first.
    pub sides: [(&'a Path, &'a Profile); 2],
    pub sort_by: SortBy,
    pub cutoff: Cutoff,
    pub gate: Option<Gate>,
}

impl DiffReport<'_> {
    /// The indices of the rows that pass the cutoff: real changes first, and the largest of each
    /// kind first. The cutoff's percentage is of the larger total, and its sum of all the changes.
    pub(super) fn chosen(&self, changes: &[Change]) -> Vec<usize> {
        const PARTS: u64 = 1 << 40;
        let size = |row: usize| changes[row].amount().abs();
        let mut rows = Vec::from_iter((0..changes.len()).filter(|&row| !changes[row].is_empty()));
        let weight = |row: usize| changes[row].base + changes[row].new;
        rows.sort_by(|&a, &b| (size(b).total_cmp(&size(a))).then(weight(b).total_cmp(&weight(a))));
        let total = &self.comparison.total;
        let moved: f64 = rows.iter().map(|&row| size(row)).sum();
        let parts = |row, whole: f64| (size(row) / whole * PARTS as f64) as u64;
        let shares =
            (rows.iter()).map(|&row| (parts(row, total.base.max(total.new)), parts(row, moved)));
        rows.truncate(self.cutoff.rows_adding(shares, PARTS));
        rows.sort_by_key(|&row| !changes[row].is_real());
        rows
    }

    /// Puts the functions that explain the change before these rows, unless another order was asked for.
    pub(super) fn led_by(
        &self,
        leaders: impl Iterator<Item = usize>,
        rows: Vec<usize>,
    ) -> Vec<usize> {
        if self.sort_by == SortBy::Total {
            return rows;
        }
        leaders.chain(rows).unique().collect()
    }

    /// The functions that were called: the largest change first.
    pub(super) fn called(&self) -> Vec<&CallChange> {
        let rows = self.comparison.calls.iter();
        let mut rows = Vec::from_iter(rows.filter(|row| !row.change.is_empty()));
        rows.sort_by_key(|row| &row.function.name);
        if self.sort_by != SortBy::Name {
            rows.sort_by(|a, b| b.change.amount().abs().total_cmp(&a.change.amount().abs()));
        }
        rows
    }

    pub(super) fn order<K: Ord>(&self, rows: &mut [usize], name: impl Fn(usize) -> K) {
        if self.sort_by == SortBy::Name {
            rows.sort_by_cached_key(|&row| name(row));
        }
    }
}

/// The function that a cause is known by. That is the callee with the change, unless the caller is new or gone.
pub fn subject(cause: &Cause) -> (usize, Change) {
    let callee = cause.callee.filter(|_| !cause.samples.contains(&0));
    callee.unwrap_or((cause.function, cause.change))
}

/// A call path as the `stack` column spells its steps.
pub fn steps(samples: &Samples, node: usize) -> Vec<String> {
    let path = samples.tree.path(node as u32).into_iter();
    Vec::from_iter(path.map(|step| {
        let (function, mut name) = (&samples.functions[step as usize], String::new());
        push_stack_name(&mut name, &function.name, function.language.is_kernel());
        name
    }))
}
