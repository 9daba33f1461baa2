//! `--since` and `--until`.

use std::ops::Range;
use std::str::FromStr;

use caliper_model::{Micros, Run};
use caliper_plan::quantity::Quantity;
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeZone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(Micros),
    /// This long after the start of each run.
    IntoRun(Micros),
}

/// From `since`, up to but not including `until`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Moment {
    /// Ages and times of day count from `now`, and its zone is the local one.
    pub fn parse<Z: TimeZone>(text: &str, now: &DateTime<Z>) -> Result<Self, String> {
        let text = text.trim();
        let moment = if let Some(offset) = text.strip_prefix('+') {
            match Quantity::parse(offset) {
                Some(Quantity::Number(seconds)) => Some(Self::IntoRun((seconds * 1e6) as Micros)),
                other => micros(other).map(Self::IntoRun),
            }
        } else if let Some(age) = micros(Quantity::parse(text)) {
            Some(Self::At(now.timestamp_micros().saturating_sub(age)))
        } else if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            Some(Self::At(time.timestamp_micros()))
        } else if let Some(local) = local_time(text, now.date_naive()) {
            let time = now.timezone().from_local_datetime(&local).earliest();
            let time = time.ok_or("the clocks skipped that time in this time zone")?;
            Some(Self::At(time.timestamp_micros()))
        } else {
            None
        };
        moment.ok_or_else(|| {
            "give an offset into the run (+5s), an age (24h), a local date or time \
             (2026-03-01, 14:30, '2026-03-01 14:30'), or RFC 3339 (2026-03-01T14:30:00Z)"
                .to_owned()
        })
    }

    pub fn in_run(self, run: &Run) -> Micros {
        match self {
            Self::At(time) => time,
            Self::IntoRun(offset) => run.start.saturating_add(offset),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, &Local::now())
    }
}

impl TimeRange {
    pub fn is_unbounded(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    /// Whether it ends before it starts, whatever the run.
    pub fn is_backwards(&self) -> bool {
        matches!((self.since, self.until),
            (Some(Moment::At(since)), Some(Moment::At(until)))
            | (Some(Moment::IntoRun(since)), Some(Moment::IntoRun(until))) if until <= since)
    }

    pub fn in_run(&self, run: &Run) -> Range<Micros> {
        self.since.map_or(Micros::MIN, |moment| moment.in_run(run))
            ..self.until.map_or(Micros::MAX, |moment| moment.in_run(run))
    }

    /// All that it may take in, whenever the runs started.
    pub fn in_any_run(&self) -> Range<Micros> {
        let is_offset = |moment| matches!(moment, Some(Moment::IntoRun(_)));
        if is_offset(self.since) || is_offset(self.until) {
            return Micros::MIN..Micros::MAX;
        }
        self.in_run(&Run::default())
    }

    /// For how much of the time that it takes in a run was measuring. An agent's may have gaps.
    pub fn measured(&self, run: &Run) -> Micros {
        let (range, covered) = (self.in_run(run), self.covered(run));
        let lengths = run.intervals.iter().map(|part| match part.rolled_up_at {
            Some(time) if range.contains(&time) => part.end.saturating_sub(part.start).max(0),
            Some(_) => 0,
            None => (part
                .end
                .min(range.end)
                .saturating_sub(part.start.max(range.start)))
            .max(0),
        });
        (lengths.reduce(Micros::saturating_add)).unwrap_or(covered.end - covered.start)
    }

    /// The part of a run that it takes in.
    pub fn covered(&self, run: &Run) -> Range<Micros> {
        let (range, end) = (self.in_run(run), run.end.max(run.start));
        let start = range.start.clamp(run.start, end);
        start..range.end.clamp(start, end)
    }

    /// Whether it takes in any of the time from `start` to `end` of `run`.
    pub fn overlaps(&self, run: &Run, start: Micros, end: Micros) -> bool {
        let range = self.in_run(run);
        !range.is_empty() && start < range.end && range.start <= end
    }
}

fn micros(quantity: Option<Quantity>) -> Option<Micros> {
    match quantity? {
        Quantity::Nanoseconds(ns) => Some((ns / 1e3).round() as Micros),
        _ => None,
    }
}

fn local_time(text: &str, today: NaiveDate) -> Option<NaiveDateTime> {
    let date = |text| NaiveDate::parse_from_str(text, "%Y-%m-%d").ok();
    let time = |text| {
        ["%H:%M:%S%.f", "%H:%M"]
            .iter()
            .find_map(|form| NaiveTime::parse_from_str(text, form).ok())
    };
    match text.split_once(['T', ' ']) {
        Some((day, clock)) => Some(date(day)?.and_time(time(clock)?)),
        None => (date(text).map(|day| day.and_time(NaiveTime::MIN)))
            .or_else(|| Some(today.and_time(time(text)?))),
    }
}
