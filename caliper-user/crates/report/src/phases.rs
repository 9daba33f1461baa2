//! How the phases of a run shared its time.

use caliper_analysis::Profile;

use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, percent, span};
use super::page::{Page, Tone};

pub fn print(page: &mut Page, profile: &Profile) {
    let mut grid = Grid::new([
        ("Active", Kind::Number),
        ("Of the run", Kind::Number),
        ("Samples", Kind::Number),
        ("Phase", Kind::Text),
        ("Event", Kind::Text),
    ]);
    let (mut any, mut unreached) = (false, Vec::new());
    for (id, event) in profile.catalog.events.iter() {
        let Some(phase) = name(profile, id) else {
            continue;
        };
        let (mut active, mut length, mut samples) = (0u64, 0u64, 0u64);
        for (entry, sampled) in profile.runs().filter_map(|it| Some((it, it.sampled(id)?))) {
            active = active.saturating_add(sampled.active_ns);
            length = length.saturating_add(entry.length_ns());
            samples = samples.saturating_add(sampled.kept.samples);
        }
        any = true;
        if active == 0 && !unreached.contains(&phase) {
            unreached.push(phase);
        }
        grid.row(
            [
                span(active),
                percent(active.min(length), length),
                count(samples),
                phase.to_owned(),
                event.name.clone(),
            ]
            .map(Cell::from),
        );
    }
    if !any {
        return;
    }
    page.heading("Phases");
    grid.print(page);
    page.paragraph(
        "The figures of each phase cover only its active time.",
        Tone::Faint,
    );
    if !unreached.is_empty() {
        let text = format!(
            "The run ended before the turn of {}; a shorter --switch-interval helps.",
            unreached.join(" and ")
        );
        page.paragraph(&text, Tone::Warm);
    }
}

/// The phase in which an event was sampled, if a run had several.
pub fn name(profile: &Profile, event: u32) -> Option<&str> {
    profile.sampled(event).find_map(|it| it.phase.as_deref())
}

/// An event's name, with that of its phase.
pub fn subject(profile: &Profile, event: u32) -> String {
    let own = &profile.catalog.events[event].name;
    name(profile, event).map_or_else(|| own.clone(), |phase| format!("{own} in {phase}"))
}
