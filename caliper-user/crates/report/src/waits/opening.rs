//! The first screen of a report on waits.

use caliper_model::Tally;
use caliper_profile::Catalog;
use caliper_profile::view::{ranked, sum};
use caliper_profile::waits::holdups::{Holdup, Holdups};
use itertools::Itertools;

use super::words;
use crate::numbers::{percent, span};
use crate::page::{Page, Tone};
use crate::shorten;

const MOST_GROUPS: usize = 4;
/// A further group is shown if it has one part in so many of the time.
const LEAST_PARTS: u64 = 50;
const IDLE_SITES: usize = 3;

pub fn print(page: &mut Page, catalog: &Catalog, holdups: &Holdups, folds_idle: bool) {
    let (idle, shown): (Vec<&Holdup>, Vec<&Holdup>) =
        (holdups.0.iter()).partition(|group| folds_idle && group.kind.is_idle);
    let whole: Tally = shown.iter().map(|group| group.tally).sum();
    let is_major = |group: &&&Holdup| group.tally.weight >= whole.weight / LEAST_PARTS;
    let has_programs = !shown.iter().map(|group| group.kind.program).all_equal();
    for (index, group) in shown
        .iter()
        .take(MOST_GROUPS)
        .take_while(is_major)
        .enumerate()
    {
        let share = percent(group.tally.weight, whole.weight);
        let program = if has_programs {
            format!(" {}:", group.kind.program)
        } else {
            String::new()
        };
        let idle = if group.kind.is_idle { " (idle)" } else { "" };
        let text = format!("{share}{program} {}{idle}", words::sentence(catalog, group));
        let label = if index == 0 { "Waiting for" } else { "" };
        page.field(label, &text, Tone::Strong.when(index == 0));
    }
    let chain = shown.first().map(|first| holdups.chain(first));
    if let Some(chain) = chain.filter(|chain| chain.len() > 1) {
        page.field("Chain", &words::links(catalog, &chain), Tone::Plain);
    }
    let function = |group: &&Holdup| Some((group.sites.main()?.0.at.function, group.tally));
    let sites = ranked(idle.iter().filter_map(function));
    if let total @ 1.. = sum(&sites).weight {
        let major = (sites.iter().take(IDLE_SITES)).take_while(|row| row.1.weight >= total / 10);
        let mut names = major
            .map(|row| shorten::function(catalog.name_of(row.0), 30))
            .peekable();
        let most = if names.peek().is_some() {
            format!(", most in {}", names.join(", "))
        } else {
            String::new()
        };
        let text = format!(
            "{} more held no work up{most}; --where idle shows that",
            span(total)
        );
        page.field("Idle", &text, Tone::Faint);
    }
}
