//! How far the numbers can be trusted.

use std::collections::HashSet;

use anyhow::Result;
use caliper_analysis::catalog::Event;
use caliper_analysis::{Profile, View};
use caliper_model::{EventKind, RunEvent, StackStatus, Tally, Unit};

use super::numbers::{count, counted, percent, span};
use super::page::{Page, Tone};
use super::phases;
use super::summaries::rows_title;

/// Lines that name the modules at fault.
const MAX_CULPRITS: usize = 5;
const MAX_NOTES: usize = 50;
pub const UNFINISHED: &str =
    "the run has not finished, or Caliper was killed: its last few seconds are missing";
/// With fewer, the largest shares are uncertain by 10 points or more, 19 times in 20.
pub const FEW_SAMPLES: u64 = 100;

pub fn print(page: &mut Page, profile: &Profile, event: u32, view: &View) -> Result<()> {
    match profile.catalog.events.len() {
        1 => page.heading("Data Quality"),
        _ => page.heading(&format!(
            "Data Quality of {}",
            phases::subject(profile, event)
        )),
    }
    let sum = |of: fn(&RunEvent) -> u64| profile.sum_sampled(event, of);
    let (kept, lost, missed) = (
        sum(|it| it.kept.samples),
        sum(|it| it.lost.samples),
        sum(|it| it.missed.samples),
    );
    let gone = lost.saturating_add(missed);
    let due = kept.saturating_add(gone);
    let mut text = format!(
        "{} kept, {} lost, {} missed",
        count(kept),
        count(lost),
        count(missed)
    );
    if gone > 0 {
        text += &format!(" ({} of those due are absent)", percent(gone, due));
    }
    let of_waits = view.event.kind == EventKind::Waits;
    let remedy = if of_waits {
        "a longer --min-wait helps"
    } else {
        "a longer period (-s) helps"
    };
    page.field(
        rows_title(view),
        &text,
        if gone > due / 100 {
            Tone::Hot
        } else {
            Tone::Plain
        },
    );
    if lost > 0 {
        page.field(
            "",
            &format!("lost: taken, but Caliper fell behind; {remedy}"),
            Tone::Faint,
        );
    }
    if missed > due / 100 {
        page.field(
            "",
            &format!("missed: due, but the kernel held them back; {remedy}"),
            Tone::Faint,
        );
    }
    let (short, short_ns) = (sum(|it| it.filtered.samples), sum(|it| it.filtered.weight));
    if of_waits && short > 0 {
        let text = format!(
            "{} more, of {} in all, were under --min-wait or filtered out",
            count(short),
            span(short_ns)
        );
        page.field("", &text, Tone::Plain);
    }
    let clipped = view.sum(|context| context.wait.is_some_and(|wait| wait.clipped));
    if clipped.samples > 0 {
        let text = format!(
            "{} began before the run or ended after it; only the {} within it count",
            counted(clipped.samples as usize, "wait"),
            span(clipped.weight)
        );
        page.field("Clipped", &text, Tone::Plain);
    }
    let outside = sum(|it| it.outside.samples);
    if outside > 0 {
        page.field(
            "",
            &format!(
                "{} more were of processes outside Caliper's PID namespace",
                count(outside)
            ),
            Tone::Plain,
        );
    }
    let label = if profile.selection.typed.is_empty() {
        "Total"
    } else {
        "Selected"
    };
    page.field(label, &total(view), Tone::Plain);
    if view.total.samples == 0 {
        return Ok(());
    }
    // Where every occurrence is kept, a few are the whole truth.
    if view.total.samples < FEW_SAMPLES && !of_waits && profile.period(event) > 1 {
        page.field(
            "",
            "too few for firm shares: measure for longer, or with a shorter period (-s)",
            Tone::Warm,
        );
    }
    stacks(page, view, percent(sum(|it| it.kernel_walked), kept))?;
    names(page, view)
}

/// What one of an event's rows is.
pub fn noun(event: &Event) -> &'static str {
    if event.kind == EventKind::Waits {
        "wait"
    } else {
        "sample"
    }
}

/// `1,203 samples, 1.203 s of CPU time`.
pub fn total(view: &View) -> String {
    let Tally { samples, weight } = view.total;
    let mut text = counted(samples as usize, noun(view.event));
    match view.event.unit {
        _ if view.event.kind == EventKind::Waits => {
            text += &format!(", {} off the CPU", span(weight))
        }
        _ if view.event.kind == EventKind::WallClock => {
            text += &format!(", {} of threads' time", span(weight))
        }
        Unit::Events => text += &format!(", {} {}", count(weight), view.event.name),
        Unit::Ns if weight != view.cpu_ns => {
            text += &format!(", {} of {}", span(weight), view.event.name)
        }
        Unit::Ns => {}
    }
    if view.cpu_ns > 0 {
        text += &format!(", {} of CPU time", span(view.cpu_ns));
    }
    text
}

fn stacks(page: &mut Page, view: &View, kernel_walked: String) -> Result<()> {
    let catalog = view.catalog;
    let mut faults = view.by_stack(|id| {
        let stack = &catalog.stacks[id];
        let last = stack
            .frames
            .last()
            .filter(|_| stack.status != StackStatus::Complete);
        (
            stack.status,
            last.map(|&frame| catalog.modules[catalog.frames[frame].module].name.as_str()),
        )
    })?;
    faults.retain(|((status, _), _)| *status != StackStatus::NotWalked);
    let samples = |rows: &[(_, Tally)]| rows.iter().map(|row| row.1.samples).sum::<u64>();
    let walked = samples(&faults);
    if walked == 0 {
        return Ok(());
    }
    faults.retain(|((status, _), _)| *status != StackStatus::Complete);
    let broken = samples(&faults);
    let text = format!(
        "{} whole; {kernel_walked} walked in the kernel",
        percent(walked - broken, walked)
    );
    page.field(
        "Stacks",
        &text,
        if broken > walked / 20 {
            Tone::Warm
        } else {
            Tone::Plain
        },
    );
    for ((status, module), tally) in faults.iter().take(MAX_CULPRITS) {
        let (share, module) = (percent(tally.samples, walked), module.unwrap_or_default());
        page.field(
            "",
            &format!(
                "{share} stop in {module}, {}: {}",
                status.name(),
                status.meaning()
            ),
            Tone::Plain,
        );
    }
    if let Some(rest @ [_, ..]) = faults.get(MAX_CULPRITS..) {
        page.field(
            "",
            &format!("{} stop elsewhere", percent(samples(rest), walked)),
            Tone::Plain,
        );
    }
    if walked < view.total.samples {
        page.field(
            "",
            &format!(
                "{} of the samples were taken without a stack",
                percent(view.total.samples - walked, view.total.samples)
            ),
            Tone::Warm,
        );
    }
    Ok(())
}

fn names(page: &mut Page, view: &View) -> Result<()> {
    let (catalog, all) = (view.catalog, view.total.samples);
    let modules = view.by_stack(|stack| {
        let leaf = catalog.leaf(stack);
        (!leaf.named).then(|| catalog.modules[leaf.module].name.as_str())
    })?;
    let unnamed: Vec<_> = modules
        .iter()
        .filter_map(|(module, tally)| Some(((*module)?, tally.samples)))
        .collect();
    let lacking: u64 = unnamed.iter().map(|row| row.1).sum();
    let text = format!(
        "{} of samples are in a named function",
        percent(all - lacking, all)
    );
    page.field(
        "Names",
        &text,
        if lacking > all / 20 {
            Tone::Warm
        } else {
            Tone::Plain
        },
    );
    if lacking > 0 {
        let worst = unnamed
            .iter()
            .take(MAX_CULPRITS)
            .map(|(module, samples)| format!("{module} ({})", percent(*samples, all)));
        page.field(
            "",
            &format!(
                "symbols are lacking in {}",
                worst.collect::<Vec<_>>().join(", ")
            ),
            Tone::Plain,
        );
    }
    Ok(())
}

pub fn notes(page: &mut Page, profile: &Profile) {
    if profile.runs().any(|entry| !entry.run.finished) {
        page.field("Warning", UNFINISHED, Tone::Warm);
    }
    let mut seen = HashSet::new();
    let notes = profile
        .notes
        .iter()
        .chain(profile.runs().flat_map(|entry| &entry.run.notes));
    let mut notes: Vec<_> = notes.filter(|note| seen.insert(&note.message)).collect();
    notes.sort_by_key(|note| !note.warning);
    for note in notes.iter().take(MAX_NOTES) {
        page.note(note);
    }
    if notes.len() > MAX_NOTES {
        page.field(
            "",
            &format!(
                "and {} more; `caliper export --table runs` has all",
                notes.len() - MAX_NOTES
            ),
            Tone::Faint,
        );
    }
}
