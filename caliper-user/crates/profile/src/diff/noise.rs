//! How large a difference chance alone makes to what was sampled.

use super::change::{Change, FALSE_ALARMS};
use super::student::{MANY, quantile};
use super::sum::{SideStats, Sum};

/// What the whole comparison tells of the machine's speed.
#[derive(Clone, Copy, Debug)]
pub struct Drift {
    /// How much longer the code that did not change takes on the new side.
    pub factor: f64,
    /// If the runs are paired, the noise of the total as a share of the base.
    pub paired_noise: Option<f64>,
}

impl Default for Drift {
    fn default() -> Self {
        Self {
            factor: 1.0,
            paired_noise: None,
        }
    }
}

/// Tests the rows of one table.
///
/// Noise has two parts. Sampling splits a side's total among its rows as a binomial draw, and the
/// total has an error of its own. Runs also differ from each other, which shows only where a side
/// has several: what their spread has beyond sampling goes through a two-sample t test. The more
/// rows a table has, the further out each must lie (Bonferroni's correction).
///
/// Most of the spread between runs is the machine's speed, which moves all rows together and
/// leaves their shares alone. So a row's share is tested too, and can vouch for its change.
pub struct NoiseModel {
    sides: [SideStats; 2],
    normal: f64,
    student: f64,
}

/// What sampling does to the difference in one row.
struct Sampling {
    /// The row's share of both sides.
    share: f64,
    /// The variances from which code a sample hits, and from the totals.
    of_split: f64,
    of_totals: f64,
    absent: f64,
    skew: f64,
}

impl NoiseModel {
    pub fn new<'a>(sides: [SideStats; 2], rows: impl IntoIterator<Item = &'a [Sum; 2]>) -> Self {
        // A row with fewer samples could never pass, so it need not raise the bar.
        let rows = (rows.into_iter()).filter(|[base, new]| base.samples + new.samples > 5);
        let chance = FALSE_ALARMS / rows.count().max(1) as f64;
        Self {
            sides,
            normal: quantile(chance, MANY),
            student: quantile(chance, degrees_of_freedom(&sides)),
        }
    }

    /// By its own figures alone, as a total must be judged.
    pub fn change(&self, sums: &[Sum; 2]) -> Change {
        let [base, new] = self.means(sums);
        let sampling = self.sampling(sums);
        let scatter = |i: usize| sums[i].squares - sums[i].value.powi(2) / self.sides[i].exposure;
        let variance = sampling.of_split + sampling.of_totals;
        let chance = self.chance(variance, scatter(0) + scatter(1));
        Change {
            base,
            new,
            noise: Some(chance.hypot(sampling.absent) + sampling.skew),
            samples: sums.map(|sum| sum.samples),
        }
    }

    /// A row of a table, with the least noise that any evidence gives it.
    pub fn row(&self, sums: &[Sum; 2], drift: Drift) -> Change {
        let (change, share) = (self.change(sums), self.share(sums));
        let (amount, by_share) = (change.amount(), share.noise.unwrap_or(f64::INFINITY));
        let (floor, by_share) = (self.sampling_noise(sums), by_share * self.whole());
        let mut noise = change.noise.unwrap_or(f64::INFINITY);
        if self.are_apart(sums) {
            noise = floor;
        }
        if share.is_real() && share.amount() * amount > 0.0 {
            // A share also moves when the other rows do. So the row itself must have moved, both as
            // measured and against the code that did not change.
            let own = by_share / (1.0 - self.sampling(sums).share);
            let by_speed = (drift.factor - 1.0) * change.base * amount.signum();
            noise = noise.min(own.max(floor) + by_speed.max(0.0));
        }
        if let Some(of_total) = drift.paired_noise {
            let size = change.base.max(change.new);
            noise = noise.min(by_share.hypot(of_total * size).max(floor));
        }
        Change {
            noise: Some(noise),
            ..change
        }
    }

    /// The row's share of each side, from 0 to 1.
    pub fn share(&self, sums: &[Sum; 2]) -> Change {
        let totals = self.sides.map(|side| side.total);
        let shares = [0, 1].map(|i| sums[i].value / totals[i].value.max(f64::MIN_POSITIVE));
        // Of what each run has beyond its side's share of its own total.
        let scatter = |i: usize| {
            sums[i].squares - 2.0 * shares[i] * sums[i].products
                + shares[i].powi(2) * totals[i].squares
        };
        let scatter = if self.are_apart(sums) {
            0.0
        } else {
            scatter(0) + scatter(1)
        };
        let (sampling, whole) = (self.sampling(sums), self.whole());
        let noise = self.chance(sampling.of_split, scatter) + sampling.skew;
        Change {
            base: shares[0],
            new: shares[1],
            // Rounding must not make a change of a row that is everything.
            noise: (whole > 0.0).then(|| noise / whole + 1e-9),
            samples: sums.map(|sum| sum.samples),
        }
    }

    /// The noise that there would be if all runs were alike.
    pub fn sampling_noise(&self, sums: &[Sum; 2]) -> f64 {
        let sampling = self.sampling(sums);
        let chance = self.chance(sampling.of_split + sampling.of_totals, 0.0);
        chance.hypot(sampling.absent) + sampling.skew
    }

    fn means(&self, sums: &[Sum; 2]) -> [f64; 2] {
        [0, 1].map(|i| sums[i].value / self.sides[i].exposure)
    }

    /// What turns a difference of shares into one of values.
    fn whole(&self) -> f64 {
        let [base, new] = self.means(&self.sides.map(|side| side.total));
        (base * new).sqrt()
    }

    fn are_apart(&self, [base, new]: &[Sum; 2]) -> bool {
        base.is_far_above(new, self.sides[0].runs) || new.is_far_above(base, self.sides[1].runs)
    }

    /// From the variance that sampling gives, and the runs' sum of squares.
    fn chance(&self, sampling: f64, scatter: f64) -> f64 {
        let between_runs = match degrees_of_freedom(&self.sides) {
            0 => 0.0,
            degrees => {
                let inverse: f64 = self.sides.iter().map(|side| side.exposure.recip()).sum();
                (scatter / degrees as f64 * inverse - sampling).max(0.0)
            }
        };
        (self.normal.powi(2) * sampling + self.student.powi(2) * between_runs).sqrt()
    }

    fn sampling(&self, sums: &[Sum; 2]) -> Sampling {
        let [base, new] = self.means(sums);
        let wholes: f64 = self.means(&self.sides.map(|side| side.total)).iter().sum();
        let share = if wholes > 0.0 {
            ((base + new) / wholes).min(1.0)
        } else {
            0.0
        };
        // What one sample adds to each side's figure.
        let grains = [0, 1].map(|i| {
            let own = Some(sums[i]).filter(|sum| sum.samples > 0);
            let sum = own.unwrap_or(self.sides[i].total);
            let largest = self.sides[i].largest_grain.unwrap_or(f64::INFINITY);
            (sum.value / sum.samples.max(1) as f64).min(largest) / self.sides[i].exposure
        });
        // If nothing changed, both sides have this figure, and the finer one says more about it.
        let common = match grains[0] + grains[1] {
            both if both > 0.0 => (base * grains[1] + new * grains[0]) / both,
            _ => 0.0,
        };
        let (mut of_split, mut of_totals, mut absent) = (0.0, 0.0, 0.0);
        for ((side, sum), grain) in self.sides.iter().zip(sums).zip(grains) {
            of_split += grain * common * (1.0 - share);
            of_totals += (share / side.exposure).powi(2) * side.total_variance;
            absent += side.absent * sum.value / side.exposure;
        }
        // Chance takes a coarse side further up than down, which the normal curve does not know.
        // This is the first term of the Cornish-Fisher expansion.
        let third_moment =
            (grains[1].powi(2) - grains[0].powi(2)) * common * (1.0 - share) * (1.0 - 2.0 * share);
        let skew = (self.normal.powi(2) - 1.0) / 6.0 * third_moment * (new - base).signum()
            / (of_split + of_totals);
        Sampling {
            share,
            of_split,
            of_totals,
            absent,
            skew: skew.max(0.0),
        }
    }
}

fn degrees_of_freedom(sides: &[SideStats; 2]) -> usize {
    sides.iter().map(|side| side.runs.saturating_sub(1)).sum()
}

#[cfg(test)]
mod tests;
