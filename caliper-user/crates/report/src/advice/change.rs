//! The rule that finds the moment at which things changed.

use std::mem::discriminant;

use anyhow::Result;
use caliper_model::{Micros, Unit};
use caliper_profile::time_range::Moment;
use caliper_profile::timeline::{Difference, Quantity};
use itertools::Itertools;

use super::subject::{Finding, Subject};
use crate::host::changes::{Narrator, headline};

/// In a shorter run, a change is just the program's next step.
const LONG_RUN: Micros = 30_000_000;

pub fn finding(subject: &Subject) -> Result<Option<Finding>> {
    let profile = subject.profile;
    let mut runs = profile.runs();
    if !runs.any(|run| !run.intervals.is_empty() || run.end - run.start >= LONG_RUN) {
        return Ok(None);
    }
    let Some(timeline) = profile.timeline()? else {
        return Ok(None);
    };
    let Some(change) = timeline.change() else {
        return Ok(None);
    };
    let narrator = Narrator { profile, timeline };
    let most = headline(&change);
    let mut evidence = vec![format!(
        "{}, {}",
        narrator.when(&change),
        narrator.describe(most)
    )];
    let catalog = &profile.catalog;
    // With one cgroup or one program, its change is the total's.
    let has_cgroups = !profile.contexts.values().map(|of| of.cgroup).all_equal();
    let programs = profile.contexts.values();
    let has_programs = !programs
        .map(|of| &catalog.process_of(of.thread).image.name)
        .all_equal();
    let order = |difference: &&Difference| match difference.quantity {
        Quantity::Total => Some(0),
        Quantity::Cgroup(_) => has_cgroups.then_some(1),
        Quantity::Program(_) => has_programs.then_some(2),
        Quantity::Function(_) => Some(3),
        Quantity::Gauge(_) => Some(4),
    };
    // Of each kind, the one that grew most and the one that shrank most; and every gauge.
    let told = change.differences.iter().unique_by(|difference| {
        let gauge =
            matches!(difference.quantity, Quantity::Gauge(_)).then_some(difference.quantity);
        (
            discriminant(&difference.quantity),
            difference.has_grown(),
            gauge,
        )
    });
    let told = told
        .filter(|difference| order(difference).is_some() && difference.quantity != most.quantity);
    let told = told.sorted_by_key(|difference| (order(difference), !difference.has_grown()));
    evidence.extend(told.map(|difference| narrator.describe(difference)));

    let (start, event) = (
        narrator.option(change.start),
        &catalog.events[timeline.event],
    );
    let (selected, mut options) = (profile.selection.time, Vec::new());
    let given = |moment: Option<Moment>| Some(moment?.in_run(profile.runs().next()?));
    let times = [
        ("--base-since", given(selected.since)),
        ("--base-until", Some(change.start)),
        ("--since", Some(change.start)),
        ("--until", change.end.or(given(selected.until))),
    ];
    for (flag, time) in times {
        options.extend(
            time.into_iter()
                .flat_map(|time| [flag.into(), narrator.option(time)]),
        );
    }
    if !timeline.bins.is_continuous {
        options.extend(["--per".into(), "second".into()]);
    }
    if event.unit != Unit::Ns {
        options.extend(["--metric".into(), event.name.clone()]);
    }
    Ok(Some(Finding {
        rule: "change",
        title: "Something changed",
        share: change.differences[0].size,
        evidence,
        advice: "Look for a deployment, a job or a change of traffic at that time, and compare the two sides of it.",
        next: (subject.diff(&options)).unwrap_or_else(|| subject.report(&["--since", &start])),
    }))
}
