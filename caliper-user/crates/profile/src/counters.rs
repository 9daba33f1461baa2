//! Exact counts, summed by run, and the ratios between them.

use std::collections::BTreeMap;

use caliper_model::Unit;

use crate::catalog::Catalog;
use crate::ids::{CounterId, Items, RunId};

/// A sum of counts, any of which may have had a hardware counter only part of the time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counted {
    pub count: u64,
    /// The part of `count` that was seen, and is not an estimate.
    pub seen: f64,
    pub images: usize,
    /// The images whose count is an estimate, and those that never had a counter.
    pub scaled: usize,
    pub uncounted: usize,
}

impl Counted {
    pub fn is_exact(&self) -> bool {
        self.scaled + self.uncounted == 0
    }

    /// Whether there is no figure at all, as opposed to a count of 0.
    pub fn is_unknown(&self) -> bool {
        self.images > 0 && self.uncounted == self.images
    }

    pub fn running_share(&self) -> Option<f64> {
        (self.count > 0).then(|| self.seen / self.count as f64)
    }
}

/// One counter over the runs that had it.
#[derive(Clone, Debug, Default)]
pub struct Series {
    pub all: Counted,
    /// By run, with those in which nothing was counted.
    pub by_run: BTreeMap<RunId, u64>,
}

pub type CounterTotals = Items<CounterId, Series>;

/// Of one figure for each run.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation.
    pub deviation: f64,
    pub least: u64,
    pub most: u64,
}

impl Spread {
    /// There is none for fewer than two runs.
    pub fn of(values: impl Iterator<Item = u64> + Clone) -> Option<Self> {
        let runs = Some(values.clone().count() as f64).filter(|&runs| runs > 1.0)?;
        let mean = values.clone().map(|value| value as f64).sum::<f64>() / runs;
        let squares: f64 = values.clone().map(|n| (n as f64 - mean).powi(2)).sum();
        Some(Self {
            mean,
            deviation: (squares / (runs - 1.0)).sqrt(),
            least: values.clone().min()?,
            most: values.max()?,
        })
    }

    /// The deviation as a percentage of the mean.
    pub fn percent(&self) -> f64 {
        if self.mean > 0.0 {
            self.deviation * 100.0 / self.mean
        } else {
            0.0
        }
    }
}

impl Series {
    /// It takes the place of a run in which nothing was counted.
    pub fn add(&mut self, run: RunId, counted: Counted) {
        self.by_run.insert(run, counted.count);
        self.all.count = self.all.count.saturating_add(counted.count);
        self.all.seen += counted.seen;
        self.all.images += counted.images;
        self.all.scaled += counted.scaled;
        self.all.uncounted += counted.uncounted;
    }

    pub fn mean(&self) -> f64 {
        self.all.count as f64 / self.by_run.len().max(1) as f64
    }

    pub fn spread(&self) -> Option<Spread> {
        Spread::of(self.by_run.values().copied())
    }
}

/// The counter of CPU time.
pub fn clock(catalog: &Catalog) -> Option<CounterId> {
    catalog.counters.find(|event| {
        event.unit == Unit::Ns && ["task-clock", "cpu-clock"].contains(&event.name.as_str())
    })
}

/// One counter divided by another.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub of: CounterId,
    pub to: CounterId,
    pub kind: RatioKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RatioKind {
    InstructionsPerCycle,
    /// Misses of accesses, or stalled cycles of all.
    Share,
    /// For misses whose accesses were not counted.
    PerThousandInstructions,
}

impl Ratio {
    /// Both must have the same modifier: user misses are no share of all loads.
    pub fn of(catalog: &Catalog, of: CounterId) -> Option<Self> {
        let full = catalog.counters[of].name.as_str();
        let (name, modifier) = full.split_at(full.find(':').unwrap_or(full.len()));
        let ratio = |to: &str, kind| {
            let is_base = |name: &str| name.strip_suffix(modifier) == Some(to);
            let to = catalog.counters.find(|event| is_base(&event.name))?;
            Some(Self { of, to, kind })
        };
        let share = |to: &str| ratio(to, RatioKind::Share);
        match name.strip_suffix("-misses") {
            None if name == "instructions" => ratio("cycles", RatioKind::InstructionsPerCycle),
            None if name.starts_with("stalled-cycles-") => share("cycles"),
            None => None,
            Some(what) => match what {
                "cache" => share("cache-references"),
                "branch" => share("branches").or_else(|| share("branch-instructions")),
                _ => share(&format!("{what}s")).or_else(|| share(&format!("{what}es"))),
            }
            .or_else(|| ratio("instructions", RatioKind::PerThousandInstructions)),
        }
    }

    /// There is none unless both were counted, and in the same runs.
    pub fn value(&self, series: &CounterTotals) -> Option<f64> {
        let (of, to) = (&series[self.of], &series[self.to]);
        let alike = of.by_run.keys().eq(to.by_run.keys()) && !of.all.is_unknown();
        (alike && to.all.count > 0).then(|| of.all.count as f64 / to.all.count as f64)
    }
}
