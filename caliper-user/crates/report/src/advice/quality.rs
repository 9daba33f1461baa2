//! Rules on how far the data can be trusted.

use anyhow::Result;
use caliper_analysis::View;
use caliper_model::{EventKind, RunEvent, StackStatus, Unit};

use super::Finding;
use super::subject::{FEW_SAMPLES, Subject, fraction, leaders, sum};
use crate::numbers::{count, counted, percent};
use crate::quality;

const MOST_ABSENT: f64 = 0.05;
const MOST_BROKEN: f64 = 0.1;
const MOST_UNNAMED: f64 = 0.1;
/// In nanoseconds. A timer's interrupts alone take much of any shorter period.
const SHORTEST_PERIOD: u64 = 50_000;
/// In nanoseconds. No multiple of `--min-wait 0` would keep fewer waits.
const SHORTEST_WAIT: u64 = 10_000;

/// Of the first event, which is the one that the measurement is for.
pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let Some((event, view)) = subject.views.first() else {
        return Ok(Vec::new());
    };
    let absent = absent(subject, *event, view);
    // One asks for a longer period, and the other for a shorter one.
    let few = few(subject, *event, view).filter(|_| absent.is_none());
    let found = [absent, few, broken(subject, view)?, unnamed(subject, view)?];
    Ok(found.into_iter().flatten().collect())
}

/// The command that repeats the run with another period.
fn with_period(subject: &Subject, view: &View, period: u64) -> String {
    match (view.event.kind, view.event.unit) {
        (EventKind::Waits, _) => subject.measure(
            Some("offcpu"),
            &[
                "--min-wait",
                &format!("{}us", period.max(SHORTEST_WAIT) / 1000),
            ],
        ),
        (EventKind::WallClock, _) => subject.measure(
            Some("cstack"),
            &["-s", &format!("{}us", period.max(1_000_000) / 1000)],
        ),
        (_, unit) => {
            let period = match unit {
                Unit::Ns => format!("{}us", period.max(SHORTEST_PERIOD) / 1000),
                Unit::Events => format!("{},,{}", period.max(1), view.event.name),
            };
            let phased = subject
                .profile
                .runs()
                .any(|it| it.run.measurement == "overview");
            subject.measure(phased.then_some("fprof"), &["-s", &period])
        }
    }
}

fn absent(subject: &Subject, event: u32, view: &View) -> Option<Finding> {
    let all = |of: fn(&RunEvent) -> u64| subject.profile.sum_sampled(event, of);
    let (lost, missed) = (all(|it| it.lost.samples), all(|it| it.missed.samples));
    let gone = lost.saturating_add(missed);
    let due = gone.saturating_add(all(|it| it.kept.samples));
    (gone >= FEW_SAMPLES && fraction(gone, due) >= MOST_ABSENT).then(|| Finding {
        rule: "lost-samples",
        title: "Many samples were lost",
        share: fraction(gone, due),
        evidence: vec![format!(
            "{} of {} are absent: {} lost and {} missed",
            percent(gone, due),
            counted(due as usize, quality::noun(view.event)),
            count(lost),
            count(missed)
        )],
        advice: "Losses come in bursts, so they bend the shares. Sample less often.",
        next: with_period(
            subject,
            view,
            subject.profile.period(event).saturating_mul(4),
        ),
    })
}

fn few(subject: &Subject, event: u32, view: &View) -> Option<Finding> {
    let (samples, period) = (view.total.samples, subject.profile.period(event));
    let is_sampled = view.event.kind != EventKind::Waits && period > 1;
    // No period mends a filter, which has had its warning.
    let unmatched = subject
        .profile
        .notes
        .iter()
        .any(|it| it.kind == "filter_matches_nothing");
    (is_sampled && !unmatched && samples < quality::FEW_SAMPLES).then(|| Finding {
        rule: "few-samples",
        title: "There are too few samples",
        share: 1.0 - fraction(samples, quality::FEW_SAMPLES),
        evidence: vec![format!(
            "{}; with under {}, a share can be off by 10 points or more",
            counted(samples as usize, "sample"),
            quality::FEW_SAMPLES
        )],
        advice: "Measure for longer, give the program more work, or sample more often.",
        next: with_period(subject, view, period / 10),
    })
}

fn broken(subject: &Subject, view: &View) -> Result<Option<Finding>> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let mut rows = view.by_stack(|id| {
        let stack = &catalog.stacks[id];
        (
            stack.status,
            catalog.frames[stack.frames[stack.frames.len() - 1]].module,
        )
    })?;
    rows.retain(|((status, _), _)| {
        !matches!(status, StackStatus::Complete | StackStatus::NotWalked)
    });
    let total = sum(&rows);
    Ok((total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= MOST_BROKEN).then(|| Finding {
        rule: "broken-stacks",
        title: "Many stacks are cut short",
        share: fraction(total.weight, whole),
        evidence: vec![
            format!("{} stop early: {}", percent(total.weight, whole), leaders(&rows, whole, |&(status, module)| format!("{} in {}", status.name(), catalog.modules[module].name))),
            format!("{} means {}", rows[0].0.0.name(), rows[0].0.0.meaning()),
        ],
        advice: "Self times hold, but callers and totals lack these samples. Build that code with unwind tables (-fasynchronous-unwind-tables) or frame pointers (-fno-omit-frame-pointer).",
        next: subject.report(&["--where", "stack_status <> 'complete'"]),
    }))
}

fn unnamed(subject: &Subject, view: &View) -> Result<Option<Finding>> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let mut rows =
        view.by_stack(|stack| (catalog.leaf(stack).named, catalog.leaf(stack).module))?;
    rows.retain(|((named, _), _)| !named);
    let total = sum(&rows);
    Ok((total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= MOST_UNNAMED).then(|| Finding {
        rule: "missing-symbols",
        title: "Much of the code has no names",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} is in code with no symbol: {}", percent(total.weight, whole), leaders(&rows, whole, |it| catalog.modules[it.1].name.clone()))],
        advice: "Names are saved with a run, so measure again with unstripped files, their debug packages, or DEBUGINFOD_URLS set. A JIT compiler has to write a perf map.",
        next: subject.measure(None, &[]),
    }))
}
