//! Comparing exact counts.

use std::collections::BTreeMap;

use caliper_model::Note;

use super::noise::Change;
use super::terms::{Per, Remarks, SIDES};
use crate::Profile;
use crate::catalog::Event;
use crate::counters::{self, Series};

pub struct Counts<'a> {
    profiles: [&'a Profile; 2],
    per: Per,
    totals: [Vec<Series>; 2],
}

/// An event that both sides counted.
pub struct CounterChange {
    pub event: Event,
    pub change: Change,
    pub exact: bool,
}

/// The IDs on each side of the events that both counted in the selected time.
pub fn in_common(profiles: [&Profile; 2]) -> Vec<[u32; 2]> {
    let counted = |side: usize, id: u32| {
        profiles[side]
            .runs()
            .any(|entry| entry.counters.contains(&id))
    };
    let pairs = profiles[0]
        .catalog
        .counters
        .iter()
        .filter_map(|(base, event)| {
            let (new, _) = profiles[1]
                .catalog
                .counters
                .iter()
                .find(|it| it.1 == event)?;
            (counted(0, base) && counted(1, new)).then_some([base, new])
        });
    let whole = profiles
        .iter()
        .all(|it| it.selection.keeps_whole_processes());
    pairs.filter(|_| whole).collect()
}

impl<'a> Counts<'a> {
    pub fn new(profiles: [&'a Profile; 2], per: Per) -> Self {
        let totals = profiles.map(|profile| counters::sum(profile, profile.counts()));
        Self {
            profiles,
            per,
            totals,
        }
    }

    pub fn runs(&self, ids: [u32; 2]) -> [usize; 2] {
        self.series(ids).map(|series| series.by_run.len())
    }

    pub fn total(&self, ids: [u32; 2]) -> Change {
        self.change(self.series(ids), 1)
    }

    pub fn all(&self) -> Vec<CounterChange> {
        let mut pairs = in_common(self.profiles);
        pairs.retain(|&ids| self.series(ids).iter().all(|it| !it.all.is_unknown()));
        let row = |&ids: &[u32; 2]| CounterChange {
            event: self.profiles[0].catalog.counters[ids[0]].clone(),
            change: self.change(self.series(ids), pairs.len()),
            exact: self.series(ids).iter().all(|it| it.all.is_exact()),
        };
        pairs.iter().map(row).collect()
    }

    pub fn by_program(&self, ids: [u32; 2]) -> Vec<(String, Change)> {
        let mut programs: BTreeMap<&str, [Vec<_>; 2]> = BTreeMap::new();
        for (side, profile) in self.profiles.iter().enumerate() {
            for row in profile.counts().filter(|row| row.counter == ids[side]) {
                let name = &profile.catalog.processes[row.process].image.name;
                programs.entry(name).or_default()[side].push(row);
            }
        }
        let row = |(name, rows): (&&str, &[Vec<_>; 2])| {
            let series = [0, 1].map(|side| {
                counters::sum(self.profiles[side], rows[side].iter().copied())
                    .swap_remove(ids[side] as usize)
            });
            (
                (*name).to_owned(),
                self.change(series.each_ref(), programs.len()),
            )
        };
        programs.iter().map(row).collect()
    }

    /// Says how far a gate can rest on a counter.
    pub fn remark_on(&self, ids: [u32; 2], remarks: &mut Remarks) {
        let name = &self.profiles[0].catalog.counters[ids[0]].name;
        for (side, series) in SIDES.iter().zip(self.series(ids)) {
            if series.all.images == 0 {
                remarks.object(
                    "no_counts",
                    format!("{side} has no count of {name}"),
                    "check the filters",
                );
            } else if series.all.uncounted > 0 {
                let message =
                    format!("in some processes of {side}, {name} never had a hardware counter");
                remarks.object("not_counted", message, "count fewer events at once");
            } else if series.all.scaled > 0 {
                let message = format!(
                    "in {side}, {name} shared a hardware counter, so its count is an estimate"
                );
                remarks.notes.push(Note::warning("count_scaled", message));
            }
        }
        if self.total(ids).noise.is_none() {
            let message = "one run on each side cannot show how much counts vary by chance; measure with --repeat 5";
            remarks.notes.push(Note::info("noise_unknown", message));
        }
    }

    fn series(&self, ids: [u32; 2]) -> [&Series; 2] {
        [0, 1].map(|side| &self.totals[side][ids[side] as usize])
    }

    fn change(&self, series: [&Series; 2], rows: usize) -> Change {
        let [base, new] = [0, 1].map(|side| {
            let runs = series[side].by_run.iter();
            let exposure = |run| self.per.exposure(self.profiles[side], run);
            runs.map(|(&run, &count)| (count as f64, exposure(run)))
                .collect::<Vec<_>>()
        });
        Change::of_counts([&base, &new], rows)
    }
}
