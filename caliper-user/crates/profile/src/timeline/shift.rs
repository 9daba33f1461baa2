//! Finds the stretch of a series whose level differs from the rest by more than chance explains.

use std::ops::Range;

/// In standard errors. The best of so many stretches of so many series is far out by chance alone.
pub const CERTAIN: f64 = 7.0;
/// For a stretch that has been chosen beforehand.
pub const LIKELY: f64 = 3.5;
const FEWEST_VALUES: usize = 3;
/// Against a stretch's values being together by chance.
const ODDS: f64 = 2000.0;
/// The fewest values on each side of a step for it to be judged by itself. Fewer do not show how
/// much neighbours go together, and would take a wandering load for a step.
const FEWEST_NEARBY: usize = 30;
const MOST_CORRELATION: f64 = 0.9;

#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    /// The means.
    pub outside: f64,
    pub inside: f64,
    /// Their difference, in standard errors.
    pub score: f64,
}

/// The stretch that explains most of the variance. It has a beginning, but may last to the end.
pub fn best_stretch(values: &[f64]) -> Option<Range<usize>> {
    let count = values.len();
    let least = FEWEST_VALUES.max(count / 60);
    let mut sums = vec![0.0];
    sums.extend(values.iter().scan(0.0, |sum, value| {
        *sum += value;
        Some(*sum)
    }));
    let gain = |stretch: &Range<usize>| {
        let (inside, all) = (stretch.len() as f64, count as f64);
        let excess = sums[stretch.end] - sums[stretch.start] - sums[count] * inside / all;
        excess * excess / (inside * (all - inside))
    };
    // However far some values are from the rest, chance can put a few of them side by side. That is
    // the likelier, the fewer ways there are to pick so many, and the more places they could be in.
    let mut ways = 1.0;
    let lengths = (1..count).map(|length| {
        ways *= (count + 1 - length) as f64 / length as f64;
        (length, ways)
    });
    let lengths = lengths.filter(|&(length, _)| length.min(count - length) >= least);
    let stretches = lengths.flat_map(|(length, ways)| {
        let step = (ways >= ODDS).then_some(count - length);
        let episodes =
            (least..=count - length - least).filter(move |_| ways >= ODDS * count as f64);
        episodes.chain(step).map(move |start| start..start + length)
    });
    let best = stretches.map(|stretch| (gain(&stretch), stretch));
    Some(best.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

/// Compares a stretch with the rest. `grain` is what one sample adds to a value: however steady the
/// values are, they are no surer than counts of that.
pub fn compare(values: &[f64], stretch: &Range<usize>, grain: f64) -> Option<Shift> {
    let mut shift = compare_all(values, stretch, grain)?;
    // Another step, further off, would pass for noise and hide this one.
    let reach = stretch.start.min(stretch.len());
    let nearby = &values[stretch.start - reach..stretch.start + reach];
    if reach >= FEWEST_NEARBY
        && let Some(near) = compare_all(nearby, &(reach..2 * reach), grain)
        && (near.inside > near.outside) == (shift.inside > shift.outside)
    {
        shift.score = shift.score.max(near.score);
    }
    Some(shift)
}

fn compare_all(values: &[f64], stretch: &Range<usize>, grain: f64) -> Option<Shift> {
    let inside = &values[stretch.clone()];
    let outside = [&values[..stretch.start], &values[stretch.end..]].concat();
    if inside.len().min(outside.len()) < FEWEST_VALUES {
        return None;
    }
    let [inner, outer] = [inside, &outside].map(Side::of);
    let level = |index| {
        if stretch.contains(&index) {
            inner.mean
        } else {
            outer.mean
        }
    };
    let residuals = Vec::from_iter((values.iter().zip(0..)).map(|(value, at)| value - level(at)));
    let pooled = (inner.squares + outer.squares) / (values.len() - 2) as f64;
    let inflation = inflation(&residuals);
    // A few values can agree by chance, so no side is taken to be steadier than both together.
    let uncertainty = |side: Side| {
        let variance = pooled.max(side.squares / (side.count - 1.0)) * inflation;
        variance.max(side.mean * grain) / side.count
    };
    let error = (uncertainty(inner) + uncertainty(outer)).sqrt();
    Some(Shift {
        outside: outer.mean,
        inside: inner.mean,
        score: (inner.mean - outer.mean).abs() / error.max(f64::MIN_POSITIVE),
    })
}

#[derive(Clone, Copy)]
struct Side {
    count: f64,
    mean: f64,
    /// The sum of the squared deviations.
    squares: f64,
}

impl Side {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            count,
            mean,
            squares,
        }
    }
}

/// How many times larger the variance of a mean is because neighbouring values go together.
fn inflation(residuals: &[f64]) -> f64 {
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let products: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    // Fitting the levels takes some of the correlation out, and more of it from a short series.
    let bias = 8.0 / residuals.len() as f64;
    let correlation = products / squares.max(f64::MIN_POSITIVE) + bias;
    let correlation = correlation.clamp(0.0, MOST_CORRELATION);
    (1.0 + correlation) / (1.0 - correlation)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const LENGTHS: [usize; 4] = [16, 30, 60, 120];
    const TRIALS: u64 = 100;

    fn found(values: &[f64]) -> Option<Range<usize>> {
        let is_certain = |stretch: &_| compare(values, stretch, 1.0).unwrap().score >= CERTAIN;
        best_stretch(values).filter(is_certain)
    }

    fn normal(random: &mut StdRng) -> f64 {
        (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
    }

    /// How many samples come, each at a random time.
    fn count(random: &mut StdRng, mean: f64) -> f64 {
        let mut time = 0.0;
        let gaps = std::iter::repeat_with(|| -random.random::<f64>().ln());
        gaps.take_while(|gap| {
            time += gap;
            time < mean
        })
        .count() as f64
    }

    #[test]
    fn steady_noise_has_no_change() {
        type Noise = fn(&mut StdRng, usize, f64) -> f64;
        let kinds: [(&str, Noise); 6] = [
            ("rare samples", |random, _, _| count(random, 0.5)),
            ("counts", |random, _, _| count(random, 20.0)),
            ("a long tail", |random, _, _| 100.0 * normal(random).exp()),
            ("bursts", |random, _, _| if random.random_bool(0.2) { 900.0 } else { 100.0 } + 10.0 * normal(random)),
            ("a job on a timer", |random, bin, _| if bin % 6 < 2 { 500.0 } else { 100.0 } + 10.0 * normal(random)),
            ("load that wanders", |random, _, last| 500.0 + 0.6 * (last - 500.0) + 80.0 * normal(random)),
        ];
        for (kind, noise) in kinds {
            for length in LENGTHS {
                let has_change = |&seed: &u64| {
                    let (mut random, mut last) = (StdRng::seed_from_u64(seed), 500.0);
                    let next = |bin| {
                        last = noise(&mut random, bin, last);
                        last
                    };
                    found(&Vec::from_iter((0..length).map(next))).is_some()
                };
                let alarms = (0..TRIALS).filter(has_change).count();
                assert_eq!(alarms, 0, "{kind}, in {length} bins");
            }
        }
    }

    #[test]
    fn a_step_or_an_episode_is_found_where_it_is() {
        for (length, truth) in [(30, 10..30), (60, 45..60), (180, 100..120)] {
            for seed in 0..TRIALS / 5 {
                let mut random = StdRng::seed_from_u64(seed);
                let mean = |bin| if truth.contains(&bin) { 200.0 } else { 100.0 };
                let values = Vec::from_iter((0..length).map(|bin| count(&mut random, mean(bin))));
                assert_eq!(found(&values), Some(truth.clone()), "seed {seed}");
            }
        }
    }

    #[test]
    fn two_steps_do_not_hide_each_other() {
        let values = Vec::from_iter((0..360).map(|bin| f64::from(100 * (1 + bin / 120))));
        assert!([120, 240].contains(&found(&values).unwrap().start));
    }
}
