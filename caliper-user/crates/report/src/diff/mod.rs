//! A comparison, as text and as JSON.

mod figures;
mod json;
mod text;

use std::path::Path;

use caliper_analysis::Profile;
use caliper_analysis::diff::{Change, Comparison, Samples, Verdict};
use caliper_base::text::push_stack_name;
pub use figures::Figures;

use super::shorten;
use super::style::{Cutoff, SortBy};

pub struct DiffReport<'a> {
    pub comparison: &'a Comparison,
    /// The base first.
    pub sides: [(&'a Path, &'a Profile); 2],
    pub sort_by: SortBy,
    pub cutoff: Cutoff,
    /// The limit in percent, and how the comparison stands to it.
    pub gate: Option<(f64, Verdict)>,
}

impl DiffReport<'_> {
    pub fn gate_sentence(&self, limit: f64, verdict: Verdict) -> String {
        let (metric, total) = (Figures::metric(self.comparison), &self.comparison.total);
        let growth = total
            .percent()
            .map_or("from nothing".to_owned(), |it| format!("by {it:.1}%"));
        let grew = format!("{metric} grew {growth}, which is past the limit of {limit}%");
        match (verdict, self.culprit()) {
            (Verdict::WithinLimit, _) => {
                format!("passed: {metric} is within the limit of +{limit}%")
            }
            (Verdict::WithinNoise, _) => {
                format!("passed: {grew} but within the noise; longer or more runs would tell")
            }
            (Verdict::Regression, None) => format!("failed: {grew}"),
            (Verdict::Regression, Some((name, change))) => {
                let amount = Figures::new(self.comparison).amount(change.amount());
                format!(
                    "failed: {grew}; most of all in {} ({amount})",
                    shorten::function(name, 100)
                )
            }
        }
    }

    /// The function that grew the most, or else the program. The total has grown, so this needs
    /// no test of its own.
    fn culprit(&self) -> Option<(&str, Change)> {
        let comparison = self.comparison;
        let rows: Vec<(&str, Change)> = match &comparison.samples {
            Some(samples) => samples
                .functions
                .iter()
                .map(|it| it.name.as_str())
                .zip(samples.own_changes())
                .collect(),
            None if comparison.has_several_programs() => comparison
                .programs
                .iter()
                .map(|it| (it.0.as_str(), it.1))
                .collect(),
            None => Vec::new(),
        };
        let grown = rows.into_iter().filter(|row| row.1.amount() > 0.0);
        grown.max_by(|a, b| a.1.amount().total_cmp(&b.1.amount()))
    }

    /// The indices of the rows that pass the cutoff: real changes first, and the largest of each
    /// kind first. The cutoff's percentage is of the larger total, and its sum of all the changes.
    fn chosen(&self, changes: &[Change]) -> Vec<usize> {
        const PARTS: u64 = 1 << 40;
        let size = |row: usize| changes[row].amount().abs();
        let mut rows: Vec<_> = (0..changes.len())
            .filter(|&row| !changes[row].is_empty())
            .collect();
        let weight = |row: usize| changes[row].base + changes[row].new;
        rows.sort_by(|&a, &b| {
            size(b)
                .total_cmp(&size(a))
                .then(weight(b).total_cmp(&weight(a)))
        });
        let total = &self.comparison.total;
        let moved: f64 = rows.iter().map(|&row| size(row)).sum();
        let parts = |row, whole: f64| (size(row) / whole * PARTS as f64) as u64;
        let shares =
            (rows.iter()).map(|&row| (parts(row, total.base.max(total.new)), parts(row, moved)));
        rows.truncate(self.cutoff.rows_adding(shares, PARTS));
        rows.sort_by_key(|&row| !changes[row].is_real());
        rows
    }

    fn order<K: Ord>(&self, rows: &mut [usize], name: impl Fn(usize) -> K) {
        if self.sort_by == SortBy::Name {
            rows.sort_by_cached_key(|&row| name(row));
        }
    }
}

/// A call path as the `stack` column spells its steps.
fn steps(samples: &Samples, node: usize) -> Vec<String> {
    let path = samples.tree.path(node as u32).into_iter();
    let functions = path.map(|step| &samples.functions[step as usize]);
    functions
        .map(|function| {
            let mut name = String::new();
            push_stack_name(&mut name, &function.name, function.kernel);
            name
        })
        .collect()
}
