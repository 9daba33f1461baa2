//! Rules on counters, and on the data that faults touch.

use anyhow::Result;
use caliper_analysis::counters::{self, Ratio, Series};
use caliper_analysis::ranked;
use caliper_model::DataKind;

use super::Finding;
use super::subject::{Subject, fraction, leaders, sum};
use crate::numbers::{count, counted, percent, span};

/// A ratio of fewer events says more of a program's start than of the program.
const LEAST_EVENTS: u64 = 100_000_000;
const LOW_IPC: f64 = 0.7;
const MISPREDICTED: f64 = 0.05;
const NOISY: f64 = 0.1;
/// For each second of CPU time.
const MANY_SWITCHES: f64 = 10_000.0;
const MANY_FAULTS: u64 = 10_000;

pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let series = counters::sum(subject.profile, subject.profile.counts());
    let found = [low_ipc, mispredictions, switches, noisy].map(|rule| rule(subject, &series));
    Ok(found
        .into_iter()
        .chain([fresh_memory(subject)?])
        .flatten()
        .collect())
}

fn find(subject: &Subject, name: &str) -> Option<u32> {
    let mut counters = subject.profile.catalog.counters.iter();
    counters
        .find(|(_, it)| it.name.split(':').next() == Some(name))
        .map(|it| it.0)
}

/// A counter's ratio to the one that it is a share of, and both counts.
fn ratio(subject: &Subject, series: &[Series], name: &str) -> Option<(f64, String)> {
    let catalog = &subject.profile.catalog;
    let ratio = Ratio::of(catalog, find(subject, name)?)?;
    let [of, to] = [ratio.of, ratio.to].map(|id| {
        format!(
            "{} {}",
            count(series[id as usize].all.count),
            catalog.counters[id].name
        )
    });
    let firm = series[ratio.to as usize].all.count >= LEAST_EVENTS
        && ratio.kind != counters::RatioKind::PerThousandInstructions;
    Some((
        ratio.value(series).filter(|_| firm)?,
        format!("{of} in {to}"),
    ))
}

fn low_ipc(subject: &Subject, series: &[Series]) -> Option<Finding> {
    let (ipc, counts) = ratio(subject, series, "instructions").filter(|it| it.0 < LOW_IPC)?;
    Some(Finding {
        rule: "low-ipc",
        title: "The CPU is mostly stalled",
        share: 1.0 - ipc,
        evidence: vec![format!("{ipc:.2} instructions per cycle: {counts}")],
        advice: "It most likely waits for memory. Keep the data that is used together close together, and read it in order.",
        next: subject.measure(Some("dcache"), &[]),
    })
}

fn mispredictions(subject: &Subject, series: &[Series]) -> Option<Finding> {
    let (share, counts) =
        ratio(subject, series, "branch-misses").filter(|it| it.0 >= MISPREDICTED)?;
    Some(Finding {
        rule: "branch-misses",
        title: "Many branches are mispredicted",
        share: share.min(1.0),
        evidence: vec![format!("{:.1}%: {counts}", share * 100.0)],
        advice: "Sort or partition the data so that a branch goes one way for long, or compute the result without a branch.",
        next: subject.measure(Some("branch"), &[]),
    })
}

fn switches(subject: &Subject, series: &[Series]) -> Option<Finding> {
    let switches = &series[find(subject, "context-switches")? as usize];
    let clock = &series[counters::clock(&subject.profile.catalog)? as usize];
    let rate = switches.mean() * 1e9 / clock.mean().max(1.0);
    (switches.mean() >= 1000.0 && rate >= MANY_SWITCHES).then(|| Finding {
        rule: "context-switches",
        title: "Threads do little between switches",
        share: 1.0 - MANY_SWITCHES / rate,
        evidence: vec![format!(
            "{} context switches, or one for each {} of CPU time",
            count(switches.all.count),
            span((1e9 / rate) as u64)
        )],
        advice: "Hand over work in larger pieces, or use larger buffers between the threads.",
        next: subject.measure(Some("offcpu"), &["--min-wait", "10us"]),
    })
}

fn noisy(subject: &Subject, series: &[Series]) -> Option<Finding> {
    let clock = &series[counters::clock(&subject.profile.catalog)? as usize];
    let repeated = subject
        .profile
        .runs()
        .all(|entry| entry.run.repeat.is_some());
    let spread = clock
        .spread()
        .filter(|it| repeated && it.percent() >= NOISY * 100.0)?;
    Some(Finding {
        rule: "noisy-runs",
        title: "The runs differ much from each other",
        share: (spread.percent() / 100.0).min(1.0),
        evidence: vec![format!(
            "over {}, CPU time went from {} to {}, with a standard deviation of {:.1}%",
            counted(clock.by_run.len(), "run"),
            span(spread.least),
            span(spread.most),
            spread.percent()
        )],
        advice: "A comparison will miss small changes. Give each run the same input and warm caches, quieten the host, or take more runs.",
        next: subject.measure(
            Some("ecount"),
            &["--repeat", &(4 * clock.by_run.len()).min(100).to_string()],
        ),
    })
}

fn fresh_memory(subject: &Subject) -> Result<Option<Finding>> {
    let catalog = &subject.profile.catalog;
    let mut views = subject.views.iter().map(|(_, view)| view);
    let Some(view) =
        views.find(|view| view.event.name.contains("faults") && view.pairs().next().is_some())
    else {
        return Ok(None);
    };
    let is_fresh =
        |id: u32| catalog.data[id].kind == DataKind::Heap || catalog.data[id].name == "[anonymous]";
    let fresh = view
        .pairs()
        .filter(|(_, context, _)| context.data.is_some_and(is_fresh));
    let rows = ranked(fresh.map(|(stack, _, tally)| (catalog.call_site(stack).function, tally)))?;
    let (total, whole) = (sum(&rows), view.total.weight);
    Ok((total.weight >= MANY_FAULTS && 2 * total.weight >= whole).then(|| Finding {
        rule: "fresh-memory",
        title: "Most faults are on newly allocated memory",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} faults, or {}: {}", count(total.weight), percent(total.weight, whole), leaders(&rows, whole, |&it| subject.name(it)))],
        advice: "If it is freed and allocated again, keep it instead. If it is all needed at once, ask for huge pages. The call graph shows what the faults cost.",
        next: subject.measure(Some("scgprof"), &[]),
    }))
}
