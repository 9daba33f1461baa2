//! The parts of a report that the precise measurements fill.

mod blocks;
mod calls;
mod coverage;
pub mod overview;

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::ProbeMode;
use caliper_profile::group::GroupBy;
use caliper_profile::ids::ThreadId;
use caliper_profile::queries::Summarized;

use super::numbers::{count, counted};
use super::page::{Page, Tone};
use super::section::Sections;
use super::source::Sources;
use super::style::{SortBy, Threads};

/// The counts of each group of processes, or of one program's. Coverage is of the whole run.
pub fn print(
    page: &mut Page,
    sections: Sections,
    sources: &mut Sources,
    program: Option<&str>,
) -> Result<()> {
    let (Sections { profile, style }, divide) = (sections, sections.divider());
    let mut runs = profile.runs().flat_map(|run| &run.probes);
    if runs.all(|probes| matches!(probes.mode, ProbeMode::Coverage | ProbeMode::Latency)) {
        return Ok(());
    }
    let key = |thread: ThreadId| {
        let process = profile.catalog.process_of(thread);
        let is_shown = program.is_none_or(|name| name == process.image.name);
        is_shown.then(|| divide(thread, process.cgroup))
    };
    let parts = profile.split_hits(key).into_iter();
    let mut parts = Vec::from_iter(parts.filter_map(|(key, counts)| Some((key?, counts))));
    if parts.is_empty() {
        page.gap();
        page.paragraph("No probed function was called.", Tone::Warm);
    }
    let is_titled = parts.len() > 1 || style.threads == Threads::All;
    let whole = (parts.iter().map(|part| part.1.total())).fold(0, u64::saturating_add);
    let rest = (style.cutoff).split_off(&mut parts, |part| part.1.total(), whole);
    if style.sort_by == SortBy::Name {
        parts.sort_by_key(|part| part.0);
    }
    let first = profile.catalog.events.iter().take(1);
    let views = first.flat_map(|(id, _)| profile.split(id, |context| key(context.thread)));
    let views = BTreeMap::from_iter(Summarized::batch(profile, views.collect()));
    for (division, counts) in &parts {
        if is_titled {
            let title = sections.title(*division, counts.busiest_thread());
            let title = title.as_deref().unwrap_or("All processes");
            page.title(&format!("{title}: {} hits", count(counts.total())));
        }
        let view = views.get(&Some(*division));
        calls::functions(page, style, counts, view)?;
        calls::arcs(page, style, counts, view.map(|view| &**view));
        blocks::print(page, style, sources, counts);
    }
    if !rest.is_empty() {
        let noun = match sections.group_by() {
            _ if style.threads == Threads::All => "thread",
            GroupBy::Cgroup => "cgroup",
            GroupBy::Process => "process",
            _ => "program",
        };
        let rest = counted(rest.len(), noun);
        let text = format!("Left out by --summary-cutoff: the counts of {rest}.");
        page.gap();
        page.paragraph(&text, Tone::Faint);
    }
    Ok(())
}
