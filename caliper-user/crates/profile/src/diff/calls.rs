//! Comparing the calls that probes counted.

use std::collections::BTreeMap;

use super::change::Change;
use super::matching::{MatchedFunction, Matching};
use super::runs::{RunTotal, RunTotals};
use super::terms::{Per, counting_runs};
use crate::profile::Profile;

#[derive(Default)]
pub struct Calls {
    pub runs: RunTotals,
    pub total: Change,
    pub functions: Vec<CallChange>,
}

pub struct CallChange {
    pub function: MatchedFunction,
    pub change: Change,
    /// Both sides probed it, and neither count has a caveat.
    pub exact: bool,
}

impl Calls {
    /// `None` unless both sides counted calls.
    pub(super) fn new(profiles: [&Profile; 2], per: Per) -> Option<Self> {
        let runs = profiles.map(counting_runs);
        if runs.iter().any(Vec::is_empty) {
            return None;
        }
        let matching = Matching::new(profiles.map(|profile| &profile.catalog));
        // For each side and run, a count and the run's exposure.
        let none = [0, 1].map(|side| {
            Vec::from_iter(
                runs[side]
                    .iter()
                    .map(|&run| (0.0, per.exposure(profiles[side], run))),
            )
        });
        let (mut rows, mut total) = (BTreeMap::new(), none.clone());
        for (side, profile) in profiles.iter().enumerate() {
            for (function, _, caveat) in profile.hit_counts().calls_by_name() {
                let row = rows.entry(matching.indices[side][function]);
                row.or_insert_with(|| (none.clone(), [false; 2])).1[side] = caveat.is_none();
            }
            for (run, counts) in profile.split_hits(|thread| profile.catalog.process_of(thread).run)
            {
                let Ok(at) = runs[side].binary_search(&run) else {
                    continue;
                };
                for (function, calls, _) in counts.calls_by_name() {
                    if let Some(row) = rows.get_mut(&matching.indices[side][function]) {
                        row.0[side][at].0 += calls as f64;
                        total[side][at].0 += calls as f64;
                    }
                }
            }
        }
        let functions = rows
            .iter()
            .map(|(&function, ([base, new], exact))| CallChange {
                function: matching.functions[function as usize].clone(),
                change: Change::of_counts([base, new], rows.len()),
                exact: *exact == [true; 2],
            });
        Some(Self {
            total: Change::of_counts([&total[0], &total[1]], 1),
            runs: total.map(|runs| runs.into_iter().map(RunTotal::of_count).collect()),
            functions: functions.collect(),
        })
    }
}
