//! What was probed, what that cost, and what could not be counted.

use std::collections::{BTreeMap, BTreeSet};

use caliper_model::{Caveat, Handling, ProbeMode, RunProbes, SiteRole};
use caliper_profile::Profile;
use caliper_profile::probes::CountedFunction;
use itertools::Itertools;

use super::coverage;
use crate::numbers::{count, counted, span};
use crate::page::{Page, Tone};
use crate::shorten;
use crate::style::Style;

/// Names in a sentence.
const SHOWN: usize = 5;

pub fn print(page: &mut Page, style: &Style, profile: &Profile) {
    let mut runs = Vec::from_iter(profile.runs().flat_map(|run| &run.probes));
    runs.retain(|run| run.system_calls.is_empty() || !run.functions.is_empty());
    if runs.is_empty() {
        return;
    }
    page.heading("Probes");
    placement(page, profile, &runs);
    cost(page, &runs);
    let has = |mode| runs.iter().any(|run| run.mode == mode);
    if has(ProbeMode::Arcs) {
        let text = "The time in each probe's trap is not sampled, but some of it still lands on the function that was probed.";
        page.field("Time", text, Tone::Plain);
    }
    if has(ProbeMode::Latency) {
        let text =
            "A call's time includes about one hit, and two more for each timed call within it.";
        page.field("Time", text, Tone::Plain);
    }
    if runs.iter().any(|run| run.mode != ProbeMode::Coverage) {
        let text = "A jump to another function counts as a call, by the caller of the function that jumped. A jump to a function's own start is a loop, and does not count.";
        page.field("Tail calls", text, Tone::Plain);
    }
    let functions = profile.hit_counts().functions();
    caveats(page, profile, &functions);
    unprobed_programs(page, profile);
    if has(ProbeMode::Coverage) {
        coverage::print(page, style, &profile.catalog, &functions);
    }
}

fn sum(runs: &[&RunProbes], figure: impl Fn(&RunProbes) -> u64) -> u64 {
    (runs.iter().map(|run| figure(run))).fold(0, u64::saturating_add)
}

fn placement(page: &mut Page, profile: &Profile, runs: &[&RunProbes]) {
    let catalog = &profile.catalog;
    let entries = (catalog.sites.values()).filter(|site| site.role == SiteRole::Entry);
    let modules = entries.map(|site| &catalog.modules[catalog.frames[site.frame].module]);
    let modules =
        (modules.filter(|module| !module.language.is_kernel())).map(|module| &*module.name);
    let patterns = runs.iter().flat_map(|run| &run.functions);
    let patterns = patterns.map(String::as_str);
    let mut text = counted(sum(runs, |run| run.placed) as usize, "probe");
    for (words, names) in [("in", list(modules)), ("for --function", list(patterns))] {
        if !names.is_empty() {
            text += &format!(" {words} {names}");
        }
    }
    let set_up = span(sum(runs, |run| run.set_up_ns));
    let tear_down = span(sum(runs, |run| run.tear_down_ns));
    text += &format!("; {set_up} to set up and {tear_down} to remove");
    if runs.iter().any(|run| !run.multi_links) {
        text += ", one by one";
    }
    page.field("Placed", &text, Tone::Plain);
}

fn cost(page: &mut Page, runs: &[&RunProbes]) {
    let describe = |hits: fn(&RunProbes) -> u64| {
        let [least, most] = [0, 1].map(|end| {
            sum(runs, |run| {
                hits(run).saturating_mul(run.hit_ns.unwrap_or_default()[end])
            })
        });
        match (sum(runs, hits), runs.iter().all(|run| run.hit_ns.is_some())) {
            (hits @ 1.., true) => format!(
                "{} at {} to {} each: {} to {} of CPU time",
                counted(hits as usize, "hit"),
                span(least / hits),
                span(most / hits),
                span(least),
                span(most)
            ),
            (hits, _) => counted(hits as usize, "hit"),
        }
    };
    let text = describe(|run| run.hits.saturating_add(run.lost_hits));
    page.field("Cost", &text, Tone::Plain);
    if runs.iter().any(|run| run.foreign_hits > 0) {
        let text = format!(
            "{}, in processes or threads that were not measured. They were slowed, but not counted.",
            describe(|run| run.foreign_hits)
        );
        page.field("Bystanders", &text, Tone::Warm);
    }
}

fn caveats(page: &mut Page, profile: &Profile, functions: &[CountedFunction]) {
    let mut groups: BTreeMap<(bool, Caveat), Vec<&str>> = BTreeMap::new();
    for row in functions {
        let name = profile.catalog.name_of(row.position.function);
        if let Some(caveat) = row.caveat {
            let group = groups.entry((row.reached.is_some(), caveat));
            group.or_default().push(name);
        }
    }
    for ((has_count, caveat), names) in groups {
        let why = match (caveat, has_count) {
            (Caveat::Inlined, false) => "inlined everywhere",
            (Caveat::Inlined, true) => "also inlined, where no probe sees the calls",
            (Caveat::Unprobeable, false) => "unprobeable at the start",
            (Caveat::Resolver, false) => "only a resolver, which chooses an implementation",
            (Caveat::Unprobeable | Caveat::Resolver, true) => "with a copy that is unprobeable",
            (Caveat::Loop, _) => "with a loop at the start, whose turns count as calls",
            (Caveat::Late, _) => "probed late, once the file had been loaded",
            (Caveat::Rewritten, _) => "in a file that was rewritten",
            (Caveat::Lost, _) => "in a run that lost hits",
        };
        let label = if has_count {
            "Not exact"
        } else {
            "Not counted"
        };
        let functions = counted(names.iter().unique().count(), "function");
        let text = format!("{functions}, {why}: {}", list(names.into_iter()));
        page.field(label, &text, Tone::Warm.when(has_count));
    }
}

/// A wrapper, such as `env` or `make`, is easily probed in place of the program that it runs.
fn unprobed_programs(page: &mut Page, profile: &Profile) {
    let catalog = &profile.catalog;
    let modules = (catalog.sites.values()).map(|site| catalog.frames[site.frame].module);
    let probed = BTreeSet::from_iter(modules.flat_map(|id| &catalog.modules[id].path));
    let images = profile.processes().map(|process| &process.image);
    let measured = images.filter(|image| image.handling == Handling::Measure);
    let paths = measured.flat_map(|image| &image.path);
    let (inside, outside): (Vec<_>, Vec<_>) = paths.partition(|path| probed.contains(path));
    if !inside.is_empty() && !outside.is_empty() {
        let names = outside.iter().filter_map(|path| path.rsplit('/').next());
        let text = list(names) + "; --module-include chooses other programs";
        page.field("Not probed", &text, Tone::Plain);
    }
}

/// The first few distinct names, and how many more there are.
fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = names.unique().collect_vec();
    let shown = names.iter().take(SHOWN);
    let shown = shown.map(|name| shorten::function(name, 60)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {} more", count(more as u64)),
    }
}
