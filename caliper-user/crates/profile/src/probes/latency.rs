//! How long the calls of each function took.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_common::latency::SLOWEST_CALLS;
use caliper_model::ProbeMode;

use crate::catalog::{Bar, Catalog, Position, SlowCall};
use crate::profile::Profile;

#[derive(Debug)]
pub struct Latency {
    pub position: Position,
    /// Of the calls that returned.
    pub all: Bar,
    pub unfinished: u64,
    /// By their start.
    pub bars: BTreeMap<u64, Bar>,
    /// The slowest first.
    pub slowest: Vec<SlowCall>,
}

impl Latency {
    pub fn is_system_call(&self, catalog: &Catalog) -> bool {
        let module = catalog.module_of(self.position.function);
        module.language.is_kernel()
    }

    pub fn was_called(&self) -> bool {
        self.all.calls > 0 || self.unfinished > 0
    }

    /// `None` if no call returned.
    pub fn max_ns(&self) -> Option<u64> {
        (self.all.calls > 0).then_some(self.all.max_ns)
    }

    /// The mean of the bar that has the call of that rank. `None` if no call returned.
    pub fn percentile_ns(&self, percent: u64) -> Option<u64> {
        let mut rank = (u128::from(self.all.calls) * u128::from(percent)).div_ceil(100) as u64;
        let mut bars = self.bars.values().filter(|bar| bar.calls > 0);
        let bar = bars.find(|bar| {
            rank = rank.saturating_sub(bar.calls);
            rank == 0
        })?;
        Some((bar.total_ns / bar.calls).min(bar.max_ns))
    }
}

impl Profile {
    pub fn times_calls(&self) -> bool {
        (self.runs().flat_map(|run| &run.probes)).any(|probes| probes.mode == ProbeMode::Latency)
    }

    /// Each function that was timed, and each system call that was made. The most time comes first.
    pub fn latencies(&self) -> Vec<Latency> {
        let catalog = &self.catalog;
        if !self.times_calls() {
            return Vec::new();
        }
        let counts = self.hit_counts();
        let mut owners = counts.owners();
        owners.retain(|&id, (_, are_calls)| {
            let site = &catalog.sites[id];
            *are_calls
                && site.mode == ProbeMode::Latency
                && site.caveat.is_none_or(|caveat| caveat.leaves_a_count())
        });
        let mut rows = BTreeMap::new();
        for (&id, &(position, _)) in &owners {
            let row = rows.entry(position).or_insert_with(|| Latency {
                position,
                all: Bar::default(),
                unfinished: 0,
                bars: BTreeMap::new(),
                slowest: Vec::new(),
            });
            row.unfinished = row.unfinished.saturating_add(counts.of_site(id));
        }
        for timing in catalog
            .timings
            .iter()
            .filter(|row| self.has_thread(row.thread))
        {
            if let Some(row) = owners
                .get(&timing.site)
                .and_then(|owner| rows.get_mut(&owner.0))
            {
                row.all += timing.bar;
                row.unfinished = row.unfinished.saturating_sub(timing.bar.calls);
                *row.bars.entry(timing.from_ns).or_default() += timing.bar;
            }
        }
        for call in catalog
            .slow_calls
            .iter()
            .filter(|call| self.has_thread(call.thread))
        {
            if let Some(row) = owners
                .get(&call.site)
                .and_then(|owner| rows.get_mut(&owner.0))
            {
                row.slowest.push(*call);
            }
        }
        let mut rows = Vec::from_iter(rows.into_values());
        for row in &mut rows {
            row.slowest.sort_by_key(|call| Reverse(call.length_ns));
            row.slowest.truncate(SLOWEST_CALLS);
        }
        rows.retain(|row| row.was_called() || !row.is_system_call(catalog));
        rows.sort_by_key(|row| Reverse((row.all.total_ns, row.unfinished)));
        rows
    }
}

#[cfg(test)]
mod tests {
    use caliper_common::latency::bar_start;
    use proptest::prelude::*;

    use super::*;

    fn of(lengths: &[u64]) -> Latency {
        let mut row = Latency {
            position: Position {
                function: Default::default(),
                file: None,
                line: None,
            },
            all: Bar::default(),
            unfinished: 0,
            bars: BTreeMap::new(),
            slowest: Vec::new(),
        };
        for &ns in lengths {
            let bar = Bar {
                calls: 1,
                total_ns: ns,
                max_ns: ns,
            };
            row.all += bar;
            *row.bars.entry(bar_start(ns)).or_default() += bar;
        }
        row
    }

    #[test]
    fn one_slow_call_in_a_hundred_is_beyond_the_99th_percentile() {
        let row = of(&[vec![30_000_000; 99], vec![300_000_000]].concat());
        assert_eq!(
            [50, 99, 100].map(|at| row.percentile_ns(at).unwrap() / 1_000_000),
            [30, 30, 300]
        );
        assert_eq!(of(&[]).percentile_ns(50), None);
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn a_percentile_is_off_by_less_than_a_sixteenth(
            mut lengths in prop::collection::vec(1..1u64 << 20, 1..300),
            percent in 1..=100u64,
        ) {
            let found = of(&lengths).percentile_ns(percent).unwrap();
            lengths.sort();
            let exact = lengths[(lengths.len() * percent as usize).div_ceil(100) - 1];
            prop_assert!(16 * found.abs_diff(exact) < exact);
        }
    }
}
