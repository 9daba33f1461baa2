//! The parts of a report that the precise measurements fill.

mod blocks;
mod calls;
mod coverage;
pub(super) mod overview;

use anyhow::Result;
use caliper_analysis::Catalog;
use caliper_analysis::catalog::Position;
use caliper_analysis::group::GroupBy;
use caliper_analysis::probes::Counts;
use caliper_model::ProbeMode;

use super::Report;
use super::numbers::{count, counted};
use super::page::{Page, Tone};
use super::style::{SortBy, Threads};

impl Report<'_> {
    /// The counts of each group of processes, or of one program's. Coverage is of the whole run.
    pub(super) fn print_counts(&mut self, page: &mut Page, program: Option<&str>) -> Result<()> {
        let (profile, catalog) = (self.profile, &self.profile.catalog);
        let modes = || {
            profile
                .runs()
                .filter_map(|entry| Some(entry.run.probes.as_ref()?.mode))
        };
        if modes().all(|mode| mode == ProbeMode::Coverage) {
            return Ok(());
        }
        let key = |thread: u32| {
            let process = catalog.process_of(thread);
            let is_shown = program.is_none_or(|name| name == process.image.name);
            is_shown.then(|| self.division(thread, process.image.cgroup))
        };
        let mut parts = profile.split_hits(key);
        parts.retain(|part| part.0.is_some());
        if parts.is_empty() {
            page.gap();
            page.paragraph("No probed function was called.", Tone::Warm);
        }
        let whole = parts
            .iter()
            .fold(0, |sum: u64, part| sum.saturating_add(part.1.total()));
        let rest = parts.split_off(
            self.style
                .cutoff
                .rows(parts.iter().map(|it| it.1.total()), whole),
        );
        if self.style.sort_by == SortBy::Name {
            parts.sort_by_key(|part| part.0);
        }
        let mut views = match catalog.events.is_empty() {
            true => Vec::new(),
            false => profile.split(0, |context| key(context.thread)),
        };
        let is_titled = parts.len() + rest.len() > 1 || self.style.threads == Threads::All;
        for (division, counts) in &parts {
            if let Some(division) = division.filter(|_| is_titled) {
                let title = self.title_of(division, thread_name(catalog, counts));
                let title = title.unwrap_or_else(|| "All processes".to_owned());
                page.title(&format!("{title}: {} hits", count(counts.total())));
            }
            let view = views.extract_if(.., |view| view.0 == *division).next();
            let view = view.as_ref().map(|view| &view.1);
            calls::functions(page, self.style, counts, view);
            calls::arcs(page, self.style, counts, view);
            blocks::print(page, self.style, &mut self.sources, counts);
        }
        if !rest.is_empty() {
            page.gap();
            let text = format!(
                "Left out by --summary-cutoff: the counts of {}.",
                counted(rest.len(), self.division_noun())
            );
            page.paragraph(&text, Tone::Faint);
        }
        Ok(())
    }

    fn division_noun(&self) -> &'static str {
        match (self.style.threads, self.group_by()) {
            (Threads::All, _) => "thread",
            (_, GroupBy::Cgroup) => "cgroup",
            (_, GroupBy::Process) => "process",
            _ => "program",
        }
    }
}

fn thread_name<'a>(catalog: &'a Catalog, counts: &Counts) -> &'a str {
    counts
        .busiest_thread()
        .map_or("", |thread| &catalog.threads[thread].name)
}

/// `FILE:LINE` with the file's base name, or nothing.
fn place(catalog: &Catalog, position: Position) -> String {
    let file = catalog
        .file_of(position)
        .and_then(|file| file.rsplit('/').next());
    file.zip(position.line)
        .map_or(String::new(), |(file, line)| format!("{file}:{line}"))
}
