//! Idle waiting, which a report folds if anything else is of note.

use caliper_model::EventKind;
use caliper_profile::ids::EventId;
use caliper_profile::totals::Context;
use caliper_profile::{Profile, View};

use crate::style::Style;

/// Waits are of note if they take one part in so many of the run's length.
const NOTABLE_PARTS: u64 = 20;

/// The selected time of all runs.
pub fn elapsed_ns(profile: &Profile) -> u64 {
    let covered = profile
        .runs()
        .map(|run| profile.selection.time.covered(run));
    let lengths = covered.map(|time| ((time.end - time.start).max(0) as u64).saturating_mul(1000));
    lengths.fold(0, u64::saturating_add)
}

pub fn is_folded(profile: &Profile, style: &Style, event: EventId) -> bool {
    if profile.catalog.events[event].kind != EventKind::Waits || style.cutoff.shows_everything() {
        return false;
    }
    let view = profile.view(event);
    let idle = view.sum(Context::is_idle).weight;
    view.total.weight - idle > idle.min(elapsed_ns(profile) / NOTABLE_PARTS)
}

/// [`Profile::split`], without what is folded.
pub fn split_shown<'a, K: Ord>(
    profile: &'a Profile,
    style: &Style,
    event: EventId,
    key: impl Fn(&Context) -> K,
) -> Vec<(K, View<'a>)> {
    let folds = is_folded(profile, style, event);
    let parts = profile.split(event, |of| (!(folds && of.is_idle())).then(|| key(of)));
    let shown = parts
        .into_iter()
        .filter_map(|(key, view)| Some((key?, view)));
    shown.collect()
}

/// What a report shows of all the samples of an event.
pub fn shown<'a>(style: &Style, event: EventId, all: View<'a>) -> View<'a> {
    if all.event.kind != EventKind::Waits {
        return all;
    }
    let part = split_shown(all.profile, style, event, |_| ()).pop();
    part.map_or(all, |(_, view)| view)
}
