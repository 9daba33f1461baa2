//! How far from the truth chance takes a mean, in its own standard errors.

use std::f64::consts::FRAC_PI_2;

/// With this many degrees of freedom, Student's distribution is the normal one to within 1%.
pub const MANY: usize = 1000;

/// The value that Student's t passes, in either direction, with this chance.
pub fn quantile(chance: f64, degrees: usize) -> f64 {
    let degrees = degrees.clamp(1, MANY);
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

/// The value that the t of `count` observations passes with this chance *at any count*, so that
/// one may look after each observation and stop at will. Too few observations have none.
///
/// It is the t at which a Bayes factor reaches `1 / chance`: that of a mean drawn from a normal
/// prior against a mean of zero, with the scale left free. Where the mean is zero the factor is a
/// martingale, so by Ville's inequality it ever gets there with at most that chance.
pub fn sequential_quantile(chance: f64, count: usize) -> Option<f64> {
    /// The prior's variance, in those of one observation. A wider one decides sooner on a quiet
    /// machine, and later on a busy one.
    const PRIOR: f64 = 9.0;
    let count = count as f64;
    let width = 1.0 + count * PRIOR;
    let bar = (width.sqrt() / chance).powf(2.0 / count);
    (bar < width).then(|| ((count - 1.0) * (bar - 1.0) / (1.0 - bar / width)).sqrt())
}

#[cfg(test)]
mod tests {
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
}
