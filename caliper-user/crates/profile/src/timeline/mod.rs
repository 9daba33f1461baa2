//! The selected samples over time, the moment at which they changed, and what changed at it.

mod bins;
mod series;
mod shift;

use std::ops::Range;

use anyhow::Result;
use caliper_model::{EventKind, Micros};

pub use self::bins::Bins;
pub use self::series::Quantity;
use self::series::Series;
use self::shift::{CERTAIN, LIKELY, Shift};
use crate::host::Gauge;
use crate::ids::EventId;
use crate::profile::Profile;
use crate::sample::Sample;

/// A difference matters if it is this much of the total, and this much of the thing's own level.
const OF_TOTAL: f64 = 0.1;
const OF_ITSELF: f64 = 0.2;

pub struct Timeline {
    pub event: EventId,
    pub bins: Bins,
    /// The total first.
    series: Vec<Series>,
}

/// A stretch of time that differs from the rest.
pub struct Change {
    pub start: Micros,
    /// `None` if it lasted.
    pub end: Option<Micros>,
    /// Never empty. The largest comes first, and gauges after samples.
    pub differences: Vec<Difference>,
}

/// Samples are in weight for each nanosecond of a host's, which for CPU time is CPUs.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub quantity: Quantity,
    pub before: f64,
    pub after: f64,
    /// As a share of the total, or of the whole that a gauge is a part of.
    pub size: f64,
}

impl Timeline {
    /// Of the first event, whose samples `read` streams. `None` if they have no shape.
    pub fn new(
        profile: &Profile,
        read: impl FnOnce(EventId, &mut dyn FnMut(Sample)) -> Result<()>,
    ) -> Result<Option<Self>> {
        let Some((event, measured)) = profile.catalog.events.iter().next() else {
            return Ok(None);
        };
        // Phases take turns, and a wait has a length and not a moment.
        let has_turns = profile.sampled(event).any(|run| run.phase.is_some());
        if has_turns || measured.kind == EventKind::Waits {
            return Ok(None);
        }
        let view = profile.view(event);
        let Some(bins) = Bins::new(profile, view.total.samples) else {
            return Ok(None);
        };
        let mut series = series::of_samples(&view, &bins, |take| read(event, take))?;
        series.extend(series::of_gauges(&profile.host.points, &bins));
        Ok(Some(Self {
            event,
            bins,
            series,
        }))
    }

    /// The total of each bin that was measured, after the number of that bin.
    pub fn totals(&self) -> impl Iterator<Item = (usize, f64)> {
        let total = &self.series[0];
        total.bins.iter().copied().zip(total.values.iter().copied())
    }

    /// The largest, if there is any. Samples tell its time more finely than the host's readings do.
    pub fn change(&self) -> Option<Change> {
        let candidates = self.series.iter().filter_map(|series| {
            let stretch = series.best_stretch(self.least_difference(series))?;
            let difference = self.difference(series, &stretch, CERTAIN)?;
            Some((difference, stretch))
        });
        let (_, stretch) = candidates.min_by(|a, b| a.0.order(&b.0))?;
        let all = self.series.iter();
        let mut differences =
            Vec::from_iter(all.filter_map(|series| self.difference(series, &stretch, LIKELY)));
        differences.sort_by(Difference::order);
        Some(Change {
            start: self.bins.start_of(stretch.start),
            end: (stretch.end < self.bins.measured.len()).then(|| self.bins.start_of(stretch.end)),
            differences,
        })
    }

    /// No smaller difference can matter, whatever the stretch.
    fn least_difference(&self, series: &Series) -> f64 {
        match series.quantity {
            Quantity::Gauge(_) => OF_TOTAL / 2.0,
            _ => OF_TOTAL * self.series[0].mean(),
        }
    }

    fn difference(&self, series: &Series, bins: &Range<usize>, score: f64) -> Option<Difference> {
        let larger = |shift: &Shift| shift.inside.max(shift.outside);
        let shift = series.compare(bins).filter(|shift| shift.score >= score)?;
        let (whole, least) = match series.quantity {
            Quantity::Gauge(Gauge::Steal) => (1.0, OF_TOTAL / 2.0),
            Quantity::Gauge(_) => (1.0, OF_TOTAL),
            _ => (larger(&self.series[0].compare(bins)?), OF_TOTAL),
        };
        let amount = (shift.inside - shift.outside).abs();
        (amount >= least * whole && amount >= OF_ITSELF * larger(&shift)).then_some(Difference {
            quantity: series.quantity,
            before: shift.outside,
            after: shift.inside,
            size: (amount / whole).min(1.0),
        })
    }
}

impl Difference {
    pub fn has_grown(&self) -> bool {
        self.after > self.before
    }

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        let is_gauge = |of: &Self| matches!(of.quantity, Quantity::Gauge(_));
        (is_gauge(self).cmp(&is_gauge(other))).then(other.size.total_cmp(&self.size))
    }
}
