//! The words for a change, and for its moment.

use caliper_model::{Micros, Unit};
use caliper_plan::quantity::format_bytes;
use caliper_profile::Profile;
use caliper_profile::host::Gauge;
use caliper_profile::timeline::{Change, Difference, Quantity, Timeline};
use chrono::{DateTime, SecondsFormat};

use super::troubles::cgroup_name;
use crate::numbers::count;
use crate::shorten;

pub struct Narrator<'a> {
    pub profile: &'a Profile,
    pub timeline: &'a Timeline,
}

impl Narrator<'_> {
    /// As `--since` takes it.
    pub fn option(&self, time: Micros) -> String {
        if self.timeline.bins.is_continuous {
            let time = DateTime::from_timestamp_micros(time).unwrap_or_default();
            return time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
        }
        let start = self.profile.runs().next().map_or(0, |run| run.start);
        format!("+{}s", (time - start) as f64 / 1e6)
    }

    /// `+2.5s`, or `14:30:00 UTC` with the day if the timeline has several.
    pub fn moment(&self, time: Micros) -> String {
        let bins = &self.timeline.bins;
        if !bins.is_continuous {
            return self.option(time);
        }
        let utc = |time| DateTime::from_timestamp_micros(time).unwrap_or_default();
        let is_one_day = utc(bins.time.start).date_naive() == utc(bins.time.end).date_naive();
        let form = if is_one_day {
            "%H:%M:%S%.f UTC"
        } else {
            "%Y-%m-%d %H:%M:%S%.f UTC"
        };
        utc(time).format(form).to_string()
    }

    /// `at +2s`, or `from +2s to +5s`.
    pub fn when(&self, change: &Change) -> String {
        let start = self.moment(change.start);
        match change.end {
            None => format!("at {start}"),
            Some(end) => format!(
                "from {} to {}",
                start.trim_end_matches(" UTC"),
                self.moment(end)
            ),
        }
    }

    pub fn name(&self, quantity: Quantity) -> String {
        let catalog = &self.profile.catalog;
        match quantity {
            Quantity::Total => "the total".into(),
            Quantity::Cgroup(id) => cgroup_name(&catalog.cgroups[id].path),
            Quantity::Program(id) => shorten::end_cut(&catalog.processes[id].image.name, 40),
            Quantity::Function(id) => shorten::function(catalog.name_of(id), 60),
            Quantity::Gauge(Gauge::Throttled) => "throttling".into(),
            Quantity::Gauge(Gauge::Steal) => "steal".into(),
            Quantity::Gauge(Gauge::MemoryPressure) => "memory pressure".into(),
            Quantity::Gauge(Gauge::IoPressure) => "I/O pressure".into(),
            Quantity::Gauge(Gauge::Waiting) => "waiting for a CPU".into(),
        }
    }

    /// `the function parse grew from 0.10 to 0.95 CPUs`.
    pub fn describe(&self, difference: &Difference) -> String {
        let (kind, whole) = match difference.quantity {
            Quantity::Total => ("", None),
            Quantity::Cgroup(_) => ("the cgroup ", None),
            Quantity::Program(_) => ("the program ", None),
            Quantity::Function(_) => ("the function ", None),
            Quantity::Gauge(Gauge::Waiting) => ("", Some("the runnable time")),
            Quantity::Gauge(_) => ("", Some("the time")),
        };
        let (before, after) = (difference.before, difference.after);
        let levels = match whole {
            Some(whole) => format!("{:.0}% to {:.0}% of {whole}", 100.0 * before, 100.0 * after),
            None => format!("{} to {}", self.number(before), self.level(after)),
        };
        let name = self.name(difference.quantity);
        format!("{kind}{name} {} from {levels}", verb(difference))
    }

    /// `0.95 CPUs`, or `1,200 page-faults a second`.
    pub fn level(&self, rate: f64) -> String {
        let event = &self.profile.catalog.events[self.timeline.event];
        let each = if self.profile.host.cpus.len() > 1 {
            " per host"
        } else {
            ""
        };
        match event.unit {
            Unit::Ns => format!("{} CPUs{each}", self.number(rate)),
            Unit::Events | Unit::Bytes => {
                format!("{} {} a second{each}", self.number(rate), event.name)
            }
        }
    }

    fn number(&self, rate: f64) -> String {
        match self.profile.catalog.events[self.timeline.event].unit {
            Unit::Ns => format!("{rate:.2}"),
            Unit::Events => count((rate * 1e9).round() as u64),
            Unit::Bytes => format_bytes((rate * 1e9).round() as u64),
        }
    }
}

pub fn verb(difference: &Difference) -> &'static str {
    if difference.has_grown() {
        "grew"
    } else {
        "shrank"
    }
}

/// The difference that says most in a few words: a cause if one is known, and else the finest thing
/// that has most of the change.
pub fn headline(change: &Change) -> &Difference {
    let largest = change.differences[0].size;
    let rank = |difference: &&Difference| {
        let is_large = difference.size >= 0.7 * largest;
        let kind = match difference.quantity {
            Quantity::Gauge(Gauge::Throttled | Gauge::Steal)
                if difference.size >= largest / 2.0 =>
            {
                0
            }
            Quantity::Gauge(Gauge::Waiting) if is_large && !has_more_work(change) => 1,
            Quantity::Function(_) if is_large => 2,
            Quantity::Program(_) if is_large => 3,
            Quantity::Cgroup(_) if is_large => 4,
            Quantity::Total => 5,
            _ => 6,
        };
        (kind, !difference.has_grown())
    };
    (change.differences.iter().min_by_key(rank)).unwrap_or(&change.differences[0])
}

/// More work makes threads wait for each other, so that the waiting is an effect and no cause.
fn has_more_work(change: &Change) -> bool {
    let mut all = change.differences.iter();
    all.any(|of| of.has_grown() && !matches!(of.quantity, Quantity::Gauge(_)))
}
