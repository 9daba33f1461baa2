//! Rules on counters, and on the data that faults touch.

use anyhow::Result;
use caliper_model::DataKind;
use caliper_profile::counters::{self, CounterTotals, Ratio};
use caliper_profile::ids::{CounterId, DataId};
use caliper_profile::view::sum;

use super::subject::{Finding, Subject, fraction};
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
    let series = subject.profile.sum_all_counts()?;
    let found = [low_ipc, mispredictions, switches, noisy].map(|rule| rule(subject, &series));
    let found = found.into_iter().chain([fresh_memory(subject)]);
    Ok(found.flatten().collect())
}

fn find(subject: &Subject, name: &str) -> Option<CounterId> {
    let counters = &subject.profile.catalog.counters;
    counters.find(|counter| counter.name.split(':').next() == Some(name))
}

/// A counter's ratio to the one that it is a share of, and both counts.
fn ratio(subject: &Subject, series: &CounterTotals, name: &str) -> Option<(f64, String)> {
    let catalog = &subject.profile.catalog;
    let ratio = Ratio::of(catalog, find(subject, name)?)?;
    let text = |id| {
        format!(
            "{} {}",
            count(series[id].all.count),
            catalog.counters[id].name
        )
    };
    let firm = series[ratio.to].all.count >= LEAST_EVENTS
        && ratio.kind != counters::RatioKind::PerThousandInstructions;
    let counts = format!("{} in {}", text(ratio.of), text(ratio.to));
    Some((ratio.value(series).filter(|_| firm)?, counts))
}

fn low_ipc(subject: &Subject, series: &CounterTotals) -> Option<Finding> {
    let (ipc, counts) = ratio(subject, series, "instructions").filter(|(ipc, _)| *ipc < LOW_IPC)?;
    Some(Finding {
        rule: "low-ipc",
        title: "The CPU is mostly stalled",
        share: 1.0 - ipc,
        evidence: vec![format!("{ipc:.2} instructions per cycle: {counts}")],
        advice: "It most likely waits for memory. Keep the data that is used together close together, and read it in order.",
        next: subject.measure(Some("dcache"), &[]),
    })
}

fn mispredictions(subject: &Subject, series: &CounterTotals) -> Option<Finding> {
    let (share, counts) =
        ratio(subject, series, "branch-misses").filter(|(share, _)| *share >= MISPREDICTED)?;
    Some(Finding {
        rule: "branch-misses",
        title: "Many branches are mispredicted",
        share: share.min(1.0),
        evidence: vec![format!("{:.1}%: {counts}", share * 100.0)],
        advice: "Sort or partition the data so that a branch goes one way for long, or compute the result without a branch.",
        next: subject.measure(Some("branch"), &[]),
    })
}

fn switches(subject: &Subject, series: &CounterTotals) -> Option<Finding> {
    let switches = &series[find(subject, "context-switches")?];
    let clock = &series[counters::clock(&subject.profile.catalog)?];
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

fn noisy(subject: &Subject, series: &CounterTotals) -> Option<Finding> {
    let clock = &series[counters::clock(&subject.profile.catalog)?];
    let repeated = subject.profile.runs().all(|run| run.repeat.is_some());
    let spread = (clock.spread()).filter(|spread| repeated && spread.percent() >= NOISY * 100.0)?;
    let runs = (4 * clock.by_run.len()).min(100).to_string();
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
        next: subject.measure(Some("ecount"), &["--repeat", &runs]),
    })
}

fn fresh_memory(subject: &Subject) -> Option<Finding> {
    let catalog = &subject.profile.catalog;
    let mut views = subject.views.iter().map(|(_, view)| view);
    let view = views.find(|view| view.event.name.contains("faults") && !view.by_pair.is_empty())?;
    let is_fresh = |id: DataId| {
        catalog.data[id].kind == DataKind::Heap || catalog.data[id].name == "[anonymous]"
    };
    let rows = view.rank_call_sites(|_, context| context.data.is_some_and(is_fresh));
    let (total, whole) = (sum(&rows), view.total.weight);
    (total.weight >= MANY_FAULTS && 2 * total.weight >= whole).then(|| Finding {
        rule: "fresh-memory",
        title: "Most faults are on newly allocated memory",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} faults, or {}: {}", count(total.weight), percent(total.weight, whole), subject.leading(&rows, whole))],
        advice: "If it is freed and allocated again, keep it instead. If it is all needed at once, ask for huge pages. The call graph shows what the faults cost.",
        next: subject.measure(Some("scgprof"), &[]),
    })
}
