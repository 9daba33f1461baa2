//! The events that a run counts exactly: the measurement's own, and those of `-m`.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::Note;
use caliper_sys::events::Trial;

use super::MAX_COUNTERS;
use super::event::{Class, EventName, EventSpec, NO_PMU};
use super::machine::{Machine, Use, caveats};
use super::measurement::Measurement;

impl Machine {
    pub(super) fn counters(
        &self,
        measurement: &Measurement,
        given: &[EventName],
        notes: &mut Vec<Note>,
    ) -> Result<Vec<EventSpec>> {
        let mut wanted: Vec<&EventName> = Vec::new();
        for event in measurement.metrics.iter().chain(given) {
            match wanted
                .iter()
                .find(|known| known.full_name() == event.full_name())
            {
                None if wanted.len() == MAX_COUNTERS => return Err(too_many(measurement)),
                None => wanted.push(event),
                Some(same) if same.definition.encodings == event.definition.encodings => {}
                Some(_) => {
                    return Err(usage(
                        format!("two events are called {}", event.full_name()),
                        "give each a `name=` of its own",
                    ));
                }
            }
        }
        let is_split_clock = |event: &&&EventName| {
            event.definition.class == Class::Clock && event.user != event.kernel
        };
        if let Some(clock) = wanted.iter().find(is_split_clock) {
            let name = clock.full_name();
            return Err(usage(
                format!(
                    "cannot count {name}: the kernel's clocks count user and kernel time as one"
                ),
                format!(
                    "count {}, or sample with -s ,,{name}",
                    clock.definition.name
                ),
            ));
        }
        let open = |event: &&EventName| self.open(event, Use::Count, None);
        let mut counters: Vec<EventSpec> = wanted.iter().map(open).collect::<Result<_>>()?;
        notes.extend(wanted.iter().flat_map(|event| caveats(event)));
        // Those that were asked for should not have to take turns with those that were not.
        if !given.iter().any(|event| event.definition.needs_pmu) {
            self.add_optional(&measurement.optional_metrics, &mut counters, notes);
        }
        Ok(counters)
    }

    fn add_optional(&self, names: &[String], counters: &mut Vec<EventSpec>, notes: &mut Vec<Note>) {
        let mut lacking = Vec::new();
        let mut crowded = Vec::new();
        for name in names {
            let opened = EventName::parse(name)
                .and_then(|event| Ok((self.open(&event, Use::Count, None)?, event)));
            match opened {
                Ok((event, _)) if counters.iter().any(|known| known.name == event.name) => {}
                Ok(_) if counters.len() == MAX_COUNTERS => crowded.push(name.as_str()),
                Ok((event, typed)) => {
                    notes.extend(caveats(&typed));
                    counters.push(event);
                }
                Err(_) => lacking.push(name.as_str()),
            }
        }
        let lack = match self.try_cycles(Trial::COUNTING) {
            Ok(()) => "this CPU does not have them",
            Err(_) => NO_PMU,
        };
        let limit = format!("a run counts at most {MAX_COUNTERS} events");
        for (names, reason) in [(lacking, lack), (crowded, &limit)] {
            if !names.is_empty() {
                let message = format!("not counted, as {reason}: {}", names.join(", "));
                notes.push(Note::info("counters_left_out", message));
            }
        }
    }
}

fn too_many(measurement: &Measurement) -> anyhow::Error {
    let own = match measurement.metrics.len() {
        0 => String::new(),
        own => format!(", with the {own} that {} always does", measurement.name),
    };
    usage(
        format!("a run can count at most {MAX_COUNTERS} events{own}"),
        "count the others in a second run",
    )
}
