//! Where a store's files lie, and what their names say.

use std::fmt;
use std::ops::Range;

use caliper_model::Micros;
use caliper_sys::clock::HOUR;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::manifest::MAX_TIME;

/// Columns may be added within one version, but never changed.
pub const FORMAT_VERSION: u64 = 2;
const SECOND: Micros = 1_000_000;
const STAMP: &str = "%Y%m%dT%H%M%SZ";
const EXTENSION: &str = ".parquet";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StoreTable {
    Samples,
    Processes,
    Runs,
}

impl StoreTable {
    /// In the order in which they are written.
    pub const ALL: [Self; 3] = [Self::Samples, Self::Processes, Self::Runs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Processes => "processes",
            Self::Runs => "runs",
        }
    }
}

/// One day, in UTC, of one host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub date: NaiveDate,
    pub host: String,
}

impl Partition {
    pub fn of(host: &str, name: FileName) -> Self {
        let start = DateTime::from_timestamp_micros(name.start).unwrap_or_default();
        Self {
            date: start.date_naive(),
            host: host.to_owned(),
        }
    }

    /// Its path in the store.
    pub fn folder(&self, table: StoreTable) -> String {
        format!("{}/date={}/host={}", table.name(), self.date, self.host)
    }

    pub fn path(&self, table: StoreTable, name: FileName) -> String {
        format!("{}/{name}", self.folder(table))
    }
}

/// The day that a folder called `date=YYYY-MM-DD` holds.
pub fn parse_date(folder: &str) -> Option<(NaiveDate, Range<Micros>)> {
    let text = folder.strip_prefix("date=")?;
    let date = text.parse::<NaiveDate>().ok();
    let date = date.filter(|date| date.to_string() == text)?;
    let start = date.and_time(NaiveTime::MIN).and_utc().timestamp_micros();
    Some((date, start..start + 24 * HOUR))
}

/// Whether every engine reads the name back from a path as it is.
pub fn is_plain_host(host: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    host.len() <= 200 && host.starts_with(char::is_alphanumeric) && host.chars().all(is_plain)
}

/// `START-60s-SESSION-NUMBER.parquet` for an interval, and `START-1h-SESSION-FIRST-LAST.parquet`
/// for those of an hour, rolled up. No two are the same whatever the clock does: a session is
/// random for each start of an agent, which numbers its intervals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName {
    pub session: u64,
    pub first: u64,
    pub last: u64,
    pub rolled_up: bool,
    /// Both are rounded outwards, to seconds.
    pub start: Micros,
    pub end: Micros,
}

impl FileName {
    pub fn of_interval(session: u64, number: u64, time: Range<Micros>) -> Self {
        Self {
            session,
            first: number,
            last: number,
            rolled_up: false,
            start: time.start / SECOND * SECOND,
            end: (time.end + SECOND - 1) / SECOND * SECOND,
        }
    }

    /// For the rollup of the files from this one to `last`.
    pub fn through(self, last: Self) -> Self {
        Self {
            last: last.last,
            rolled_up: true,
            start: self.hour(),
            end: self.hour() + HOUR,
            ..self
        }
    }

    /// When the hour began in which all of its intervals lie.
    pub fn hour(self) -> Micros {
        self.start / HOUR * HOUR
    }

    pub fn has(self, number: u64) -> bool {
        (self.first..=self.last).contains(&number)
    }

    pub fn stem(self) -> String {
        let start = DateTime::from_timestamp_micros(self.start).unwrap_or_default();
        let start = start.format(STAMP);
        let Self { session, first, .. } = self;
        let seconds = (self.end - self.start) / SECOND;
        if self.rolled_up {
            format!("{start}-1h-{session:016x}-{first}-{}", self.last)
        } else {
            format!("{start}-{seconds}s-{session:016x}-{first}")
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::from_stem(name.strip_suffix(EXTENSION)?)
    }

    /// It takes only what [`Self::stem`] gives, so that a file has one name.
    pub fn from_stem(stem: &str) -> Option<Self> {
        let [start, length, session, first, ref rest @ ..] =
            stem.split('-').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let start = NaiveDateTime::parse_from_str(start, STAMP).ok()?;
        let start = start.and_utc().timestamp_micros();
        let seconds: u16 = match rest {
            [] => length.strip_suffix('s')?.parse().ok()?,
            _ => 3600,
        };
        let name = Self {
            session: u64::from_str_radix(session, 16).ok()?,
            first: first.parse().ok()?,
            last: rest.first().unwrap_or(&first).parse().ok()?,
            rolled_up: !rest.is_empty(),
            start,
            end: start + Micros::from(seconds) * SECOND,
        };
        let is_sound = (0..MAX_TIME).contains(&start)
            && name.first <= name.last
            && name.end <= name.hour() + HOUR;
        (is_sound && name.stem() == stem).then_some(name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{EXTENSION}", self.stem())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn a_name_reads_back_and_covers_its_time(
            session: u64, number in 0..u64::MAX - 9, hour in 0..999_999i64, a in 0..HOUR, b in 0..HOUR,
        ) {
            let time = hour * HOUR + a.min(b)..hour * HOUR + a.max(b) + 1;
            let name = FileName::of_interval(session, number, time.clone());
            prop_assert!(name.start <= time.start && time.end <= name.end);
            let rollup = name.through(FileName { last: number + 9, ..name });
            for name in [name, rollup] {
                prop_assert_eq!(FileName::parse(&name.to_string()), Some(name));
            }
        }

        #[test]
        fn only_one_spelling_of_a_name_is_taken(
            text in "20[0-9]{2}[01][0-3][0-3][0-9]T[0-2][0-9]0000Z-[+0]?(1h|[0-9]{1,4}s)-[0-9aA]{15,16}(-[+0-9]{1,2}){1,3}\\.parquet",
        ) {
            prop_assert!(FileName::parse(&text).is_none_or(|name| name.to_string() == text));
        }
    }
}
