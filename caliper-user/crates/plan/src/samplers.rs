//! From sampling specs to the events and periods that this host can deliver.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::Note;

use super::Machine;
use super::event::{Class, Definition, EventName, EventSpec, WAITS, WALL_CLOCK};
use super::machine::{Use, caveats};
use super::measurement::Measurement;
use super::misses::skid;
use super::period::{check_period, check_variation, check_wall_period, usual_period};
use super::quantity::format_ns;
use super::sampling::{Amount, Spec, Variation};
use super::{Sampler, SamplerKind};

impl Machine {
    /// The event that a measurement samples, then the one that gives its rate, if any. The user's
    /// specs, weakest first, are laid over the measurement's own.
    pub fn samplers(
        &self,
        measurement: &Measurement,
        given: &[Spec],
        system_wide: bool,
    ) -> Result<(Vec<Sampler>, Vec<Note>)> {
        let has_pmu = self.has_pmu();
        let mut notes = Vec::new();
        let mut default = measurement.default_spec(system_wide, has_pmu);
        if given.iter().all(|spec| spec.event.is_none()) {
            self.prefer_precise(measurement, &mut default);
            self.prefer_available(measurement, &mut default, &mut notes);
        }
        let (mut spec, period_given) = layered(&default, given);
        if measurement.is_about_its_event() {
            // To any other measurement, a time would ask for the clock.
            spec.event = spec.event.or(default.event);
        }
        let mut event = spec
            .event
            .clone()
            .map_or_else(|| EventName::parse(spec.event_name()), Ok)?;
        let mut period = spec
            .period
            .unwrap_or(Amount::Count(usual_period(event.definition.class)));
        let mut variation = spec.variation.unwrap_or(Variation::Percent(0.0));

        if event.definition.name == "cycles" && !has_pmu {
            notes.push(self.convert_to_clock(&mut period, &mut variation));
            event = event.with(EventName::parse("cpu-clock")?.definition);
        } else if !has_pmu && !system_wide && !period_given && spec.event.is_none() {
            notes.push(Note::info("no_pmu", "this host has no hardware counters, so the CPU clock was sampled instead of cycles"));
        }
        // Most kernel time would be the probes' traps, in which a thread's registers are in flux.
        if measurement.probes.is_some() {
            if !event.user {
                return Err(usage(
                    format!("{} samples only user mode", measurement.name),
                    "leave out `:k`; `caliper scgprof` samples the kernel",
                ));
            }
            event.kernel = false;
        }
        if measurement.data_addresses && !event.definition.is_page_fault() {
            return Err(usage(
                format!(
                    "{} records the data touched, which {} does not tell",
                    measurement.name, event.definition.name
                ),
                "give page-faults, minor-faults or major-faults; `caliper scgprof -s` takes any event",
            ));
        }

        let period = self.count(period, &event.definition)?.round();
        check_period(period, &event.definition)?;
        let variation = match variation {
            Variation::Percent(share) => (period * share / 100.0).floor(),
            Variation::Absolute(amount) => self.count(amount, &event.definition)?.round(),
        };
        let how = Use::Sample {
            precisely: measurement.precise,
            period: (period - variation).max(1.0) as u64,
        };
        let opened = self.open(&event, how, measurement.hint.as_deref())?;
        let mut sampler = Sampler {
            max_rate: measurement.max_rate.filter(|_| !period_given),
            data_addresses: measurement.data_addresses,
            variation: variation as u64,
            ..measurement.sampler(SamplerKind::Perf, opened, period as u64)
        };
        check_variation(&sampler)?;
        notes.extend(self.throttling(&sampler));
        notes.extend(caveats(&event));
        notes.extend(skid(&event, &sampler).filter(|_| measurement.precise));
        let base = if measurement.rate {
            self.base(&event, sampler.event.precise, measurement, &mut notes)
        } else {
            None
        };
        sampler.rate_of = base.as_ref().map(|base| base.event.name.clone());
        Ok(([sampler].into_iter().chain(base).collect(), notes))
    }

    /// An amount in the counts of `event`.
    fn count(&self, amount: Amount, event: &Definition) -> Result<f64> {
        match (amount, event.class) {
            (Amount::Count(count), _) | (Amount::Nanoseconds(count), Class::Clock) => Ok(count),
            (Amount::Bytes(_), _) => Err(usage(
                format!("{} cannot be sampled by a size", event.name),
                "write a count out in full, as in 500000; only `caliper heap` samples by bytes",
            )),
            (Amount::Nanoseconds(ns), Class::Cycles) => Ok(ns / self.ns_per_cycle()?),
            (Amount::Nanoseconds(_), _) => Err(usage(
                format!("{} cannot be sampled by time or rate", event.name),
                format!(
                    "give a number of events, as in -s {},,{}",
                    usual_period(event.class),
                    event.name
                ),
            )),
        }
    }

    fn convert_to_clock(&self, period: &mut Amount, variation: &mut Variation) -> Note {
        // The samples are weighed by the clock, so a wrong guess only changes how many there are.
        let (hz, which) = self
            .nominal_hz
            .map_or((2e9, "an assumed"), |hz| (hz, "the nominal"));
        if let Variation::Absolute(Amount::Count(cycles)) = *variation {
            *variation = Variation::Absolute(Amount::Nanoseconds(cycles * 1e9 / hz));
        }
        let message = match *period {
            Amount::Count(cycles) => {
                let ns = cycles * 1e9 / hz;
                *period = Amount::Nanoseconds(ns);
                format!(
                    "{cycles} cycles were converted to {} of CPU clock at {which} {:.2} GHz",
                    format_ns(ns),
                    hz / 1e9
                )
            }
            _ => "the CPU clock was sampled instead of cycles".to_owned(),
        };
        Note::info(
            "cycles_converted",
            format!("this host has no hardware counters, so {message}"),
        )
    }

    fn throttling(&self, sampler: &Sampler) -> Option<Note> {
        let rate = 1e9 / (sampler.period as f64 * sampler.event.ns_per_count?);
        let limit = self.max_sample_rate.filter(|limit| rate > *limit)?;
        let message = format!(
            "the period asks for {rate:.0} samples a second of each CPU, and the kernel allows {limit} \
             (kernel.perf_event_max_sample_rate), so some will be missed; a longer period avoids that"
        );
        Some(Note::warning("rate_above_kernel_limit", message))
    }
}

pub(super) fn wall_clock(
    measurement: &Measurement,
    given: &[Spec],
    system_wide: bool,
) -> Result<Sampler> {
    const USUAL_NS: f64 = 100e6;
    let default = measurement.default_spec(system_wide, true);
    let wrong = |what: &str| {
        usage(
            format!(
                "{} samples the wall clock, and takes no {what}",
                measurement.name
            ),
            "give a time or a rate, as in 50ms or 20Hz,10%",
        )
    };
    if given
        .iter()
        .chain([&default])
        .any(|spec| spec.event.is_some())
    {
        return Err(wrong("event"));
    }
    let in_ns = |amount| match amount {
        Amount::Nanoseconds(ns) => Ok(ns.round()),
        Amount::Count(_) => Err(wrong("count")),
        Amount::Bytes(_) => Err(wrong("size")),
    };
    let (spec, period_given) = layered(&default, given);
    let period = spec.period.map_or(Ok(USUAL_NS), in_ns)?;
    check_wall_period(period)?;
    let variation = match spec.variation {
        None => 0.0,
        Some(Variation::Percent(share)) => (period * share / 100.0).floor(),
        Some(Variation::Absolute(amount)) => in_ns(amount)?,
    };
    let event = EventSpec::own(WALL_CLOCK);
    let sampler = Sampler {
        variation: variation as u64,
        max_rate: measurement.max_rate.filter(|_| !period_given),
        ..measurement.sampler(SamplerKind::WallClock, event, period as u64)
    };
    check_variation(&sampler)?;
    Ok(sampler)
}

/// `given_ns` is `--min-wait`.
pub(super) fn waits(measurement: &Measurement, given_ns: Option<u64>) -> Sampler {
    const USUAL_NS: u64 = 1_000_000;
    let (min_ns, samples_short) = (given_ns.unwrap_or(USUAL_NS), given_ns.is_none());
    let kind = SamplerKind::Waits {
        min_ns,
        samples_short,
    };
    measurement.sampler(kind, EventSpec::own(WAITS), min_ns.max(1))
}

/// The spec that results, and whether its period is the user's.
fn layered(default: &Spec, given: &[Spec]) -> (Spec, bool) {
    let spec = given
        .iter()
        .fold(default.clone(), |weaker, spec| spec.over(&weaker));
    let period_given = given
        .iter()
        .any(|own| own.period.is_some() && own.period == spec.period);
    (spec, period_given)
}
