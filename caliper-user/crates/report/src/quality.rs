//! How far the numbers can be trusted.

use caliper_model::{ALLOCATED, EventKind, LIVE, RunEvent, StackStatus, Tally, Unit};
use caliper_plan::quantity::{format_bytes, format_ns};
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
/// A loss of fewer samples is a problem only if it is a twentieth of them.
const FEWEST_ABSENT: u64 = 10;
/// With fewer, the largest shares are uncertain by 10 points or more, 19 times in 20.
pub const FEW_SAMPLES: u64 = 100;

/// What is known of the quality of one event's samples.
pub struct Quality {
    /// The clauses of one line.
    figures: Vec<String>,
    /// What bends the report's figures, each after the rule of `advise` that is about it, if any.
    problems: Vec<(&'static str, String)>,
    /// What does not, but is still to be known.
    remarks: Vec<String>,
    label: &'static str,
    /// The event's name, if the report has others.
    subject: Option<String>,
}

impl Quality {
    pub fn of(event: EventId, view: &View) -> Self {
        let profile = view.profile;
        let mut quality = Self {
            figures: Vec::new(),
            problems: Vec::new(),
            remarks: Vec::new(),
            label: rows_title(view),
            subject: (profile.catalog.events.len() > 1).then(|| phases::subject(profile, event)),
        };
        quality.losses(event, view);
        quality.exclusions(event, view);
        if view.total.samples > 0 {
            quality.stacks(event, view);
            quality.names(view);
        }
        // What is wrong with the live blocks or the page faults is wrong with the allocations too, and
        // to have few of those is no fault.
        if profile.has_heap() && view.event.name != ALLOCATED {
            (quality.problems).retain(|problem| problem.0 == "lost-samples");
        }
        quality
    }

    pub fn is_good(&self) -> bool {
        self.problems.is_empty()
    }

    /// For a problem that the finding of this rule has told of.
    pub fn leave_out(&mut self, rule: &str) {
        self.problems.retain(|problem| problem.0 != rule);
    }

    /// One line, and one more for each problem.
    pub fn print(&self, page: &mut Page) {
        let text = self.titled(&self.figures.join("; "));
        page.field(self.label, &text, Tone::Warm.when(!self.is_good()));
        for (_, text) in &self.problems {
            page.field("", text, Tone::Warm);
        }
    }

    pub fn print_remarks(&self, page: &mut Page) {
        for text in &self.remarks {
            page.field("Note", &self.titled(text), Tone::Plain);
        }
    }

    fn titled(&self, text: &str) -> String {
        self.subject
            .iter()
            .map(String::as_str)
            .chain([text])
            .join(": ")
    }

    fn add(&mut self, rule: &'static str, is_problem: bool, text: String) {
        if is_problem {
            self.problems.push((rule, text));
        } else {
            self.remarks.push(text);
        }
    }

    fn losses(&mut self, event: EventId, view: &View) {
        let (profile, of_waits) = (view.profile, view.event.kind == EventKind::Waits);
        let all = |of: fn(&RunEvent) -> u64| profile.sum_sampled(event, of);
        let kept = all(|run| run.kept.samples);
        let (lost, missed) = (all(|run| run.lost.samples), all(|run| run.missed.samples));
        let due = kept.saturating_add(lost).saturating_add(missed);
        let held_back = held_back(profile, event);
        let gone = lost.saturating_add(held_back);
        let [kept, lost_text, missed_text] = [kept, lost, missed].map(count);
        (self.figures).push(format!(
            "{kept} kept, {lost_text} lost, {missed_text} missed"
        ));
        if gone > due / 100 && (gone >= FEWEST_ABSENT || gone > due / 20) {
            let causes = [
                (lost, "lost, as Caliper fell behind"),
                (held_back, "missed, as the kernel held them back"),
            ];
            let mut causes = causes.iter().filter(|row| row.0 > 0).map(|row| row.1);
            let option = if of_waits {
                "--min-wait"
            } else {
                "period (-s)"
            };
            let (share, causes) = (percent(gone, due), causes.join(", or "));
            let text =
                format!("{share} of those due are absent: {causes}; a longer {option} helps");
            self.add("lost-samples", true, text);
        }
        if missed - held_back > (due / 20).max(FEWEST_ABSENT) {
            let text = format!(
                "{} of those due were missed, as threads ended within a period; a shorter one (-s) helps, as does eBPF",
                percent(missed - held_back, due)
            );
            self.add("", true, text);
        }
        // Where every occurrence is kept, a few are the whole truth.
        let is_few = (1..FEW_SAMPLES).contains(&view.worth());
        if is_few && !of_waits && profile.period(event) > 1 {
            let text = "too few for firm shares: measure for longer, or with a shorter period (-s)";
            self.add("few-samples", true, text.into());
        }
    }

    fn exclusions(&mut self, event: EventId, view: &View) {
        let all = |of: fn(&RunEvent) -> Tally| view.profile.sampled(event).map(of).sum::<Tally>();
        let short = all(|run| run.filtered);
        if view.event.kind == EventKind::Waits && short.samples > 0 {
            let (waits, time) = (count(short.samples), span(short.weight));
            let text =
                format!("{waits} more, of {time} in all, were under --min-wait or filtered out");
            self.add("", short.weight > view.total.weight / 20, text);
        }
        let sampled = view.sum(|context| context.wait.is_some_and(|wait| wait.is_sampled));
        if sampled.samples > 0 {
            let period = view.profile.period(event).max(1);
            self.remarks.push(format!(
                "the {} waits under {}, of {} in all, are estimates from {}; --min-wait 0 keeps each one",
                count(sampled.samples),
                format_ns(period as f64),
                span(sampled.weight),
                counted((sampled.weight / period) as usize, "sample")
            ));
        }
        let clipped = view.sum(Context::is_clipped);
        if clipped.samples > 0 {
            let (waits, time) = (
                counted(clipped.samples as usize, "wait"),
                span(clipped.weight),
            );
            let text = format!(
                "{waits} began before the run or ended after it; only the {time} within it count"
            );
            self.remarks.push(text);
        }
        if let outside @ 1.. = all(|run| run.outside).samples {
            let more = counted(outside as usize, &format!("more {}", noun(view.event)));
            self.remarks
                .push(more + " fell in processes outside Caliper's PID namespace");
        }
    }

    fn stacks(&mut self, event: EventId, view: &View) {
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
        (self.figures).push(percent(walked - broken, walked) + " whole stacks");
        let of_runs = |figure| view.profile.sum_sampled(event, figure);
        let in_kernel = percent(
            of_runs(|run| run.kernel_walked),
            of_runs(|run| run.kept.samples),
        );
        // Live blocks have the stacks of their allocations.
        if view.event.name != LIVE && view.profile.runs().any(|run| run.collector() == "ebpf") {
            (self.remarks).push(in_kernel + " of stacks were walked in the kernel");
        }
        for (index, ((status, module), tally)) in faults.iter().take(MAX_CULPRITS).enumerate() {
            let (share, name) = (percent(tally.samples, walked), status.name());
            let text = format!(
                "{share} of stacks stop in {module}, {name}: {}",
                status.meaning()
            );
            self.add("broken-stacks", index == 0 && broken > walked / 20, text);
        }
        if let Some(rest @ [_, ..]) = faults.get(MAX_CULPRITS..) {
            self.remarks
                .push(percent(sum(rest).samples, walked) + " of stacks stop elsewhere");
        }
        if walked < all {
            let text = percent(all - walked, all) + " of the samples were taken without a stack";
            self.add("", true, text);
        }
    }

    fn names(&mut self, view: &View) {
        let (catalog, all) = (view.catalog, view.total.samples);
        let unnamed = view.rank_stacks(|stack| Some(&without_symbol(catalog, stack)?.name));
        let unread = sum(&view.rank_stacks(|id| is_unread(catalog, id).then_some(()))).samples;
        let lacking = sum(&unnamed).samples + unread;
        self.figures.push(percent(all - lacking, all) + " named");
        if unread > 0 {
            let text = format!(
                "{} ({}) ran Python, Java or the like whose frames could not be read; the notes say why",
                counted(unread as usize, noun(view.event)),
                percent(unread, all)
            );
            self.add("missing-runtime-frames", unread > all / 20, text);
        }
        // A note of the run lists the files in any case.
        if sum(&unnamed).samples > all / 20 {
            let worst = unnamed.iter().take(MAX_CULPRITS);
            let worst = worst.take_while(|row| row.1.samples >= unnamed[0].1.samples / 10);
            let mut worst =
                worst.map(|(name, of)| format!("{name} ({})", percent(of.samples, all)));
            self.add(
                "missing-symbols",
                true,
                format!("symbols are lacking in {}", worst.join(", ")),
            );
        }
    }
}

/// The missed samples, but for those that only threads too short for a period have cost.
pub fn held_back(profile: &Profile, event: EventId) -> u64 {
    let entries = profile
        .run_entries()
        .filter(|entry| !entry.run.follows_threads());
    let missed = entries.filter_map(|entry| Some(entry.sampled(event)?.missed.samples));
    missed.fold(0, u64::saturating_add)
}

/// What one of an event's rows is.
pub fn noun(event: &MeasuredEvent) -> &'static str {
    let of_waits = event.kind == EventKind::Waits;
    if of_waits { "wait" } else { "sample" }
}

/// `1,203 samples, 1.203 s of CPU time`.
pub fn total(view: &View) -> String {
    let (Tally { samples, weight }, name) = (view.total, &view.event.name);
    // A file of folded stacks says no more of its event than that.
    if name == "samples" {
        return counted(weight as usize, "sample");
    }
    let mut text = counted(samples as usize, noun(view.event));
    text += &match (view.event.kind, view.event.unit) {
        (EventKind::Waits, _) => format!(", {} off the CPU", span(weight)),
        (EventKind::WallClock, _) => format!(", {} of threads' time", span(weight)),
        (_, Unit::Events) => format!(", {} {name}", count(weight)),
        (_, Unit::Bytes) => format!(", {} {name}", format_bytes(weight)),
        (_, Unit::Ns) if weight != view.cpu_ns => format!(", {} of {name}", span(weight)),
        (_, Unit::Ns) => String::new(),
    };
    if view.cpu_ns > 0 {
        text += &format!(", {} of CPU time", span(view.cpu_ns));
    }
    text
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
