//! How busy the target was, and how that divides.

use caliper_model::{EventKind, Tally};
use caliper_profile::ids::EventId;
use caliper_profile::view::{ranked, sum};
use caliper_profile::{Profile, View};
use itertools::{Itertools, chain};

use crate::folding::Folding;
use crate::numbers::{count, percent, span};
use crate::page::{Page, Tone};
use crate::style::Style;
use crate::{quality, shorten};

/// In a line that divides the samples.
const PARTS: usize = 4;

pub fn print(page: &mut Page, style: &Style, event: EventId, view: &View) {
    let (profile, folding) = (view.profile, Folding::new(style, view));
    let is_all = profile.selection.typed.is_empty();
    // The line on the data's quality has the number of all samples.
    let mut text = if is_all && view.cpu_ns == view.total.weight {
        span(view.cpu_ns) + " of CPU time"
    } else {
        quality::total(view)
    };
    if let Some(cpus) = cpus_busy(profile, event, view.cpu_ns) {
        text += &format!(": {cpus:.2} CPUs busy");
    }
    let module = |stack| &view.catalog.modules[view.catalog.leaf(stack).module];
    let in_kernel = view
        .stacks()
        .filter(|row| module(row.0).language.is_kernel());
    let kernel: Tally = in_kernel.map(|row| row.1).sum();
    if view.event.kind == EventKind::Perf && folding.is_firm(kernel) {
        text += &format!(
            ", {} in the kernel",
            percent(kernel.weight, view.total.weight)
        );
    }
    page.field(
        if is_all { "Total" } else { "Selected" },
        &text,
        Tone::Plain,
    );
    let activities = ranked(view.contexts().map(|(of, tally)| (of.activity(), tally)));
    match view.event.kind {
        EventKind::Perf => {}
        EventKind::WallClock => parts(page, &folding, "States", &activities),
        EventKind::Waits => parts(page, &folding, "Reasons", &activities),
    }
    if view.has_several_programs() {
        parts(page, &folding, "Programs", &view.rank_programs());
    }
}

/// On average, while the event was sampled.
fn cpus_busy(profile: &Profile, event: EventId, cpu_ns: u64) -> Option<f64> {
    let sampled = profile.run_entries().filter_map(|entry| {
        let time = profile.selection.time.covered(&entry.run);
        let share = entry.active_share(entry.sampled(event)?);
        // An agent's run can have gaps between the intervals that were stored.
        let intervals = entry.run.intervals.iter();
        let stored =
            intervals.map(|part| (part.end.min(time.end) - part.start.max(time.start)).max(0));
        let micros = stored
            .reduce(i64::saturating_add)
            .unwrap_or(time.end - time.start);
        Some(micros as f64 * 1e3 * share)
    });
    let elapsed_ns: f64 = sampled.sum();
    (cpu_ns > 0 && elapsed_ns > 0.0).then(|| cpu_ns as f64 / elapsed_ns)
}

fn parts(page: &mut Page, folding: &Folding, label: &str, rows: &[(&str, Tally)]) {
    let whole = sum(rows).weight;
    let is_major = |row: &&(&str, Tally)| folding.is_firm(row.1) && row.1.weight >= whole / 100;
    let shown = rows.iter().take(PARTS).take_while(is_major).count();
    let part = |(name, tally): &(&str, Tally)| {
        let name = shorten::end_cut(name, 24);
        format!("{name} {}", percent(tally.weight, whole))
    };
    let rest = (shown < rows.len()).then(|| format!("{} more", count((rows.len() - shown) as u64)));
    if shown > 0 {
        let text = chain(rows[..shown].iter().map(part), rest).join(", ");
        page.field(label, &text, Tone::Plain);
    }
}
