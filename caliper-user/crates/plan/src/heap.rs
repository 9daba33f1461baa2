//! What a heap profile samples.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::{ALLOCATED, LIVE, Note, PAGE_FAULTS, Unit};

use super::event::{EventName, EventSpec};
use super::machine::Use;
use super::measurement::Measurement;
use super::quantity::Quantity;
use super::sampling::{Amount, Spec};
use super::{Machine, Plan, Sampler, SamplerKind};

pub const USUAL_PERIOD_KIB: u32 = 512;
const USUAL_PERIOD: f64 = (USUAL_PERIOD_KIB << 10) as f64;
const LONGEST_PERIOD: f64 = (1u64 << 36) as f64;
/// For a target that was running before Caliper came.
const USUAL_MAX_SLOWDOWN: f64 = 0.05;
/// With pages of 4 KiB, as far apart as allocations usually are.
const FAULT_PERIOD: u64 = 128;

/// What the options say about the probes' cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MaxSlowdown {
    #[default]
    Unlimited,
    /// Nothing, but the target is not Caliper's own.
    Usual,
    /// 1 is twice as slow.
    Given(f64),
}

impl MaxSlowdown {
    pub fn parse(text: &str) -> Result<Self> {
        match Quantity::parse(text) {
            Some(Quantity::Percent(percent)) if percent >= 0.1 => Ok(Self::Given(percent / 100.0)),
            _ if text.trim().eq_ignore_ascii_case("none") => Ok(Self::Unlimited),
            _ => Err(usage(
                format!("`{text}` is not a percentage of at least 0.1%"),
                "give one such as 5%, or `none` to see every call whatever that costs",
            )),
        }
    }
}

/// What the probes in allocators need to know of a plan.
#[derive(Clone, Copy, Debug)]
pub struct HeapPlan {
    /// The mean bytes between samples.
    pub period: u64,
    pub max_slowdown: Option<f64>,
}

impl Plan {
    pub fn heap(&self) -> Option<HeapPlan> {
        let sampler = self.samplers().next()?;
        let SamplerKind::Allocations { max_slowdown } = sampler.kind else {
            return None;
        };
        let period = sampler.period;
        Some(HeapPlan {
            period,
            max_slowdown,
        })
    }
}

impl Machine {
    /// Of allocations, of live blocks, and of the page faults that show what the probes cannot.
    pub(super) fn heap_samplers(
        &self,
        measurement: &Measurement,
        given: &[Spec],
        max_slowdown: MaxSlowdown,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Sampler>> {
        let period = period(measurement, given)?;
        let max_slowdown = match max_slowdown {
            MaxSlowdown::Given(share) => Some(share),
            MaxSlowdown::Usual if period > 1 => Some(USUAL_MAX_SLOWDOWN),
            MaxSlowdown::Usual => {
                let message = "-s 1 asks for every allocation, so nothing limits how much the target is slowed; --max-slowdown does";
                notes.push(Note::warning("slowdown_unlimited", message));
                None
            }
            MaxSlowdown::Unlimited => None,
        };
        let in_bytes = |kind, name| {
            let event = EventSpec {
                unit: Unit::Bytes,
                kernel: false,
                ..EventSpec::own(name)
            };
            Sampler {
                data_addresses: true,
                ..measurement.sampler(kind, event, period)
            }
        };
        let how = Use::Sample {
            precisely: false,
            period: FAULT_PERIOD,
        };
        let faults = self.open(&EventName::parse(PAGE_FAULTS)?, how, None)?;
        Ok(vec![
            in_bytes(SamplerKind::Allocations { max_slowdown }, ALLOCATED),
            in_bytes(SamplerKind::LiveBlocks, LIVE),
            Sampler {
                variation: FAULT_PERIOD / 4,
                ..measurement.sampler(SamplerKind::Perf, faults, FAULT_PERIOD)
            },
        ])
    }
}

fn period(measurement: &Measurement, given: &[Spec]) -> Result<u64> {
    let wrong = |what: &str| {
        let message = format!("{} samples by bytes, and takes no {what}", measurement.name);
        usage(
            message,
            "give a size, as in -s 64KiB, or -s 1 for every allocation",
        )
    };
    let mut period = USUAL_PERIOD;
    for spec in [&measurement.sampling].into_iter().chain(given) {
        period = match spec.period {
            _ if spec.event.is_some() => return Err(wrong("event")),
            _ if spec.variation.is_some() => {
                return Err(wrong("variation, as its gaps are random"));
            }
            Some(Amount::Nanoseconds(_)) => return Err(wrong("time or rate")),
            Some(Amount::Count(bytes) | Amount::Bytes(bytes)) => bytes,
            None => period,
        };
    }
    if period > LONGEST_PERIOD {
        return Err(wrong("period of more than 64GiB"));
    }
    Ok(period as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_is_a_size_or_a_plain_number_of_bytes() {
        let heap = Measurement::built_in("heap").unwrap();
        let period = |text: &str| period(&heap, &[Spec::parse(text)?]);
        for (text, bytes) in [
            ("", 524_288),
            ("1", 1),
            ("64KiB", 65_536),
            ("64k", 65_536),
            ("2 MB", 2_000_000),
        ] {
            assert_eq!(period(text).unwrap(), bytes, "{text}");
        }
        for text in ["1ms", "99Hz", "4096,5%", ",,cycles", "1TiB", "0B", "0.1B"] {
            assert!(period(text).is_err(), "{text}");
        }
    }
}
