//! The level of the total, of each large cgroup, program and function, and of each gauge, by bin.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use caliper_model::{EventKind, Tally, ThreadState};
use itertools::{Itertools, MinMaxResult};
use rustc_hash::FxHashMap;

use super::bins::Bins;
use super::shift::{self, Shift};
use crate::host::{Gauge, Point};
use crate::ids::{CgroupId, FunctionId, ProcessId};
use crate::sample::Sample;
use crate::view::{View, ranked};

/// Of cgroups, of programs and of functions.
const MOST_SERIES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantity {
    Total,
    Cgroup(CgroupId),
    /// All the processes with this one's name.
    Program(ProcessId),
    /// Its own samples, without those of what it calls.
    Function(FunctionId),
    Gauge(Gauge),
}

pub struct Series {
    pub quantity: Quantity,
    /// Those that have a value, in order.
    pub bins: Vec<usize>,
    pub values: Vec<f64>,
    /// What one sample adds to a value.
    grain: f64,
}

impl Series {
    pub fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }

    /// In bins. `None` at once if no two values differ by `least`.
    pub fn best_stretch(&self, least: f64) -> Option<Range<usize>> {
        let MinMaxResult::MinMax(low, high) = self.values.iter().minmax() else {
            return None;
        };
        let stretch = (high - low >= least).then(|| shift::best_stretch(&self.values))??;
        Some(self.bins[stretch.start]..self.bins.get(stretch.end).copied().unwrap_or(usize::MAX))
    }

    pub fn compare(&self, bins: &Range<usize>) -> Option<Shift> {
        let place = |bin| self.bins.partition_point(|&own| own < bin);
        shift::compare(
            &self.values,
            &(place(bins.start)..place(bins.end)),
            self.grain,
        )
    }
}

/// The total comes first. Of the wall clock, which is always full, only running threads count.
pub fn of_samples(
    view: &View,
    bins: &Bins,
    read: impl FnOnce(&mut dyn FnMut(Sample)) -> Result<()>,
) -> Result<Vec<Series>> {
    let (profile, catalog) = (view.profile, view.catalog);
    let mut namesakes = FxHashMap::default();
    let programs = catalog.threads.map(|thread| {
        let name = &catalog.processes[thread.process].image.name;
        Quantity::Program(*namesakes.entry(name).or_insert(thread.process))
    });
    let function = |stack| Quantity::Function(catalog.leaf_position(stack).function);
    let contexts = || {
        view.by_context
            .iter()
            .map(|total| (profile.contexts[total.context], total.tally))
    };
    let ranks: [Vec<(Quantity, Tally)>; 3] = [
        ranked(contexts().filter_map(|(of, tally)| Some((Quantity::Cgroup(of.cgroup?), tally)))),
        ranked(contexts().map(|(of, tally)| (programs[of.thread], tally))),
        ranked(
            view.by_stack
                .iter()
                .map(|total| (function(total.stack), total.tally)),
        ),
    ];
    let largest = ranks.iter().flat_map(|rows| rows.iter().take(MOST_SERIES));
    let quantities = Vec::from_iter(
        [Quantity::Total]
            .into_iter()
            .chain(largest.map(|row| row.0)),
    );
    let places: FxHashMap<Quantity, usize> = quantities.iter().copied().zip(0..).collect();
    let place = |quantity| places.get(&quantity).copied();
    let of_cgroups = Vec::from_iter(
        catalog
            .cgroups
            .iter()
            .map(|(id, _)| place(Quantity::Cgroup(id))),
    );
    let of_threads = programs.map(|&program| place(program));
    let of_stacks = Vec::from_iter(catalog.stacks.iter().map(|(id, _)| place(function(id))));

    let mut weights = vec![vec![0.0; quantities.len()]; bins.measured.len()];
    let counts_all = view.event.kind == EventKind::Perf;
    read(&mut |sample| {
        if let Some(bin) = bins.of(sample.time)
            && (counts_all || sample.state == ThreadState::Running)
        {
            let cgroup = sample.cgroup.and_then(|id| of_cgroups[id.0 as usize]);
            let function = of_stacks[sample.stack.0 as usize];
            for place in [Some(0), cgroup, of_threads[sample.thread], function]
                .into_iter()
                .flatten()
            {
                weights[bin][place] += sample.tally.weight as f64;
            }
        }
    })?;
    let length_ns = |bin: usize| bins.measured[bin] as f64 * 1e3;
    let measured = Vec::from_iter((0..weights.len()).filter(|&bin| bins.measured[bin] > 0));
    let mean_length_ns =
        measured.iter().map(|&bin| length_ns(bin)).sum::<f64>() / measured.len() as f64;
    let grain = view.total.weight as f64 / view.total.samples as f64 / mean_length_ns;
    let series = quantities
        .into_iter()
        .enumerate()
        .map(|(place, quantity)| Series {
            quantity,
            values: Vec::from_iter(
                measured
                    .iter()
                    .map(|&bin| weights[bin][place] / length_ns(bin)),
            ),
            bins: measured.clone(),
            grain,
        });
    Ok(series.collect())
}

/// A reading counts in the one bin that has its middle, so a gauge has no more values than readings.
pub fn of_gauges(points: &[Point], bins: &Bins) -> impl Iterator<Item = Series> {
    let mut sums: BTreeMap<Gauge, BTreeMap<usize, [f64; 2]>> = BTreeMap::new();
    for point in points {
        if let Some(bin) = bins.of(point.time) {
            let [part, whole] = sums.entry(point.gauge).or_default().entry(bin).or_default();
            *part += point.part as f64;
            *whole += point.whole as f64;
        }
    }
    sums.into_iter().map(|(gauge, by_bin)| Series {
        quantity: Quantity::Gauge(gauge),
        values: by_bin.values().map(|[part, whole]| part / whole).collect(),
        bins: by_bin.into_keys().collect(),
        grain: 0.0,
    })
}
