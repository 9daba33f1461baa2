//! What was probed, what that cost, and what could not be counted.

use std::collections::{BTreeMap, BTreeSet};

use caliper_analysis::Profile;
use caliper_analysis::probes::CountedFunction;
use caliper_model::{Caveat, Handling, ProbeMode, RunProbes, SiteRole};

use super::coverage;
use crate::numbers::{count, counted, span};
use crate::page::{Page, Tone};
use crate::shorten;
use crate::style::Style;

/// Names in a sentence.
const SHOWN: usize = 5;

pub fn print(page: &mut Page, style: &Style, profile: &Profile) {
    let runs: Vec<&RunProbes> = profile
        .runs()
        .filter_map(|it| it.run.probes.as_ref())
        .collect();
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
    runs.iter()
        .fold(0, |sum, run| sum.saturating_add(figure(run)))
}

fn placement(page: &mut Page, profile: &Profile, runs: &[&RunProbes]) {
    let catalog = &profile.catalog;
    let entries = catalog
        .probed
        .sites
        .0
        .iter()
        .filter(|site| site.role == SiteRole::Entry);
    let modules = entries.map(|site| {
        catalog.modules[catalog.frames[site.frame].module]
            .name
            .as_str()
    });
    let patterns = runs
        .iter()
        .flat_map(|run| &run.functions)
        .map(String::as_str);
    let mut text = counted(sum(runs, |run| run.placed) as usize, "probe");
    for (words, names) in [("in", list(modules)), ("for --function", list(patterns))] {
        if !names.is_empty() {
            text += &format!(" {words} {names}");
        }
    }
    text += &format!(
        "; {} to set up and {} to remove{}",
        span(sum(runs, |run| run.set_up_ns)),
        span(sum(runs, |run| run.tear_down_ns)),
        if runs.iter().all(|run| run.multi_links) {
            ""
        } else {
            ", one by one"
        }
    );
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
    page.field(
        "Cost",
        &describe(|run| run.hits.saturating_add(run.lost_hits)),
        Tone::Plain,
    );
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
        let name = &profile.catalog.functions[row.position.function].name;
        if let Some(caveat) = row.caveat {
            groups
                .entry((row.reached.is_some(), caveat))
                .or_default()
                .push(name);
        }
    }
    for ((has_count, caveat), mut names) in groups {
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(*name));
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
        let (label, tone) = if has_count {
            ("Not exact", Tone::Warm)
        } else {
            ("Not counted", Tone::Plain)
        };
        let text = format!(
            "{}, {why}: {}",
            counted(names.len(), "function"),
            list(names.into_iter())
        );
        page.field(label, &text, tone);
    }
}

/// A wrapper, such as `env` or `make`, is easily probed in place of the program that it runs.
fn unprobed_programs(page: &mut Page, profile: &Profile) {
    let catalog = &profile.catalog;
    let modules = catalog
        .probed
        .sites
        .0
        .iter()
        .map(|site| &catalog.modules[catalog.frames[site.frame].module]);
    let probed: BTreeSet<_> = modules
        .filter_map(|module| module.path.as_deref())
        .collect();
    let images = profile
        .processes()
        .into_iter()
        .map(|process| &process.image);
    let paths = images
        .filter(|it| it.handling == Handling::Measure)
        .filter_map(|it| it.path.as_deref());
    let (inside, outside): (Vec<_>, Vec<_>) = paths.partition(|path| probed.contains(path));
    if !inside.is_empty() && !outside.is_empty() {
        let names = outside
            .into_iter()
            .filter_map(|path| path.rsplit('/').next());
        page.field(
            "Not probed",
            &format!("{}; --module-include chooses other programs", list(names)),
            Tone::Plain,
        );
    }
}

/// The first few distinct names, and how many more there are.
fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut seen = BTreeSet::new();
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    let shown = names
        .iter()
        .take(SHOWN)
        .map(|name| shorten::function(name, 60));
    let shown = Vec::from_iter(shown).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {} more", count(more as u64)),
    }
}
