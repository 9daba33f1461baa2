//! The regression gate: a confidence interval of the total's growth, held against a limit.

use super::change::{Change, FALSE_ALARMS};
use super::runs::{self, RunTotals};
use super::student::{MANY, quantile, sequential_quantile};

/// The most runs of a side that are measured at once, or suggested.
pub const MAX_RUNS: usize = 1000;
/// The fewest that are suggested where nothing is known yet of how runs vary.
const FIRST_RUNS: usize = 5;
/// With so many standard errors to spare, the runs that are suggested decide four times in five.
const LEEWAY: f64 = 0.84;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The whole interval is within the limit.
    Passed,
    /// The growth is past the limit, and the whole interval is above zero.
    Failed,
    Undecided,
}

#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// In percent of the base.
    pub limit: f64,
    pub outcome: Outcome,
    /// Whether the growth as measured is past the limit.
    pub is_past: bool,
    /// Where the true growth lies, in percent. One run on each side has none, nor has a base of 0.
    pub interval: Option<[f64; 2]>,
    /// About how many runs of each side would decide, if it is undecided and [`MAX_RUNS`] would.
    pub runs_needed: Option<usize>,
}

pub struct Evidence<'a> {
    pub total: Change,
    pub runs: &'a RunTotals,
    pub is_paired: bool,
    /// The part of the total's noise that is there even if all runs are alike.
    pub sampling_noise: f64,
}

impl Evidence<'_> {
    pub fn judge(&self, limit: f64) -> Gate {
        let total = &self.total;
        let is_past = total.amount() * 100.0 > limit * total.base;
        // Samples show how well one run was measured, but not what the next one would have been.
        let noise = total.noise.filter(|_| self.has_repeats());
        let is_within = |noise: f64| (total.amount() + noise) * 100.0 <= limit * total.base;
        // Two single runs may fail on what they have, unless they are the start of a series.
        let is_real = total.is_real() || total.noise.is_none();
        let outcome = if is_past && is_real && (self.has_repeats() || !self.is_paired) {
            Outcome::Failed
        } else if noise.is_some_and(is_within) {
            Outcome::Passed
        } else {
            Outcome::Undecided
        };
        let interval = noise.zip(total.percent()).map(|(noise, percent)| {
            let reach = noise * 100.0 / total.base;
            [(percent - reach).max(-100.0), percent + reach]
        });
        let is_open = outcome == Outcome::Undecided;
        Gate {
            limit,
            outcome,
            is_past,
            interval,
            runs_needed: is_open.then(|| self.runs_needed(limit, is_past)).flatten(),
        }
    }

    fn has_repeats(&self) -> bool {
        self.runs.iter().any(|runs| runs.len() > 1)
    }

    fn runs_needed(&self, limit: f64, is_past: bool) -> Option<usize> {
        let (amount, allowed) = (self.total.amount(), limit * self.total.base / 100.0);
        let mut margin = if is_past { amount } else { allowed - amount };
        // While the noise is wide, a growth next to the limit is unlikely to stay there.
        if !self.has_repeats() || self.total.noise > Some(allowed / 2.0) {
            margin = margin.max(allowed / 2.0);
        }
        let [base, new] = self.runs.each_ref().map(Vec::len);
        let is_paired = self.is_paired && self.has_repeats();
        let deviation = if is_paired {
            runs::paired_deviation(self.runs)
        } else {
            runs::unpaired_deviation(self.runs)
        };
        let sampling = self.sampling_noise * (2.0 / (1.0 / base as f64 + 1.0 / new as f64)).sqrt();
        let would_do = |&count: &usize| {
            let bar = if is_paired {
                sequential_quantile(FALSE_ALARMS, count).unwrap_or(f64::INFINITY)
            } else {
                quantile(FALSE_ALARMS, (2 * count - 2).min(MANY))
            };
            let noise = (bar * deviation).max(sampling);
            noise + LEEWAY * deviation <= margin * (count as f64).sqrt()
        };
        let least = if self.has_repeats() {
            base.min(new) + 1
        } else {
            FIRST_RUNS
        };
        let counts = Vec::from_iter(least.max(2)..=MAX_RUNS);
        counts
            .get(counts.partition_point(|count| !would_do(count)))
            .copied()
    }
}

/// Whether these pairs put the whole interval on one side of the limit, so that measuring can stop.
///
/// That asks more than a failure does. To stop at the first failure would fail a growth just under
/// the limit as soon as chance took it over.
pub fn are_enough(pairs: &RunTotals, limit: f64) -> bool {
    let [base, new] = pairs.each_ref().map(|runs| runs::mean(runs));
    let excess = new - base - limit * base / 100.0;
    runs::paired_noise(pairs).is_some_and(|noise| excess > noise || excess + noise <= 0.0)
}

#[cfg(test)]
mod tests;
