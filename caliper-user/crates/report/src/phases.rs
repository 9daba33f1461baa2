//! How the phases of a run shared its time.

use caliper_profile::Profile;
use caliper_profile::ids::EventId;
use itertools::chain;

use super::grid::{Cell, Grid, Kind, titled};
use super::heap;
use super::numbers::{count, percent, span};
use super::page::{Page, Tone};

pub fn print(page: &mut Page, profile: &Profile) {
    let numbers = titled(Kind::Number, ["Active", "Of the run", "Samples"]);
    let mut grid = Grid::new(chain(numbers, titled(Kind::Text, ["Phase", "Event"])));
    let (mut any, mut unreached) = (false, Vec::new());
    for (id, event) in profile.catalog.events.iter() {
        let Some(phase) = name(profile, id) else {
            continue;
        };
        let active = profile.sum_sampled(id, |run| run.active_ns);
        let samples = profile.sum_sampled(id, |run| run.kept.samples);
        let runs = profile.run_entries().filter(|run| run.events.contains(&id));
        let length = runs.map(|run| run.length_ns()).fold(0, u64::saturating_add);
        any = true;
        if active == 0 && !unreached.contains(&phase) {
            unreached.push(phase);
        }
        let share = percent(active.min(length), length);
        grid.row([&span(active), &share, &count(samples), phase, &event.name].map(Cell::from));
    }
    if !any {
        return;
    }
    page.heading("Phases");
    grid.print(page);
    let text = "The figures of each phase cover only its active time.";
    page.paragraph(text, Tone::Faint);
    if !unreached.is_empty() {
        let text = format!(
            "The run ended before the turn of {}; a shorter --switch-interval helps.",
            unreached.join(" and ")
        );
        page.paragraph(&text, Tone::Warm);
    }
}

/// The phase in which an event was sampled, if a run had several.
pub fn name(profile: &Profile, event: EventId) -> Option<&str> {
    profile.sampled(event).find_map(|run| run.phase.as_deref())
}

/// An event's name, with that of its phase.
pub fn subject(profile: &Profile, event: EventId) -> String {
    let own = &profile.catalog.events[event].name;
    name(profile, event).map_or_else(|| own.clone(), |phase| format!("{own} in {phase}"))
}

/// The events that get sections: all but those that are only there to give another its rate, or
/// to see what a heap profile cannot.
pub fn subjects(profile: &Profile) -> Vec<EventId> {
    let ids = profile.catalog.events.iter().map(|(id, _)| id);
    let bases = Vec::from_iter(ids.clone().filter_map(|id| profile.rate_base(id)));
    let ids = ids.filter(|&id| !heap::is_aside(profile, id));
    Vec::from_iter(ids.filter(|&id| profile.rate_base(id).is_some() || !bases.contains(&id)))
}
