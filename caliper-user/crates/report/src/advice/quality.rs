//! Rules on how far the data can be trusted.

use caliper_model::{EventKind, RunEvent, Unit};
use caliper_profile::View;
use caliper_profile::catalog::Module;
use caliper_profile::ids::EventId;
use caliper_profile::view::sum;

use super::subject::{FEW_SAMPLES, Finding, Subject, fraction, leaders};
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
pub fn findings(subject: &Subject) -> Vec<Finding> {
    let Some((event, view)) = subject.views.first() else {
        return Vec::new();
    };
    let absent = absent(subject, *event, view);
    // One asks for a longer period, and the other for a shorter one.
    let few = few(subject, *event, view).filter(|_| absent.is_none());
    let found = [
        absent,
        few,
        broken(subject, view),
        unread(subject, view),
        unnamed(subject, view),
    ];
    found.into_iter().flatten().collect()
}

/// The command that repeats the run with another period.
fn with_period(subject: &Subject, view: &View, period: u64) -> String {
    let micros = |least: u64| format!("{}us", period.max(least) / 1000);
    let period = match (view.event.kind, view.event.unit) {
        (EventKind::Waits, _) => {
            return subject.measure(Some("offcpu"), &["--min-wait", &micros(SHORTEST_WAIT)]);
        }
        (EventKind::WallClock, _) => {
            return subject.measure(Some("cstack"), &["-s", &micros(1_000_000)]);
        }
        (_, Unit::Ns) => micros(SHORTEST_PERIOD),
        (_, Unit::Bytes) => period.max(1).to_string(),
        (_, Unit::Events) => format!("{},,{}", period.max(1), view.event.name),
    };
    let phased = (subject.profile.runs()).any(|run| run.measurement == "overview");
    subject.measure(phased.then_some("fprof"), &["-s", &period])
}

fn absent(subject: &Subject, event: EventId, view: &View) -> Option<Finding> {
    let all = |of: fn(&RunEvent) -> u64| subject.profile.sum_sampled(event, of);
    let (lost, missed) = (
        all(|run| run.lost.samples),
        quality::held_back(subject.profile, event),
    );
    let gone = lost.saturating_add(missed);
    let due = gone.saturating_add(all(|run| run.kept.samples));
    let longer = subject.profile.period(event).saturating_mul(4);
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
        next: with_period(subject, view, longer),
    })
}

fn few(subject: &Subject, event: EventId, view: &View) -> Option<Finding> {
    let (samples, period) = (view.total.samples, subject.profile.period(event));
    let is_sampled = view.event.kind != EventKind::Waits && period > 1;
    // No period mends a filter, which has had its warning.
    let unmatched =
        (subject.profile.notes.iter()).any(|note| note.kind == "filter_matches_nothing");
    (is_sampled && !unmatched && view.worth() < quality::FEW_SAMPLES).then(|| Finding {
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

fn broken(subject: &Subject, view: &View) -> Option<Finding> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let rows = view.rank_stacks(|stack| catalog.cut_short(stack));
    let has_runtime = catalog
        .modules
        .values()
        .any(|module| module.runtime.is_some());
    let is_in_runtime = |id| {
        let module: &Module = &catalog.modules[id];
        module.language.is_runtime() || has_runtime && module.name == "[jit]"
    };
    let total = sum(&rows);
    (total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= MOST_BROKEN).then(|| Finding {
        rule: "broken-stacks",
        title: "Many stacks are cut short",
        share: fraction(total.weight, whole),
        evidence: vec![
            format!("{} stop early: {}", percent(total.weight, whole), leaders(&rows, whole, |&(status, module)| format!("{} in {}", status.name(), catalog.modules[module].name))),
            format!("{} means {}", rows[0].0.0.name(), rows[0].0.0.meaning()),
        ],
        advice: if is_in_runtime(rows[0].0.1) {
            "Self times hold, but callers and totals lack these samples. They stop in a runtime's code, which no compiler flag changes: see what the notes say of it."
        } else {
            "Self times hold, but callers and totals lack these samples. Build that code with unwind tables (-fasynchronous-unwind-tables) or frame pointers (-fno-omit-frame-pointer)."
        },
        next: subject.report(&["--where", "stack_status <> 'complete'"]),
    })
}

fn unread(subject: &Subject, view: &View) -> Option<Finding> {
    let total =
        sum(&view.rank_stacks(|stack| quality::is_unread(view.catalog, stack).then_some(())));
    let whole = view.total.weight;
    (total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= MOST_UNNAMED).then(|| Finding {
        rule: "missing-runtime-frames",
        title: "A runtime's functions could not be read",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} ran Python, Java or the like, in functions that are not known", percent(total.weight, whole))],
        advice: "The notes say why. A version that Caliper does not know can still write a perf map, and debug files do not help.",
        next: subject.report(&["--where", "lacks_runtime_frames OR function LIKE '[%]+0x0'"]),
    })
}

fn unnamed(subject: &Subject, view: &View) -> Option<Finding> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let rows = view.rank_stacks(|stack| Some(&quality::without_symbol(catalog, stack)?.name));
    let total = sum(&rows);
    (total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= MOST_UNNAMED).then(|| Finding {
        rule: "missing-symbols",
        title: "Much of the code has no names",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} is in code with no symbol: {}", percent(total.weight, whole), leaders(&rows, whole, |&name| name.clone()))],
        advice: "Names are saved with a run, so measure again with unstripped files, their debug packages, or DEBUGINFOD_URLS set. A JIT compiler that Caliper does not read has to write a perf map.",
        next: subject.measure(None, &[]),
    })
}
