//! How far the numbers can be trusted.

use caliper_model::{EventKind, RunEvent, StackStatus, Tally, Unit};
use caliper_profile::catalog::{MeasuredEvent, Module};
use caliper_profile::ids::{EventId, StackId};
use caliper_profile::totals::Context;
use caliper_profile::view::sum;
use caliper_profile::{Catalog, Profile, View};
use itertools::Itertools;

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

pub fn print(page: &mut Page, event: EventId, view: &View) {
    let (profile, of_waits) = (view.profile, view.event.kind == EventKind::Waits);
    let subject = phases::subject(profile, event);
    match profile.catalog.events.len() {
        1 => page.heading("Data Quality"),
        _ => page.heading(&format!("Data Quality of {subject}")),
    }
    let all = |of: fn(&RunEvent) -> Tally| profile.sampled(event).map(of).sum::<Tally>();
    let kept = all(|run| run.kept).samples;
    let (lost, missed) = (all(|run| run.lost).samples, all(|run| run.missed).samples);
    let gone = lost.saturating_add(missed);
    let due = kept.saturating_add(gone);
    let counts = [kept, lost, missed].map(count);
    let mut text = format!(
        "{} kept, {} lost, {} missed",
        counts[0], counts[1], counts[2]
    );
    if gone > 0 {
        text += &format!(" ({} of those due are absent)", percent(gone, due));
    }
    page.field(rows_title(view), &text, Tone::Hot.when(gone > due / 100));
    let option = if of_waits {
        "--min-wait"
    } else {
        "period (-s)"
    };
    if lost > 0 {
        let text = format!("lost: taken, but Caliper fell behind; a longer {option} helps");
        page.field("", &text, Tone::Faint);
    }
    if missed > due / 100 {
        let text = format!("missed: due, but the kernel held them back; a longer {option} helps");
        page.field("", &text, Tone::Faint);
    }
    let short = all(|run| run.filtered);
    if of_waits && short.samples > 0 {
        let (waits, time) = (count(short.samples), span(short.weight));
        let text = format!("{waits} more, of {time} in all, were under --min-wait or filtered out");
        page.field("", &text, Tone::Plain);
    }
    if let Tally {
        samples: waits @ 1..,
        weight,
    } = view.sum(Context::is_clipped)
    {
        let (waits, time) = (counted(waits as usize, "wait"), span(weight));
        let text = format!(
            "{waits} began before the run or ended after it; only the {time} within it count"
        );
        page.field("Clipped", &text, Tone::Plain);
    }
    if let outside @ 1.. = all(|run| run.outside).samples {
        let text = count(outside) + " more were of processes outside Caliper's PID namespace";
        page.field("", &text, Tone::Plain);
    }
    let is_all = profile.selection.typed.is_empty();
    let label = if is_all { "Total" } else { "Selected" };
    page.field(label, &total(view), Tone::Plain);
    if view.total.samples == 0 {
        return;
    }
    // Where every occurrence is kept, a few are the whole truth.
    if view.total.samples < FEW_SAMPLES && !of_waits && profile.period(event) > 1 {
        let text = "too few for firm shares: measure for longer, or with a shorter period (-s)";
        page.field("", text, Tone::Warm);
    }
    let kernel_walked = profile.sum_sampled(event, |run| run.kernel_walked);
    stacks(page, view, percent(kernel_walked, kept));
    names(page, view);
}

/// What one of an event's rows is.
pub fn noun(event: &MeasuredEvent) -> &'static str {
    let of_waits = event.kind == EventKind::Waits;
    if of_waits { "wait" } else { "sample" }
}

/// `1,203 samples, 1.203 s of CPU time`.
pub fn total(view: &View) -> String {
    let (Tally { samples, weight }, name) = (view.total, &view.event.name);
    let mut text = counted(samples as usize, noun(view.event));
    text += &match (view.event.kind, view.event.unit) {
        (EventKind::Waits, _) => format!(", {} off the CPU", span(weight)),
        (EventKind::WallClock, _) => format!(", {} of threads' time", span(weight)),
        (_, Unit::Events) => format!(", {} {name}", count(weight)),
        (_, Unit::Ns) if weight != view.cpu_ns => format!(", {} of {name}", span(weight)),
        (_, Unit::Ns) => String::new(),
    };
    if view.cpu_ns > 0 {
        text += &format!(", {} of CPU time", span(view.cpu_ns));
    }
    text
}

fn stacks(page: &mut Page, view: &View, kernel_walked: String) {
    let (catalog, all) = (view.catalog, view.total.samples);
    let was_walked = |id| (catalog.stacks[id].status != StackStatus::NotWalked).then_some(());
    let walked = sum(&view.rank_stacks(was_walked)).samples;
    if walked == 0 {
        return;
    }
    let faults = view.rank_stacks(|id| {
        let (status, module) = catalog.cut_short(id)?;
        Some((status, &catalog.modules[module].name))
    });
    let broken = sum(&faults).samples;
    let whole = percent(walked - broken, walked);
    let text = format!("{whole} whole; {kernel_walked} walked in the kernel");
    page.field("Stacks", &text, Tone::Warm.when(broken > walked / 20));
    for ((status, module), tally) in faults.iter().take(MAX_CULPRITS) {
        let (share, name) = (percent(tally.samples, walked), status.name());
        let text = format!("{share} stop in {module}, {name}: {}", status.meaning());
        page.field("", &text, Tone::Plain);
    }
    if let Some(rest @ [_, ..]) = faults.get(MAX_CULPRITS..) {
        let text = percent(sum(rest).samples, walked) + " stop elsewhere";
        page.field("", &text, Tone::Plain);
    }
    if walked < all {
        let text = percent(all - walked, all) + " of the samples were taken without a stack";
        page.field("", &text, Tone::Warm);
    }
}

/// Whether a runtime's frames are absent, or the name of the innermost one.
pub fn is_unread(catalog: &Catalog, stack: StackId) -> bool {
    let leaf = catalog.leaf(stack);
    catalog.stacks[stack].lacks_runtime_frames
        || !leaf.named && catalog.modules[leaf.module].language.is_runtime()
}

/// The module of any other leaf that has no name.
pub fn without_symbol(catalog: &Catalog, stack: StackId) -> Option<&Module> {
    let leaf = catalog.leaf(stack);
    (!leaf.named && !is_unread(catalog, stack)).then(|| &catalog.modules[leaf.module])
}

fn names(page: &mut Page, view: &View) {
    let (catalog, all) = (view.catalog, view.total.samples);
    let unnamed = view.rank_stacks(|stack| Some(&without_symbol(catalog, stack)?.name));
    let unread = sum(&view.rank_stacks(|stack| is_unread(catalog, stack).then_some(()))).samples;
    let lacking = sum(&unnamed).samples + unread;
    let text = percent(all - lacking, all) + " of samples are in a named function";
    page.field("Names", &text, Tone::Warm.when(lacking > all / 20));
    if unread > 0 {
        let text = format!(
            "{} ({}) ran Python, Java or the like whose frames could not be read; the notes say why",
            counted(unread as usize, noun(view.event)),
            percent(unread, all)
        );
        page.field("", &text, Tone::Plain);
    }
    if !unnamed.is_empty() {
        let worst = unnamed.iter().take(MAX_CULPRITS);
        let mut worst = worst.map(|(name, of)| format!("{name} ({})", percent(of.samples, all)));
        let text = format!("symbols are lacking in {}", worst.join(", "));
        page.field("", &text, Tone::Plain);
    }
}

pub fn notes(page: &mut Page, profile: &Profile) {
    if profile.runs().any(|run| !run.finished) {
        page.field("Warning", UNFINISHED, Tone::Warm);
    }
    let notes = (profile.notes.iter()).chain(profile.runs().flat_map(|run| &run.notes));
    let notes = notes.unique_by(|note| &note.message);
    let mut notes = notes.sorted_by_key(|note| !note.warning);
    (notes.by_ref().take(MAX_NOTES)).for_each(|note| page.note(note));
    if let more @ 1.. = notes.len() {
        let text = format!("and {more} more; `caliper export --table runs` has all");
        page.field("", &text, Tone::Faint);
    }
}
