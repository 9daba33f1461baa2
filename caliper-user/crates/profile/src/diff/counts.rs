//! Comparing exact counts.

use std::collections::BTreeMap;

use anyhow::Result;

use super::change::Change;
use super::runs::{RunTotal, RunTotals};
use super::terms::{Per, Remarks, SIDES, common_counters};
use crate::catalog::MeasuredEvent;
use crate::counters::{CounterTotals, Series};
use crate::ids::CounterId;
use crate::queries::Queries;

pub struct CounterDiff<'a> {
    profiles: [&'a dyn Queries; 2],
    per: Per,
    totals: [CounterTotals; 2],
}

/// An event that both sides counted.
pub struct CounterChange {
    pub event: MeasuredEvent,
    pub change: Change,
    pub exact: bool,
}

impl<'a> CounterDiff<'a> {
    pub fn new(profiles: [&'a dyn Queries; 2], per: Per) -> Result<Self> {
        let [base, new] = profiles.map(|side| side.sum_all_counts());
        Ok(Self {
            profiles,
            per,
            totals: [base?, new?],
        })
    }

    pub fn runs(&self, ids: [CounterId; 2]) -> RunTotals {
        let counts = self.counts(self.series(ids));
        counts.map(|runs| runs.into_iter().map(RunTotal::of_count).collect())
    }

    pub fn total(&self, ids: [CounterId; 2]) -> Change {
        self.change(self.series(ids), 1)
    }

    pub fn all(&self) -> Vec<CounterChange> {
        let mut pairs = common_counters(self.profiles.map(|side| &**side));
        pairs.retain(|&ids| self.series(ids).iter().all(|side| !side.all.is_unknown()));
        let row = |&ids: &[CounterId; 2]| CounterChange {
            event: self.profiles[0].catalog.counters[ids[0]].clone(),
            change: self.change(self.series(ids), pairs.len()),
            exact: self.series(ids).iter().all(|side| side.all.is_exact()),
        };
        pairs.iter().map(row).collect()
    }

    pub fn by_program(&self, ids: [CounterId; 2]) -> Result<Vec<(String, Change)>> {
        let mut programs: BTreeMap<&str, [Vec<_>; 2]> = BTreeMap::new();
        for (side, profile) in self.profiles.iter().enumerate() {
            for row in profile.counts().filter(|row| row.counter == ids[side]) {
                let name = &profile.catalog.processes[row.process].image.name;
                programs.entry(name).or_default()[side].push(row);
            }
        }
        let [base, new] = [0, 1].map(|side| {
            let groups = Vec::from_iter(programs.values().map(|rows| rows[side].clone()));
            self.profiles[side].sum_counts(&groups)
        });
        let rows = programs
            .keys()
            .zip(base?)
            .zip(new?)
            .map(|((name, base), new)| {
                let change = self.change([&base[ids[0]], &new[ids[1]]], programs.len());
                (name.to_string(), change)
            });
        Ok(rows.collect())
    }

    /// Says how far a gate can rest on a counter.
    pub fn remark_on(&self, ids: [CounterId; 2], remarks: &mut Remarks) {
        let name = &self.profiles[0].catalog.counters[ids[0]].name;
        for (side, series) in SIDES.iter().zip(self.series(ids)) {
            if series.all.images == 0 {
                let message = format!("{side} has no count of {name}");
                remarks.object("no_counts", message, "check the filters");
            } else if series.all.uncounted > 0 {
                let message =
                    format!("in some processes of {side}, {name} never had a hardware counter");
                remarks.object("not_counted", message, "count fewer events at once");
            } else if series.all.scaled > 0 {
                let message = format!(
                    "in {side}, {name} shared a hardware counter, so its count is an estimate"
                );
                remarks.warning("count_scaled", message);
            }
        }
        if self.total(ids).noise.is_none() {
            let message = "one run on each side cannot show how much counts vary by chance; measure with --repeat 5";
            remarks.info("noise_unknown", message);
        }
    }

    fn series(&self, ids: [CounterId; 2]) -> [&Series; 2] {
        [0, 1].map(|side| &self.totals[side][ids[side]])
    }

    fn change(&self, series: [&Series; 2], rows: usize) -> Change {
        let [base, new] = self.counts(series);
        Change::of_counts([&base, &new], rows)
    }

    /// For each side and run, the count and the run's exposure.
    fn counts(&self, series: [&Series; 2]) -> [Vec<(f64, f64)>; 2] {
        [0, 1].map(|side| {
            let runs = series[side].by_run.iter();
            let exposure = |run| self.per.exposure(self.profiles[side], run);
            Vec::from_iter(runs.map(|(&run, &count)| (count as f64, exposure(run))))
        })
    }
}
