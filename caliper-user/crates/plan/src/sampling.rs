//! `-s PERIOD[,VARIATION[,EVENT]]`.

use anyhow::Result;
use caliper_base::error::usage;

use super::event::{Class, EventName, split_list};
use super::quantity::{Quantity, check_length, parse_size};

const FORM: &str =
    "the form is PERIOD[,VARIATION[,EVENT]], as in 1ms or 99Hz,10% or 500000,5%,cycles";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(f64),
    Nanoseconds(f64),
    Bytes(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variation {
    Absolute(Amount),
    Percent(f64),
}

/// A sampling spec. A field that was left empty is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub period: Option<Amount>,
    pub variation: Option<Variation>,
    pub event: Option<EventName>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        check_length(text)?;
        let fields = split_list(text);
        if fields.len() > 3 {
            return Err(usage(format!("`{text}` has more than three fields"), FORM));
        }
        let field = |index: usize| fields.get(index).copied().filter(|field| !field.is_empty());
        if field(1).is_some_and(|group| group.len() == 3 && group.bytes().all(|b| b == b'0')) {
            return Err(usage(
                format!("`{text}` seems to group digits with commas"),
                format!("write 500000 or 500_000: {FORM}"),
            ));
        }
        Ok(Self {
            period: field(0).map(parse_period).transpose()?,
            variation: field(1).map(parse_variation).transpose()?,
            event: field(2).map(EventName::parse).transpose()?,
        })
    }

    /// This spec, with its empty fields taken from a weaker one where they still make sense.
    pub fn over(&self, weaker: &Self) -> Self {
        let event = match (&self.event, self.period) {
            (Some(event), _) => Some(event.clone()),
            // A time asks for the clock.
            (None, Some(Amount::Nanoseconds(_))) => weaker
                .event
                .clone()
                .filter(|event| event.definition.class == Class::Clock),
            (None, _) => weaker.event.clone(),
        };
        let merged = Self {
            period: self.period.or(weaker.period),
            variation: None,
            event,
        };
        // A count of one event says nothing about another, and a time suits only those that measure it.
        let carries_over = |amount: &Amount| match amount {
            Amount::Count(_) | Amount::Bytes(_) => merged.event_name() == weaker.event_name(),
            Amount::Nanoseconds(_) => merged
                .event
                .as_ref()
                .is_none_or(|event| matches!(event.definition.class, Class::Clock | Class::Cycles)),
        };
        let variation = weaker.variation.filter(|variation| match variation {
            Variation::Absolute(amount) => carries_over(amount),
            Variation::Percent(_) => true,
        });
        Self {
            period: self.period.or(weaker.period.filter(carries_over)),
            variation: self.variation.or(variation),
            event: merged.event.clone(),
        }
    }

    /// Without an event, a time is on the CPU clock and a count is of cycles.
    pub fn event_name(&self) -> &str {
        match (&self.event, self.period) {
            (Some(event), _) => &event.definition.name,
            (None, Some(Amount::Nanoseconds(_))) => "cpu-clock",
            (None, _) => "cycles",
        }
    }
}

fn parse_period(text: &str) -> Result<Amount> {
    match Quantity::parse(text) {
        Some(Quantity::Number(0.0) | Quantity::Nanoseconds(0.0) | Quantity::Hertz(0.0)) => {
            Err(usage(
                format!("the period cannot be {text}"),
                "give a period above zero, such as 1ms or 99Hz",
            ))
        }
        Some(Quantity::Number(count)) if count.fract() == 0.0 => Ok(Amount::Count(count)),
        Some(Quantity::Nanoseconds(ns)) => Ok(Amount::Nanoseconds(ns)),
        Some(Quantity::Hertz(hz)) => Ok(Amount::Nanoseconds(1e9 / hz)),
        None if let Some(bytes) = parse_size(text) => Ok(Amount::Bytes(bytes as f64)),
        _ => Err(misplaced(
            text,
            "a period",
            "give a whole count of events (500000), a time (250us, 1ms) or a rate (99Hz)",
        )),
    }
}

fn parse_variation(text: &str) -> Result<Variation> {
    match Quantity::parse(text) {
        Some(Quantity::Number(count)) if count.fract() == 0.0 => {
            Ok(Variation::Absolute(Amount::Count(count)))
        }
        Some(Quantity::Nanoseconds(ns)) => Ok(Variation::Absolute(Amount::Nanoseconds(ns))),
        Some(Quantity::Percent(share)) if share < 100.0 => Ok(Variation::Percent(share)),
        _ => Err(misplaced(
            text,
            "a variation",
            "give a share of the period below 100% (10%), a whole count or a time",
        )),
    }
}

fn misplaced(text: &str, expected: &str, advice: &str) -> anyhow::Error {
    let hint = match EventName::parse(text) {
        Ok(_) => format!("the event is the third field, as in -s ,,{text}"),
        Err(_) => advice.to_owned(),
    };
    usage(format!("`{text}` is not {expected}"), hint)
}
