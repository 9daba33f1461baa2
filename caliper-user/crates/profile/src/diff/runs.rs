//! The totals of single runs, and how they vary.

use std::iter::zip;

use super::change::FALSE_ALARMS;
use super::student::sequential_quantile;

/// The metric in one run, or in each of its seconds.
#[derive(Clone, Copy, Debug)]
pub struct RunTotal {
    pub value: f64,
    /// There are none behind an exact count.
    pub samples: u64,
}

/// The base's runs, and the new side's.
pub type RunTotals = [Vec<RunTotal>; 2];

impl RunTotal {
    pub(super) fn of_count((count, exposure): (f64, f64)) -> Self {
        Self {
            value: count / exposure,
            samples: 0,
        }
    }
}

pub fn mean(runs: &[RunTotal]) -> f64 {
    runs.iter().map(|run| run.value).sum::<f64>() / runs.len().max(1) as f64
}

/// The standard deviation of the difference between any run of the base and any of the new side.
pub fn unpaired_deviation(runs: &RunTotals) -> f64 {
    let scatter = |runs: &Vec<RunTotal>| -> f64 {
        let mean = mean(runs);
        runs.iter().map(|run| (run.value - mean).powi(2)).sum()
    };
    let degrees = (runs[0].len() + runs[1].len()).saturating_sub(2).max(1);
    (2.0 * runs.iter().map(scatter).sum::<f64>() / degrees as f64).sqrt()
}

/// The same within a pair. Each new run is held against its own base, scaled by the ratio of the
/// means, so whatever slowed both of them down drops out.
pub fn paired_deviation([base, new]: &RunTotals) -> f64 {
    let ratio = mean(new) / mean(base).max(f64::MIN_POSITIVE);
    let expected = |base: &RunTotal| {
        if base.value > 0.0 {
            base.value * ratio
        } else {
            0.0
        }
    };
    let squares = zip(base, new).map(|(base, new)| (new.value - expected(base)).powi(2));
    let variance = squares.sum::<f64>() / base.len().saturating_sub(1).max(1) as f64;
    // Runs with a few samples each can agree by luck, but say nothing finer than one sample.
    let grain = |runs: &[RunTotal]| match runs.iter().map(|run| run.samples).sum::<u64>() {
        0 => 0.0,
        samples => mean(runs) * runs.len() as f64 / samples as f64,
    };
    variance.sqrt().max(grain(base)).max(grain(new))
}

/// The noise of the difference of the means. It holds however the number of pairs was chosen, also
/// by a look after each one. Fewer than four pairs have none.
pub fn paired_noise(runs: &RunTotals) -> Option<f64> {
    let pairs = Some(runs[0].len()).filter(|&pairs| pairs == runs[1].len())?;
    let bar = sequential_quantile(FALSE_ALARMS, pairs)?;
    Some(bar * paired_deviation(runs) / (pairs as f64).sqrt())
}
