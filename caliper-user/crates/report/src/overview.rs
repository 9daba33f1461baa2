//! What a report says of the run as a whole, between its opening and its sections.

use anyhow::Result;
use caliper_model::EventKind;
use caliper_profile::group::GroupBy;
use caliper_profile::ids::EventId;
use caliper_profile::queries::Summarized;
use caliper_profile::waits::holdups::Holdups;
use caliper_profile::{Queries, View};
use itertools::Itertools;

use super::folding::Folding;
use super::page::Page;
use super::style::Style;
use super::tree::Tree;
use super::{counters, phases, probes, summaries, waits};

/// `views` has all the samples of each event that gets sections.
pub fn print(
    page: &mut Page,
    style: &Style,
    profile: &dyn Queries,
    views: &[(EventId, Summarized)],
    holdups: Option<&Holdups>,
) -> Result<()> {
    let catalog = &profile.catalog;
    phases::print(page, profile);
    probes::overview::print(page, style, profile);
    counters::summary(page, profile, None)?;
    counters::by_process(page, style, profile)?;
    let mut tree = Some(Tree::new(style, profile));
    // On a whole host the summaries say more, and come first.
    let shown_tree = tree.take_if(|_| !catalog.is_system_wide());
    shown_tree.iter().for_each(|tree| tree.print(page));
    for (event, view) in views {
        let (folding, of_waits) = (
            Folding::new(style, view),
            view.event.kind == EventKind::Waits,
        );
        let is_by_cgroup = style.group_by == Some(GroupBy::Cgroup);
        let mut by_cgroup = catalog.is_system_wide() || is_by_cgroup;
        let mut by_process = views.len() == 1 || catalog.processes.len() > 1 || of_waits;
        if folding.is_brief() {
            by_cgroup &= is_by_cgroup || !view.contexts().map(|row| row.0.cgroup).all_equal();
            let is_in_tree = catalog.events.len() == 1
                && view.event.kind == EventKind::Perf
                && shown_tree
                    .as_ref()
                    .is_some_and(Tree::has_a_row_for_each_program);
            let is_in_cgroups = by_cgroup && has_a_cgroup_for_each_program(view);
            by_process &= match style.group_by {
                Some(GroupBy::Process) => true,
                _ => view.has_several_programs() && !is_in_tree && !is_in_cgroups,
            };
        }
        if view.total.samples == 0 || !(by_cgroup || by_process || of_waits) {
            continue;
        }
        if views.len() > 1 {
            page.title(&format!("Overview of {}", phases::subject(profile, *event)));
        }
        if by_cgroup {
            summaries::cgroups(page, &folding, view)?;
        }
        if by_process {
            summaries::processes(page, &folding, view)?;
        }
        if let Some(holdups) = holdups.filter(|_| of_waits) {
            waits::causes(page, &folding, catalog, holdups);
            waits::longest(page, style, profile, *event)?;
        }
    }
    tree.iter().for_each(|tree| tree.print(page));
    Ok(())
}

/// Whether cgroups and programs divide the samples alike.
fn has_a_cgroup_for_each_program(view: &View) -> bool {
    let pairs = (view.contexts()).map(|(context, _)| (context.cgroup, view.program_of(context)));
    let pairs = pairs.unique().collect_vec();
    pairs.iter().map(|pair| pair.0).all_unique() && pairs.iter().map(|pair| pair.1).all_unique()
}
