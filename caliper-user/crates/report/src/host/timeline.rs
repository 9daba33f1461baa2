//! The selected samples over time, on one line.

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_profile::Queries;
use unicode_width::UnicodeWidthStr;

use super::changes::{Narrator, headline, verb};
use crate::shorten;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NOTHING: char = '_';
const UNMEASURED: char = '·';
const FEWEST_BARS: usize = 12;
const MOST_BARS: usize = 40;

/// At most `width` columns: a sparkline, its peak, and the change if there was one. `None` if the
/// samples have no shape.
pub fn timeline(profile: &dyn Queries, width: usize) -> Result<Option<String>> {
    let Some(timeline) = profile.timeline()? else {
        return Ok(None);
    };
    let narrator = Narrator { profile, timeline };
    let change = timeline.change().map(|change| {
        let most = headline(&change);
        let name = narrator.name(most.quantity);
        sanitize(&format!(
            "; {} {name} {}",
            narrator.when(&change),
            verb(most)
        ))
        .into_owned()
    });
    let change = change.unwrap_or_default();
    let totals = Vec::from_iter(timeline.totals());
    let words = |peak| sanitize(&format!(" up to {}", narrator.level(peak))).into_owned();
    let highest = totals.iter().map(|total| total.1).fold(0.0, f64::max);
    let room = width.saturating_sub(words(highest).width() + change.width());
    let levels = levels(&totals, room.clamp(FEWEST_BARS, MOST_BARS));
    let peak = levels.iter().flatten().copied().fold(0.0, f64::max);
    let bars = String::from_iter(levels.iter().map(|&level| bar(level, peak)));
    let mut line = format!("{bars}{}{change}", words(peak));
    if line.width() > width && !change.is_empty() {
        line = format!("{bars}{}", change.trim_start_matches(';'));
    }
    Ok(Some(shorten::end_cut(&line, width)))
}

/// The mean of each bar's bins. Each bar has as many bins as the next, but for the last.
fn levels(totals: &[(usize, f64)], most: usize) -> Vec<Option<f64>> {
    let (first, last) = (totals[0].0, totals[totals.len() - 1].0);
    let per_bar = (last + 1 - first).div_ceil(most);
    let mut sums = vec![(0.0, 0.0); (last - first) / per_bar + 1];
    for (bin, total) in totals {
        let (sum, count) = &mut sums[(bin - first) / per_bar];
        *sum += total;
        *count += 1.0;
    }
    let mean = |(sum, count): (f64, f64)| (count > 0.0).then(|| sum / count);
    sums.into_iter().map(mean).collect()
}

fn bar(level: Option<f64>, peak: f64) -> char {
    match level {
        None => UNMEASURED,
        Some(0.0) => NOTHING,
        Some(level) => BARS[((level / peak * 8.0).ceil() as usize).clamp(1, 8) - 1],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_start_from_zero_and_tell_idle_time_from_a_gap() {
        let totals = [(2, 8.0), (3, 8.0), (4, 3.0), (5, 5.0), (8, 0.0), (10, 0.01)];
        let bars = levels(&totals, 5).into_iter().map(|level| bar(level, 8.0));
        assert_eq!(String::from_iter(bars), "█▄·_▁");
    }
}
