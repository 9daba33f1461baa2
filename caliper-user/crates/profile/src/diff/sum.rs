//! One side's samples, summed over its runs.

/// If each run of one side has this many times what any run of the other has, it does not matter
/// how the runs differ among themselves.
const APART: f32 = 4.0;

/// One side's samples of one thing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub samples: u64,
    pub value: f64,
    /// Over the runs, the square of each one's value divided by its exposure.
    pub squares: f64,
    /// The same for the product of its value and its total.
    pub products: f64,
    /// The runs that were added, and the least and the most that one had for its exposure.
    runs: u32,
    least: f32,
    most: f32,
}

impl Sum {
    /// Call it once for a run. `total` is the value of all of that run's samples.
    pub fn add_run(&mut self, samples: u64, value: f64, total: f64, exposure: f64) {
        self.samples += samples;
        self.value += value;
        self.squares += value * value / exposure;
        self.products += value * total / exposure;
        let rate = (value / exposure) as f32;
        self.least = if self.runs == 0 {
            rate
        } else {
            self.least.min(rate)
        };
        self.most = self.most.max(rate);
        self.runs += 1;
    }

    /// Whether each of its side's `runs` has far more than any run of `other`.
    pub fn is_far_above(&self, other: &Self, runs: usize) -> bool {
        self.runs as usize == runs && self.least > APART * other.most
    }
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
    /// Of samples of bytes. A block larger than this is sure to be picked, so its sample adds no
    /// more noise than one of this weight does.
    pub largest_grain: Option<f64>,
}
