//! Divides the selected time into bins of a round length.

use std::ops::Range;

use caliper_model::{Micros, Run};

use crate::profile::Profile;

const SECOND: Micros = 1_000_000;
const HOUR: Micros = 3600 * SECOND;
/// In a shorter bin, the scheduler's own rhythm would show.
const SHORTEST: Micros = SECOND / 10;
const MOST_BINS: u64 = 360;
/// Fewer have no shape.
const FEWEST_BINS: usize = 12;
const SAMPLES_PER_BIN: u64 = 8;

pub struct Bins {
    start: Micros,
    width: Micros,
    /// For how long each was measured, summed over the hosts. It is 0 for one with too little of that.
    pub measured: Vec<Micros>,
    /// From the first moment that was measured to the last.
    pub time: Range<Micros>,
    /// Whether it is an agent's, whose moments are times of day and not offsets.
    pub is_continuous: bool,
}

impl Bins {
    /// `None` if the time is too short, or is that of runs which have nothing to do with each other.
    pub fn new(profile: &Profile, samples: u64) -> Option<Self> {
        let is_continuous = profile.runs().all(|run| !run.intervals.is_empty());
        if !is_continuous && profile.runs().count() != 1 {
            return None;
        }
        let stretches = Vec::from_iter(profile.runs().flat_map(|run| stretches(profile, run)));
        let first = stretches.iter().map(|(time, _)| time.start).min()?;
        let last = stretches.iter().map(|(time, _)| time.end).max()?;
        let is_rolled_up = stretches.iter().any(|(_, is_rolled_up)| *is_rolled_up);
        let most = (samples / SAMPLES_PER_BIN).clamp(1, MOST_BINS) as Micros;
        let least = if is_rolled_up { HOUR } else { SHORTEST };
        let width = round_up(((last - first) / most).max(least));
        let origin = if is_continuous {
            0
        } else {
            profile.runs().next()?.start
        };
        let start = first - (first - origin) % width;
        let mut measured = vec![0; ((last - start + width - 1) / width) as usize];
        for (time, _) in stretches {
            let touched = (time.start - start) / width..=(time.end - 1 - start) / width;
            for bin in touched {
                let from = start + bin * width;
                let own = time.end.min(from + width) - time.start.max(from);
                measured[bin as usize] = own.saturating_add(measured[bin as usize]);
            }
        }
        for own in measured.iter_mut().filter(|own| **own < width / 2) {
            *own = 0;
        }
        (measured.iter().filter(|&&own| own > 0).count() >= FEWEST_BINS).then_some(Self {
            start,
            width,
            measured,
            time: first..last,
            is_continuous,
        })
    }

    /// The bin of a moment, if that bin counts.
    pub fn of(&self, time: Micros) -> Option<usize> {
        let bin = usize::try_from((time - self.start).div_euclid(self.width)).ok()?;
        (*self.measured.get(bin)? > 0).then_some(bin)
    }

    pub fn start_of(&self, bin: usize) -> Micros {
        self.start + bin as Micros * self.width
    }
}

/// The selected times during which a run was measuring, each with whether it was rolled up.
fn stretches(profile: &Profile, run: &Run) -> Vec<(Range<Micros>, bool)> {
    let selected = profile.selection.time;
    let (range, covered) = (selected.in_run(run), selected.covered(run));
    let parts = run.intervals.iter().filter_map(|part| {
        let (start, end) = (part.start.max(run.start), part.end.min(run.end));
        match part.rolled_up_at {
            Some(time) => range.contains(&time).then_some((start..end, true)),
            None => Some((start.max(range.start)..end.min(range.end), false)),
        }
    });
    let whole = run.intervals.is_empty().then_some((covered, false));
    (parts.chain(whole).filter(|(time, _)| !time.is_empty())).collect()
}

/// The next length that people count time in.
fn round_up(width: Micros) -> Micros {
    const TENTHS: [Micros; 15] = [
        1, 2, 5, 10, 20, 50, 100, 150, 300, 600, 1200, 3000, 6000, 9000, 18_000,
    ];
    let mut lengths = TENTHS.into_iter().map(|tenths| tenths * SHORTEST);
    (lengths.find(|&length| length >= width)).unwrap_or((width + HOUR - 1) / HOUR * HOUR)
}
