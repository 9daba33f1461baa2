//! All that a measurement will collect on this host.

#[cfg(test)]
mod cpus;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result};
use caliper_base::error::{FAILED, Problem, usage};
use caliper_model::Note;

use super::event::{EventName, EventSpec};
use super::heap::MaxSlowdown;
use super::kind::{Kind, PHASE_OPTIONS};
use super::measurement::Measurement;
use super::quantity::format_ns;
use super::samplers::{waits, wall_clock};
use super::sampling::Spec;
use super::{Machine, Phase, SamplerKind};

/// What the options say about collecting.
#[derive(Clone, Debug)]
pub struct Request {
    pub system_wide: bool,
    /// Those of `-s`, weakest first.
    pub specs: Vec<Spec>,
    /// The same for each of [`PHASE_OPTIONS`].
    pub phase_specs: [Vec<Spec>; PHASE_OPTIONS.len()],
    pub metrics: Vec<EventName>,
    pub min_wait_ns: Option<u64>,
    pub max_slowdown: MaxSlowdown,
    pub switch_interval: Duration,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            system_wide: false,
            specs: Vec::new(),
            phase_specs: Default::default(),
            metrics: Vec::new(),
            min_wait_ns: None,
            max_slowdown: MaxSlowdown::default(),
            switch_interval: Duration::from_secs(1),
        }
    }
}

#[derive(Debug, Default)]
pub struct Collection {
    pub phases: Vec<Phase>,
    pub counters: Vec<EventSpec>,
    pub notes: Vec<Note>,
}

impl Machine {
    pub fn collection(&self, measurement: &Measurement, request: &Request) -> Result<Collection> {
        let mut notes = Vec::new();
        let phases = match measurement.kind {
            Kind::Counts => Vec::new(),
            Kind::Phases => self.turns(measurement, request, &mut notes)?,
            _ => vec![self.phase(measurement, &request.specs, request, &mut notes)?],
        };
        let counters = self.counters(measurement, &request.metrics, &mut notes)?;
        if phases.is_empty() && counters.is_empty() && measurement.probes.is_none() {
            return Err(usage(
                format!("{} has nothing to sample or count here", measurement.name),
                "set `metrics` or `phases` in its file, or give -m",
            ));
        }
        Ok(Collection {
            phases,
            counters,
            notes,
        })
    }

    fn phase(
        &self,
        measurement: &Measurement,
        specs: &[Spec],
        request: &Request,
        notes: &mut Vec<Note>,
    ) -> Result<Phase> {
        let samplers = match measurement.kind {
            Kind::WallClock => vec![wall_clock(measurement, specs, request.system_wide)?],
            Kind::Heap => self.heap_samplers(measurement, specs, request.max_slowdown, notes)?,
            Kind::Waits => vec![waits(measurement, request.min_wait_ns)],
            _ => {
                let (samplers, more) = self.samplers(measurement, specs, request.system_wide)?;
                notes.extend(more);
                samplers
            }
        };
        Ok(Phase {
            name: measurement.name.clone(),
            samplers,
        })
    }

    /// A phase that the host cannot deliver is left out, unless all are.
    fn turns(
        &self,
        measurement: &Measurement,
        request: &Request,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<Phase>> {
        let mut phases = Vec::new();
        let mut lack = None;
        for phase in measurement.phases_for(request.system_wide) {
            let name = &phase.name;
            let option = PHASE_OPTIONS.iter().position(|(known, _)| known == name);
            let specs = option.map_or(&[][..], |index| &request.phase_specs[index]);
            match self.phase(phase, specs, request, notes) {
                Ok(phase) => phases.push(phase),
                Err(error) if is_hosts_fault(&error) => {
                    let message = format!("the {name} phase was left out: {error}");
                    notes.push(Note::warning("phase_left_out", message));
                    lack.get_or_insert(error);
                }
                Err(error) => return Err(error).context(format!("the {name} phase")),
            }
        }
        if let Some(error) = lack.filter(|_| phases.is_empty()) {
            return Err(error);
        }
        check_distinct(&phases)?;
        notes.extend(short_turns(&phases, request.switch_interval));
        Ok(phases)
    }
}

fn is_hosts_fault(error: &anyhow::Error) -> bool {
    let problem = error.downcast_ref::<Problem>();
    problem.is_some_and(|problem| problem.status == FAILED)
}

/// A sample's event is all that tells its phase.
fn check_distinct(phases: &[Phase]) -> Result<()> {
    let mut seen: Vec<(&str, &str)> = Vec::new();
    for phase in phases {
        for event in phase
            .samplers
            .iter()
            .map(|sampler| sampler.event.name.as_str())
        {
            if let Some((_, earlier)) = seen.iter().find(|(known, _)| *known == event) {
                return Err(usage(
                    format!(
                        "the phases {earlier} and {} would both sample {event}",
                        phase.name
                    ),
                    "give one of them another event, or leave it out",
                ));
            }
            seen.push((event, &phase.name));
        }
    }
    Ok(())
}

fn short_turns(phases: &[Phase], interval: Duration) -> impl Iterator<Item = Note> {
    let turn_ns = interval.as_nanos() as f64;
    phases.iter().filter_map(move |phase| {
        let sampler = phase.samplers.first().filter(|_| phases.len() > 1)?;
        let ns_per_count = match sampler.kind {
            SamplerKind::WallClock => 1.0,
            _ => sampler.event.ns_per_count?,
        };
        let period_ns = sampler.period as f64 * ns_per_count;
        let message = format!(
            "the {} phase samples every {}, but each of its turns lasts only {}; give a longer --switch-interval",
            phase.name,
            format_ns(period_ns),
            format_ns(turn_ns)
        );
        (period_ns > turn_ns).then(|| Note::warning("turn_too_short", message))
    })
}
