//! The first screen of a report: the answer, before the tables that it comes from.

mod hottest;
mod totals;

use anyhow::Result;
use caliper_model::EventKind;
use caliper_profile::Profile;
use caliper_profile::ids::EventId;
use caliper_profile::queries::Summarized;
use caliper_profile::waits::holdups::Holdups;

use crate::page::{Page, Tone};
use crate::style::Style;
use crate::waits;

const NO_WAITS: &str = "There are no waits: the target never left its CPU for as long as --min-wait, or was filtered out.";
const NO_SAMPLES: &str = "There are no samples: the target was idle, filtered out, or shorter than one period. A shorter period (-s 100us) may catch it.";

/// `views` has all the samples of each event that gets sections.
pub fn print(
    page: &mut Page,
    style: &Style,
    profile: &Profile,
    views: &[(EventId, Summarized)],
    holdups: Option<&Holdups>,
) -> Result<()> {
    let mut sampled = views.iter().filter(|(_, view)| view.total.samples > 0);
    let first = sampled.next();
    if let Some((event, view)) = first {
        totals::print(page, style, *event, view);
    }
    page.gap();
    hottest::print_most_called(page, profile);
    match (first, views.first()) {
        (Some((event, view)), _)
            if let Some(holdups) = holdups.filter(|_| view.event.kind == EventKind::Waits) =>
        {
            let folds_idle = waits::idle::is_folded(profile, style, *event);
            waits::opening::print(page, &profile.catalog, holdups, folds_idle);
        }
        (Some((_, view)), _) => hottest::print(page, style, view)?,
        (None, Some((_, view)))
            if profile.totals.is_empty() && profile.selection.typed.is_empty() =>
        {
            let of_waits = view.event.kind == EventKind::Waits;
            page.paragraph(if of_waits { NO_WAITS } else { NO_SAMPLES }, Tone::Warm);
        }
        _ => {}
    }
    sampled.try_for_each(|(event, view)| hottest::print_first(page, style, *event, view))
}
