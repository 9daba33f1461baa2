//! How much faster or slower the machine was on the new side, as far as the functions show it.

use super::change::Change;

/// Code needs so many samples on each side to be a yardstick.
pub const ENOUGH: u64 = 100;
/// Two ratios agree if they are within so many standard errors of each other.
const AGREEMENT: f64 = 3.0;

/// The machine's speed changes all code, so the code that changed the least shows it.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// The new side's value of that code, over the base's.
    pub factor: f64,
    /// Several functions agree on it, and it is not 1. More work of all kinds looks the same.
    pub is_common: bool,
}

impl Default for Speed {
    fn default() -> Self {
        Self {
            factor: 1.0,
            is_common: false,
        }
    }
}

impl Speed {
    /// From parts of the program that do not overlap.
    pub(super) fn of(functions: &[Change]) -> Self {
        let is_firm = |change: &Change| {
            change.samples.iter().all(|&count| count >= ENOUGH) && change.base * change.new > 0.0
        };
        let (mut rows, small): (Vec<Change>, Vec<_>) =
            functions.iter().partition(|row| is_firm(row));
        // The small ones are one more together, less any that is large on one side.
        let small = small
            .iter()
            .filter(|row| row.samples.iter().all(|&count| count < 2 * ENOUGH));
        rows.extend(Some(pooled(small)).filter(is_firm));
        let reach = |row: &Change| log_ratio(row).abs() + error(row);
        let least = rows.iter().min_by(|a, b| reach(a).total_cmp(&reach(b)));
        let Some(least) = least.filter(|_| rows.len() > 1) else {
            return Self::default();
        };
        let alike = Vec::from_iter(rows.iter().filter(|row| {
            (log_ratio(row) - log_ratio(least)).abs() <= AGREEMENT * error(row).hypot(error(least))
        }));
        let steady = pooled(alike.iter().copied());
        // A large function must not set the speed with only a small one that cannot contradict it.
        let largest = (0..alike.len()).max_by_key(|&index| alike[index].samples[0]);
        let others = (0..alike.len()).filter(|&index| Some(index) != largest);
        let others = pooled(others.map(|index| alike[index]));
        Self {
            factor: steady.new / steady.base,
            is_common: alike.len() > 1 && log_ratio(&others).abs() > AGREEMENT * error(&others),
        }
    }

    /// What a row has gained or lost beyond what all have.
    pub fn excess(&self, change: &Change) -> f64 {
        change.new - change.base * if self.is_common { self.factor } else { 1.0 }
    }
}

/// Whether code with these samples is new or gone, and not just rare.
pub fn is_one_sided(samples: [u64; 2]) -> bool {
    samples.contains(&0) && samples[0] + samples[1] >= 10
}

fn pooled<'a>(rows: impl Iterator<Item = &'a Change>) -> Change {
    rows.fold(Change::default(), |sum, row| sum.plus(row))
}

fn log_ratio(row: &Change) -> f64 {
    (row.new / row.base).ln()
}

/// The standard error of that, from sampling.
fn error(row: &Change) -> f64 {
    let variance: f64 = row
        .samples
        .iter()
        .map(|&count| (count as f64).recip())
        .sum();
    variance.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speed(functions: &[[u64; 2]]) -> (f64, bool) {
        let change = |&samples: &[u64; 2]| Change {
            base: samples[0] as f64,
            new: samples[1] as f64,
            noise: None,
            samples,
        };
        let speed = Speed::of(&Vec::from_iter(functions.iter().map(change)));
        (speed.factor, speed.is_common)
    }

    #[test]
    fn what_several_functions_share_is_the_speed() {
        assert_eq!(
            speed(&[[2000, 3000], [1000, 1500], [500, 2000]]),
            (1.5, true)
        );
        assert_eq!(speed(&[[2000, 1000], [1000, 500], [0, 388]]), (0.5, true));
    }

    #[test]
    fn a_change_of_most_of_the_program_is_not_the_speed() {
        assert_eq!(speed(&[[9000, 18000]]), (1.0, false));
        assert!(!speed(&[[9000, 10800], [100, 100]]).1);
        assert_eq!(
            speed(&[[4000, 8000], [4000, 8000], [500, 500]]),
            (1.0, false)
        );
        let many_small = [&[[4000, 8000]; 2][..], &[[20, 20]; 30]].concat();
        assert_eq!(speed(&many_small), (1.0, false));
    }
}
