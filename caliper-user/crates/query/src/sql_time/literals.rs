//! Times and intervals, as people write them.

use std::sync::LazyLock;

use caliper_model::Micros;
use chrono::{FixedOffset, NaiveDate, NaiveTime};
use regex::Regex;

const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// A date, perhaps with a time of day and an offset. With no offset it is in UTC, as the tables are.
pub fn parse_time(text: &str) -> Result<Micros, String> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)";
        let zone = r"(?:Z|UTC|GMT|([+-]\d\d)(?::?(\d\d))?)";
        let form = format!(r"(?i-u)^(\d{{4}}-\d\d?-\d\d?)(?:[T ]{clock} ?{zone}?)?$");
        Regex::new(&form).expect("it is a constant")
    });
    let parse = || {
        let found = FORM.captures(text.trim())?;
        let part = |index, absent| found.get(index).map_or(absent, |part| part.as_str());
        let date = NaiveDate::parse_from_str(&found[1], "%Y-%m-%d").ok()?;
        let clock = (["%H:%M:%S%.f", "%H:%M"].iter())
            .find_map(|form| NaiveTime::parse_from_str(part(2, "0:00"), form).ok())?;
        let offset = format!("{}:{}", part(3, "+00"), part(4, "00"));
        let offset: FixedOffset = offset.parse().ok()?;
        let time = date.and_time(clock).and_local_timezone(offset).single()?;
        Some(time.timestamp_micros())
    };
    parse().ok_or_else(|| {
        format!(
            "'{text:.80}' is not a time such as '2026-03-01T14:30:00Z', \
             '2026-03-01 15:30:00.25+01:00' or '2026-03-01'"
        )
    })
}

/// Months differ in length, so they are kept apart. In UTC, days do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i64,
    pub nanos: i64,
}

impl Interval {
    /// One of a unit, by any of its names.
    pub fn unit(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let singular = name.strip_suffix('s').filter(|stem| stem.len() > 1);
        let (months, nanos) = match singular.unwrap_or(&name) {
            "ns" | "nanosecond" => (0, 1),
            "us" | "usec" | "microsecond" => (0, 1000),
            "ms" | "msec" | "millisecond" => (0, 1_000_000),
            "s" | "sec" | "second" => (0, SECOND),
            "m" | "min" | "minute" => (0, 60 * SECOND),
            "h" | "hr" | "hour" => (0, 3600 * SECOND),
            "d" | "day" => (0, DAY),
            "w" | "week" => (0, 7 * DAY),
            "mo" | "mon" | "month" => (1, 0),
            "q" | "quarter" => (3, 0),
            "y" | "yr" | "year" => (12, 0),
            _ => return None,
        };
        Some(Self { months, nanos })
    }

    /// `5 minutes`, `1h30m`, `-1.5 hours` or `1 day 02:30:00`.
    pub fn parse(text: &str) -> Result<Self, String> {
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            let number = r"\d+(?:\.\d+)?";
            let clock = format!(r"(\d+):(\d\d)(?::({number}))?");
            let term = format!(r"(?i-u)^[\s,]*([+-]?)(?:{clock}|({number})\s*([a-z]+))");
            Regex::new(&term).expect("it is a constant")
        });
        let parse = || {
            let (mut rest, mut sum) = (text.trim(), None);
            while !rest.is_empty() {
                let term = TERM.captures(rest)?;
                let unit = term.get(6).map_or("", |unit| unit.as_str());
                for (index, unit) in [(2, "h"), (3, "m"), (4, "s"), (5, unit)] {
                    if let Some(number) = term.get(index) {
                        let part = Self::unit(unit)?.times(&term[1], number.as_str())?;
                        sum = Some(part.plus(sum.unwrap_or_default())?);
                    }
                }
                rest = &rest[term[0].len()..];
            }
            sum
        };
        parse().ok_or_else(|| {
            format!(
                "'{text:.80}' is not an interval such as '5 minutes', '1.5h' or '1 day 02:30:00', \
                 of whole months and up to 100000 days"
            )
        })
    }

    /// In integers, since a float cannot hold a year's nanoseconds.
    fn times(self, sign: &str, number: &str) -> Option<Self> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{sign}{whole}{fraction}").parse().ok()?;
        let scale = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
        let months = digits.checked_mul(self.months.into())?;
        let nanos = digits.checked_mul(self.nanos.into())?;
        (months % scale == 0).then_some(Self {
            months: (months / scale).try_into().ok()?,
            nanos: (nanos / scale).try_into().ok()?,
        })
    }

    fn plus(self, other: Self) -> Option<Self> {
        let within = |sum: Option<i64>, most: i64| sum.filter(|sum| (-most..=most).contains(sum));
        Some(Self {
            months: within(self.months.checked_add(other.months), 12_000)?,
            nanos: within(self.nanos.checked_add(other.nanos), 100_000 * DAY)?,
        })
    }

    pub fn negated(self) -> Self {
        Self {
            months: -self.months,
            nanos: -self.nanos,
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, SecondsFormat};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_time_has_many_spellings() {
        for text in [
            "2026-03-01T12:00:00Z",
            "2026-03-01t12:00:00.000000999z",
            "2026-03-01 12:00",
            "2026-3-1 12:00:00 UTC",
            "2026-03-01 13:00:00+01",
            "2026-03-01T8:30-0330",
            "2026-03-01 11:30:00 -00:30",
        ] {
            assert_eq!(parse_time(text), Ok(1_772_366_400_000_000), "{text}");
        }
        for text in [
            "",
            "12:00",
            "2026-02-30",
            "2026-03-01 12:00 CET",
            "2026-03-01 25:00",
        ] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_interval_is_the_sum_of_its_terms() {
        for (text, months, nanos) in [
            ("1h30m", 0, 5400 * SECOND),
            ("1.5 Hours", 0, 5400 * SECOND),
            ("-01:30", 0, -5400 * SECOND),
            ("1 day, -0:00:00.5", 0, DAY - SECOND / 2),
            ("1.5 years 2ms", 18, 2_000_000),
        ] {
            assert_eq!(Interval::parse(text), Ok(Interval { months, nanos }));
        }
        for text in ["", "5", "hour", "1.5 months", "1 fortnight", "999999 days"] {
            assert!(Interval::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn rfc_3339_is_read_in_every_zone(micros in 0..4_000_000_000_000_000i64, minutes in -1439..1440) {
            let zone = FixedOffset::east_opt(60 * minutes).unwrap();
            let time = DateTime::from_timestamp_micros(micros).unwrap().with_timezone(&zone);
            prop_assert_eq!(parse_time(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)), Ok(micros));
        }

        #[test]
        fn no_interval_overflows(text in "(-?[0-9]{1,40}(\\.[0-9]{1,40})? ?(ns|d|y) ?){1,3}") {
            if let Ok(interval) = Interval::parse(&text) {
                prop_assert!(interval.negated().nanos.abs() <= 100_000 * DAY);
            }
        }
    }
}
