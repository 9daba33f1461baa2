//! What the text and the JSON of a comparison share: its rows, their order, and the gate.

use std::path::Path;

use caliper_base::text::push_stack_name;
use caliper_profile::Profile;
use caliper_profile::diff::{CallChange, Change, Comparison, GateOutcome, Samples};

use super::figures::Figures;
use crate::shorten;
use crate::style::{Cutoff, SortBy};

pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    /// The base first.
    pub sides: [(&'a Path, &'a Profile); 2],
    pub sort_by: SortBy,
    pub cutoff: Cutoff,
    /// The limit in percent, and how the comparison stands to it.
    pub gate: Option<(f64, GateOutcome)>,
}

impl DiffReport<'_> {
    pub fn gate_sentence(&self, limit: f64, outcome: GateOutcome) -> String {
        let (metric, total) = (Figures::metric(self.comparison), &self.comparison.total);
        let growth = total.percent().map(|percent| format!("by {percent:.1}%"));
        let growth = growth.as_deref().unwrap_or("from nothing");
        let grew = format!("{metric} grew {growth}, which is past the limit of {limit}%");
        match (outcome, self.culprit()) {
            (GateOutcome::WithinLimit, _) => {
                format!("passed: {metric} is within the limit of +{limit}%")
            }
            (GateOutcome::WithinNoise, _) => {
                format!("passed: {grew} but within the noise; longer or more runs would tell")
            }
            (GateOutcome::Regression, None) => format!("failed: {grew}"),
            (GateOutcome::Regression, Some((name, change))) => {
                let amount = Figures::new(self.comparison).amount(change.amount());
                let name = shorten::function(name, 100);
                format!("failed: {grew}; most of all in {name} ({amount})")
            }
        }
    }

    /// The function that grew the most, or else the program. The total has grown, so this needs
    /// no test of its own.
    fn culprit(&self) -> Option<(&str, Change)> {
        let comparison = self.comparison;
        let rows: Vec<(&str, Change)> = match &comparison.samples {
            Some(samples) => {
                let names = samples.functions.iter().map(|function| &*function.name);
                names.zip(samples.own_changes()).collect()
            }
            None if !comparison.calls.is_empty() => Vec::from_iter(
                comparison
                    .calls
                    .iter()
                    .map(|row| (&*row.function.name, row.change)),
            ),
            None if comparison.has_several_programs() => {
                Vec::from_iter(comparison.programs.iter().map(|row| (&*row.0, row.1)))
            }
            None => Vec::new(),
        };
        let grown = rows.into_iter().filter(|row| row.1.amount() > 0.0);
        grown.max_by(|a, b| a.1.amount().total_cmp(&b.1.amount()))
    }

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

/// A call path as the `stack` column spells its steps.
pub fn steps(samples: &Samples, node: usize) -> Vec<String> {
    let path = samples.tree.path(node as u32).into_iter();
    Vec::from_iter(path.map(|step| {
        let (function, mut name) = (&samples.functions[step as usize], String::new());
        push_stack_name(&mut name, &function.name, function.language.is_kernel());
        name
    }))
}
