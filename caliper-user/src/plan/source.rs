//! From sampling specs to an event and a period that this host can deliver.

use std::io;

use anyhow::Result;

use super::Source;
use super::event::{Class, Definition, Encoding, Event, EventName};
use super::measurement::Measurement;
use super::quantity::format_ns;
use super::sampling::{Amount, Spec, Variation};
use crate::database::records::{Note, Unit};
use crate::error::{failure, usage};
use crate::sys::host;

/// Below this, taking the samples leaves a CPU little time for anything else.
const SHORTEST_NS: f64 = 20e3;
/// The kernel lengthens any shorter timer period, which would make the weights wrong.
const TIMER_FLOOR_NS: u64 = 10_000;
const LONGEST_NS: f64 = 60e9;
const LARGEST_COUNT: f64 = 1e12;

/// What the choice of a source depends on.
pub struct Machine {
    pub nominal_hz: Option<f64>,
    /// The kernel's limit on samples a second for each CPU.
    pub max_sample_rate: Option<f64>,
    pub probe: fn(&Definition) -> io::Result<Vec<Encoding>>,
}

impl Machine {
    pub fn this() -> Self {
        Self {
            nominal_hz: host::nominal_hz(),
            max_sample_rate: host::read_number("/proc/sys/kernel/perf_event_max_sample_rate"),
            probe: Definition::probe,
        }
    }

    pub fn has_pmu(&self) -> bool {
        Definition::find("cycles").is_ok_and(|cycles| (self.probe)(&cycles).is_ok())
    }

    fn ns_per_cycle(&self) -> Result<f64> {
        self.nominal_hz.map(|hz| 1e9 / hz).ok_or_else(|| {
            failure(
                "cannot convert between cycles and time: the CPU's frequency is unknown",
                "sample the CPU clock, as with -s 1ms",
            )
        })
    }

    /// An amount in the counts of `event`.
    fn count(&self, amount: Amount, event: &Definition) -> Result<f64> {
        match (amount, event.class) {
            (Amount::Count(count), _) | (Amount::Nanoseconds(count), Class::Clock) => Ok(count),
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

    /// Lays the user's specs, weakest first, over the measurement's own.
    pub fn source(
        &self,
        measurement: &Measurement,
        given: &[Spec],
        system_wide: bool,
    ) -> Result<(Source, Vec<Note>)> {
        let has_pmu = self.has_pmu();
        let default = match (system_wide, has_pmu) {
            (true, _) => measurement.system_wide_sampling.over(&measurement.sampling),
            (false, false) => measurement.no_pmu_sampling.over(&measurement.sampling),
            (false, true) => measurement.sampling.clone(),
        };
        let spec = given
            .iter()
            .fold(default, |weaker, spec| spec.over(&weaker));
        let mut event = spec
            .event
            .clone()
            .map_or_else(|| EventName::parse(spec.event_name()), Ok)?;
        let period_given = given
            .iter()
            .any(|it| it.period.is_some() && it.period == spec.period);
        let mut period = spec
            .period
            .unwrap_or(Amount::Count(usual_period(event.definition.class)));
        let mut variation = spec.variation.unwrap_or(Variation::Percent(0.0));

        let mut notes = Vec::new();
        if event.definition.name == "cycles" && !has_pmu {
            notes.push(self.convert_to_clock(&mut period, &mut variation)?);
            event.definition = Definition::find("cpu-clock")?;
        } else if !has_pmu && !system_wide && !period_given && spec.event.is_none() {
            notes.push(Note::info("no_pmu", "this host has no hardware counters, so the CPU clock was sampled instead of cycles"));
        }

        let period = self.count(period, &event.definition)?.round();
        check_period(period, &event.definition)?;
        let variation = match variation {
            Variation::Percent(share) => (period * share / 100.0).floor(),
            Variation::Absolute(amount) => self.count(amount, &event.definition)?.round(),
        };
        let source = Source {
            event: self.open(&event, has_pmu)?,
            period: period as u64,
            variation: variation as u64,
            stacks: measurement.stacks,
            max_rate: measurement.max_rate.filter(|_| !period_given),
        };
        check_variation(&source)?;
        notes.extend(self.throttling(&source));
        Ok((source, notes))
    }

    fn convert_to_clock(&self, period: &mut Amount, variation: &mut Variation) -> Result<Note> {
        if let Variation::Absolute(Amount::Count(cycles)) = *variation {
            *variation = Variation::Absolute(Amount::Nanoseconds(cycles * self.ns_per_cycle()?));
        }
        let message = match *period {
            Amount::Count(cycles) => {
                let ns = cycles * self.ns_per_cycle()?;
                *period = Amount::Nanoseconds(ns);
                format!(
                    "{cycles} cycles were converted to {} of CPU clock at the nominal {:.2} GHz",
                    format_ns(ns),
                    cycles / ns
                )
            }
            Amount::Nanoseconds(_) => "the CPU clock was sampled instead of cycles".to_owned(),
        };
        Ok(Note::info(
            "cycles_converted",
            format!("this host has no hardware counters, so {message}"),
        ))
    }

    fn open(&self, event: &EventName, has_pmu: bool) -> Result<Event> {
        let definition = &event.definition;
        let encodings = (self.probe)(definition).map_err(|error| {
            let reason = match error.raw_os_error() {
                _ if definition.needs_pmu() && !has_pmu => {
                    "this host has no hardware counters (common in virtual machines)".to_owned()
                }
                Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP) => {
                    "this CPU does not have that event".to_owned()
                }
                _ => format!("perf_event_open: {error}"),
            };
            failure(
                format!("cannot sample {}: {reason}", definition.name),
                "`caliper info events` lists the events available here",
            )
        })?;
        let (unit, ns_per_count) = match definition.class {
            Class::Clock => (Unit::Ns, Some(1.0)),
            Class::Cycles => (Unit::Events, self.ns_per_cycle().ok()),
            _ => (Unit::Events, None),
        };
        Ok(Event {
            name: event.full_name(),
            unit,
            encodings,
            user: event.user,
            kernel: event.kernel,
            ns_per_count,
        })
    }

    fn throttling(&self, source: &Source) -> Option<Note> {
        let rate = 1e9 / (source.period as f64 * source.event.ns_per_count?);
        let limit = self.max_sample_rate.filter(|limit| rate > *limit)?;
        let message = format!(
            "the period asks for {rate:.0} samples a second of each CPU, and the kernel allows {limit} \
             (kernel.perf_event_max_sample_rate), so some will be missed; a longer period avoids that"
        );
        Some(Note::warning("rate_above_kernel_limit", message))
    }
}

/// The period for an event that the measurement's own period does not suit.
fn usual_period(class: Class) -> f64 {
    match class {
        Class::Clock => 1e6,
        Class::Cycles | Class::Frequent => 500_000.0,
        Class::Hardware => 10_000.0,
        Class::Faults => 100.0,
        Class::Software => 1.0,
    }
}

fn check_period(period: f64, event: &Definition) -> Result<()> {
    let (least, most) = match event.class {
        Class::Clock => (SHORTEST_NS, LONGEST_NS),
        Class::Cycles | Class::Frequent => (10_000.0, LARGEST_COUNT),
        Class::Hardware => (10.0, LARGEST_COUNT),
        Class::Faults | Class::Software => (1.0, LARGEST_COUNT),
    };
    if (least..=most).contains(&period) {
        return Ok(());
    }
    let show = |count: f64| match event.class {
        Class::Clock => format_ns(count),
        _ => format!("{count} {}", event.name),
    };
    let fault = if period < least {
        "short: sampling would swamp the host"
    } else {
        "long to yield a profile"
    };
    Err(usage(
        format!("a period of {} is too {fault}", show(period)),
        format!(
            "give one from {} to {}; a time needs its unit (1ms), and so does a rate (99Hz)",
            show(least),
            show(most)
        ),
    ))
}

fn check_variation(source: &Source) -> Result<()> {
    if source.variation >= source.period {
        return Err(usage(
            "the variation is not less than the period",
            "give a smaller one, such as 10%",
        ));
    }
    if source.event.unit == Unit::Ns && source.period - source.variation < TIMER_FLOOR_NS {
        return Err(usage(
            "the variation would draw periods under 10us, which the kernel's timer cannot keep",
            "give a smaller variation or a longer period",
        ));
    }
    Ok(())
}
