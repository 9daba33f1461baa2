//! What a report says of the run as a whole, before its sections.

use anyhow::Result;
use caliper_model::EventKind;
use caliper_profile::Queries;
use caliper_profile::group::GroupBy;
use caliper_profile::queries::Summarized;

use super::page::{Page, Tone};
use super::style::Style;
use super::{counters, header, phases, probes, quality, summaries, tree, waits};

const NO_WAITS: &str = "There are no waits: the target never left its CPU for as long as --min-wait, or was filtered out.";
const NO_SAMPLES: &str = "There are no samples: the target was idle, filtered out, or shorter than one period. A shorter period (-s 100us) may catch it.";

pub fn print(page: &mut Page, style: &Style, profile: &dyn Queries) -> Result<()> {
    let (catalog, subjects) = (&profile.catalog, phases::subjects(profile));
    header::print(page, profile);
    phases::print(page, profile);
    let views = Vec::from_iter(catalog.events.iter().map(|(id, _)| (id, profile.view(id))));
    for (event, view) in &views {
        quality::print(page, *event, view);
    }
    quality::notes(page, profile);
    if !views.is_empty() && profile.totals.is_empty() && profile.selection.typed.is_empty() {
        let of_waits = views[0].1.event.kind == EventKind::Waits;
        page.gap();
        page.paragraph(if of_waits { NO_WAITS } else { NO_SAMPLES }, Tone::Warm);
    }
    probes::overview::print(page, style, profile);
    counters::summary(page, profile, None)?;
    counters::by_process(page, style, profile)?;
    // On a whole host the tree is long, and the summaries say more.
    if !catalog.is_system_wide() {
        tree::print(page, profile);
    }
    for (event, view) in views {
        let of_waits = view.event.kind == EventKind::Waits;
        let says_nothing = subjects.len() > 1 && catalog.processes.len() == 1 && !of_waits;
        if view.total.samples == 0 || !subjects.contains(&event) || says_nothing {
            continue;
        }
        if subjects.len() > 1 {
            page.title(&format!("Overview of {}", phases::subject(profile, event)));
        }
        let view = Summarized::new(profile, view);
        if catalog.is_system_wide() || style.group_by == Some(GroupBy::Cgroup) {
            summaries::cgroups(page, style, &view)?;
        }
        summaries::processes(page, style, &view)?;
        if of_waits {
            waits::longest(page, style, profile, event)?;
        }
    }
    if catalog.is_system_wide() {
        tree::print(page, profile);
    }
    Ok(())
}
