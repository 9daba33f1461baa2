//! A figure on both sides, and its noise.

use super::student::quantile;

/// The chance that a comparison of two like sides shows any real change in one of its tables.
pub const FALSE_ALARMS: f64 = 0.01;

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
            quantile(FALSE_ALARMS / rows.max(1) as f64, degrees) * variance.sqrt()
        });
        Self {
            base: means[0],
            new: means[1],
            noise,
            samples: [0, 0],
        }
    }

    /// The sum of two rows, whose noise is unknown.
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            base: self.base + other.base,
            new: self.new + other.new,
            noise: None,
            samples: [0, 1].map(|side| self.samples[side] + other.samples[side]),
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
