//! How large a difference chance alone makes.

use std::f64::consts::FRAC_PI_2;

/// The chance that a comparison of two like sides shows any real change in one of its tables.
pub const FALSE_ALARMS: f64 = 0.01;
/// With this many degrees of freedom, Student's distribution is the normal one to within 1%.
const MANY: usize = 1000;

/// One side's samples of one thing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub samples: u64,
    pub value: f64,
    /// Over the runs, the square of each one's value divided by its exposure.
    pub squares: f64,
}

/// What one side's noise depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct SideStats {
    pub total: Sum,
    pub runs: usize,
    /// What values are divided by: the number of runs, or of seconds.
    pub exposure: f64,
    /// The variance of `total.value` from sampling.
    pub total_variance: f64,
    /// The share of `total.value` that stands in for lost and missed samples.
    pub absent: f64,
}

/// The two sides of one thing, for each run or each second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub base: f64,
    pub new: f64,
    /// The largest difference that chance explains. One exact count on each side cannot tell.
    pub noise: Option<f64>,
    pub samples: [u64; 2],
}

impl Change {
    /// Of exact counts, each given with its run's exposure, in a table of so many rows. Their only
    /// noise is how runs differ, which goes through a two-sample t test.
    pub fn of_counts(sides: [&[(f64, f64)]; 2], rows: usize) -> Self {
        let exposures = sides.map(|runs| runs.iter().map(|run| run.1).sum::<f64>());
        let means = [0, 1].map(|i| sides[i].iter().map(|run| run.0).sum::<f64>() / exposures[i]);
        let scatter = |i: usize| -> f64 {
            let square =
                |(count, exposure): &(f64, f64)| (count - means[i] * exposure).powi(2) / exposure;
            sides[i].iter().map(square).sum()
        };
        let degrees = (sides[0].len() + sides[1].len()).saturating_sub(2);
        let noise = (degrees > 0).then(|| {
            let variance = (scatter(0) + scatter(1)) / degrees as f64
                * (exposures[0].recip() + exposures[1].recip());
            quantile(FALSE_ALARMS / rows.max(1) as f64, degrees.min(MANY)) * variance.sqrt()
        });
        Self {
            base: means[0],
            new: means[1],
            noise,
            samples: [0, 0],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.base == 0.0 && self.new == 0.0
    }

    pub fn amount(&self) -> f64 {
        self.new - self.base
    }

    /// As a percentage of the base, if there is one.
    pub fn percent(&self) -> Option<f64> {
        (self.base > 0.0).then(|| self.amount() * 100.0 / self.base)
    }

    pub fn is_real(&self) -> bool {
        self.noise.is_some_and(|noise| self.amount().abs() > noise)
    }
}

/// Tests the rows of one table.
///
/// Noise has two parts. Sampling splits a side's total among its rows as a binomial draw, and the
/// total has an error of its own. Runs also differ from each other, which shows only where a side
/// has several: what their spread has beyond sampling goes through a two-sample t test. The more
/// rows a table has, the further out each must lie (Bonferroni's correction).
pub struct NoiseModel {
    sides: [SideStats; 2],
    normal: f64,
    student: f64,
}

impl NoiseModel {
    pub fn new<'a>(sides: [SideStats; 2], rows: impl IntoIterator<Item = &'a [Sum; 2]>) -> Self {
        // A row with fewer samples could never pass, so it need not raise the bar.
        let rows = (rows.into_iter()).filter(|[base, new]| base.samples + new.samples > 5);
        let chance = FALSE_ALARMS / rows.count().max(1) as f64;
        Self {
            sides,
            normal: quantile(chance, MANY),
            student: quantile(chance, degrees_of_freedom(&sides).clamp(1, MANY)),
        }
    }

    pub fn change(&self, sums: &[Sum; 2]) -> Change {
        let [base, new] = [0, 1].map(|i| sums[i].value / self.sides[i].exposure);
        let whole = |side: &SideStats| side.total.value / side.exposure;
        let wholes: f64 = self.sides.iter().map(whole).sum();
        let share = if wholes > 0.0 {
            ((base + new) / wholes).min(1.0)
        } else {
            0.0
        };
        // What one sample adds to each side's figure.
        let grains = [0, 1].map(|i| {
            let own = Some(sums[i]).filter(|sum| sum.samples > 0);
            let sum = own.unwrap_or(self.sides[i].total);
            sum.value / sum.samples.max(1) as f64 / self.sides[i].exposure
        });
        // If nothing changed, both sides have this figure, and the finer one says more about it.
        let common = match grains[0] + grains[1] {
            both if both > 0.0 => (base * grains[1] + new * grains[0]) / both,
            _ => 0.0,
        };
        let (mut sampling, mut scatter, mut absent) = (0.0, 0.0, 0.0);
        for ((side, sum), grain) in self.sides.iter().zip(sums).zip(grains) {
            sampling += grain * common * (1.0 - share)
                + (share / side.exposure).powi(2) * side.total_variance;
            scatter += sum.squares - sum.value.powi(2) / side.exposure;
            absent += side.absent * sum.value / side.exposure;
        }
        let between_runs = match degrees_of_freedom(&self.sides) {
            0 => 0.0,
            degrees => {
                let inverse: f64 = self.sides.iter().map(|side| side.exposure.recip()).sum();
                (scatter / degrees as f64 * inverse - sampling).max(0.0)
            }
        };
        let chance = self.normal.powi(2) * sampling + self.student.powi(2) * between_runs;
        // Chance takes a coarse side further up than down, which the normal curve does not know.
        // This is the first term of the Cornish-Fisher expansion.
        let third_moment =
            (grains[1].powi(2) - grains[0].powi(2)) * common * (1.0 - share) * (1.0 - 2.0 * share);
        let skew =
            (self.normal.powi(2) - 1.0) / 6.0 * third_moment * (new - base).signum() / sampling;
        Change {
            base,
            new,
            noise: Some((chance + absent * absent).sqrt() + skew.max(0.0)),
            samples: sums.map(|sum| sum.samples),
        }
    }
}

fn degrees_of_freedom(sides: &[SideStats; 2]) -> usize {
    sides.iter().map(|side| side.runs.saturating_sub(1)).sum()
}

/// The value that Student's t passes, in either direction, with this chance.
fn quantile(chance: f64, degrees: usize) -> f64 {
    // With t = sqrt(degrees) * tan(angle), the density of the angle is cos^(degrees - 1), whose
    // integral the usual reduction formula gives.
    let area = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let (mut area, mut power) = if degrees % 2 == 1 {
            (angle, cos)
        } else {
            (sin, cos * cos)
        };
        for n in (3 - degrees % 2..degrees).step_by(2) {
            area = (power * sin + (n - 1) as f64 * area) / n as f64;
            power *= cos * cos;
        }
        area
    };
    let wanted = (1.0 - chance) * area(FRAC_PI_2);
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        if area(middle) < wanted {
            low = middle;
        } else {
            high = middle;
        }
    }
    (degrees as f64).sqrt() * low.tan()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (chance, degrees, expected) in [
            (0.05, 1, 12.706),
            (0.01, 2, 9.925),
            (0.01, 5, 4.032),
            (0.001, 10, 4.587),
            (0.01, MANY, 2.581),
        ] {
            let found = quantile(chance, degrees);
            assert!((found - expected).abs() < 0.001, "{degrees}: {found}");
        }
    }

    #[test]
    fn the_noise_of_counts_is_that_of_a_t_test() {
        let runs = |counts: [f64; 3]| counts.map(|count| (count, 1.0));
        let change = Change::of_counts([&runs([9.0, 10.0, 11.0]), &runs([19.0, 20.0, 21.0])], 1);
        // With 4 degrees of freedom t is 4.604, and the standard error is the root of 2/3.
        assert!((change.noise.unwrap() - 3.759).abs() < 0.001 && change.amount() == 10.0);
        assert_eq!(
            Change::of_counts([&[(1.0, 1.0)], &[(2.0, 1.0)]], 1).noise,
            None
        );
    }

    /// Whether any of 30 functions shows a real change, when the first gains `growth` of the whole.
    fn raises_alarm(random: &mut StdRng, periods: [f64; 2], growth: f64) -> bool {
        let mut rows = [[Sum::default(); 2]; 30];
        let sides = [0, 1].map(|side| {
            let whole = 1.0 + growth * side as f64;
            let samples = (1000.0 * whole / periods[side]) as u64;
            for _ in 0..samples {
                let draw = random.random::<f64>() * whole;
                let sum = &mut rows[(draw.powi(3) * 30.0) as usize * usize::from(draw < 1.0)][side];
                sum.samples += 1;
                sum.value += periods[side];
            }
            let value = samples as f64 * periods[side];
            SideStats {
                total: Sum {
                    samples,
                    value,
                    squares: 0.0,
                },
                runs: 1,
                exposure: 1.0,
                total_variance: periods[side].powi(2),
                absent: 0.0,
            }
        });
        let model = NoiseModel::new(sides, &rows);
        rows.iter().any(|row| model.change(row).is_real())
    }

    #[test]
    fn chance_seldom_raises_an_alarm_and_growth_does() {
        let mut random = StdRng::seed_from_u64(1);
        let mut alarms = |periods, growth| {
            (0..400)
                .filter(|_| raises_alarm(&mut random, periods, growth))
                .count()
        };
        assert!(alarms([1.0, 1.0], 0.0) <= 8);
        assert!(alarms([10.0, 1.0], 0.0) <= 8 && alarms([1.0, 50.0], 0.0) <= 8);
        assert_eq!(alarms([1.0, 1.0], 0.25), 400);
    }
}
