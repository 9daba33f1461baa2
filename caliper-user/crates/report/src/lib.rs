//! The text report.

pub mod advice;
mod calls;
mod counters;
mod data;
pub mod diff;
pub mod file_names;
mod functions;
pub mod grid;
pub mod header;
mod instructions;
mod json;
pub mod numbers;
pub mod outline;
pub mod page;
mod phases;
mod probes;
pub mod quality;
mod rates;
mod section;
pub mod shorten;
pub mod source;
mod statements;
mod states;
pub mod style;
mod summaries;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_analysis::Profile;
use caliper_analysis::group::GroupBy;
use caliper_model::{EventKind, Handling};

use self::numbers::{counted, percent};
use self::page::{Page, Tone};
use self::section::Section;
use self::source::Sources;
use self::style::Style;

/// A report has an overview of the run, and then a section for each group of processes.
pub struct Report<'a> {
    profile: &'a Profile,
    style: &'a Style,
    sources: Sources<'a>,
    system_wide: bool,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Profile, style: &'a Style) -> Self {
        let runs = || profile.catalog.runs.iter().map(|(_, entry)| &entry.run);
        Self {
            profile,
            style,
            sources: Sources::new(
                &style.path_maps,
                runs().map(|run| run.end).max().unwrap_or(0),
            ),
            system_wide: runs().any(|run| run.target.system_wide),
        }
    }

    pub fn whole(&mut self, page: &mut Page) -> Result<()> {
        self.overview(page)?;
        self.print_counts(page, None)?;
        for event in self.subjects() {
            let mut sections: Vec<_> = self
                .sections(event, |_| None)
                .into_iter()
                .map(|(_, section)| section)
                .collect();
            let weights = || sections.iter().map(|section| section.view.total.weight);
            let whole = weights().sum();
            let rest = sections.split_off(self.style.cutoff.rows(weights(), whole));
            let titled = sections.len() + rest.len() > 1 || self.subjects().len() > 1;
            self.print_sections(page, sections, titled)?;
            if !rest.is_empty() {
                let share = percent(
                    rest.iter().map(|section| section.view.total.weight).sum(),
                    whole,
                );
                page.gap();
                page.paragraph(
                    &format!(
                        "Left out by --summary-cutoff: {}, with {share} in all.",
                        counted(rest.len(), "section")
                    ),
                    Tone::Faint,
                );
            }
        }
        Ok(())
    }

    pub fn overview(&self, page: &mut Page) -> Result<()> {
        let (profile, style) = (self.profile, self.style);
        header::print(page, profile);
        phases::print(page, profile);
        let subjects = self.subjects();
        let views: Vec<_> = profile
            .catalog
            .events
            .iter()
            .map(|(event, _)| (event, profile.view(event)))
            .collect();
        for (event, view) in &views {
            quality::print(page, profile, *event, view)?;
        }
        quality::notes(page, profile);
        if !views.is_empty() && profile.totals.is_empty() && profile.selection.typed.is_empty() {
            let text = match views[0].1.event.kind {
                EventKind::Waits => {
                    "There are no waits: the target never left its CPU for as long as --min-wait, or was filtered out."
                }
                _ => {
                    "There are no samples: the target was idle, filtered out, or shorter than one period. A shorter period (-s 100us) may catch it."
                }
            };
            page.gap();
            page.paragraph(text, Tone::Warm);
        }
        probes::overview::print(page, style, profile);
        counters::summary(page, profile, None);
        counters::by_process(page, style, profile);
        // On a whole host the tree is long, and the summaries say more.
        if !self.system_wide {
            tree::print(page, profile, false);
        }
        for (event, view) in views
            .iter()
            .filter(|(event, view)| view.total.samples > 0 && subjects.contains(event))
        {
            if subjects.len() > 1 {
                if profile.catalog.processes.len() == 1 && view.event.kind != EventKind::Waits {
                    continue;
                }
                page.title(&format!("Overview of {}", phases::subject(profile, *event)));
            }
            if self.system_wide || style.group_by == Some(GroupBy::Cgroup) {
                summaries::cgroups(page, style, view)?;
            }
            summaries::processes(page, style, view)?;
            if view.event.kind == EventKind::Waits {
                waits::longest(page, style, profile, *event)?;
            }
        }
        if self.system_wide {
            tree::print(page, profile, true);
        }
        Ok(())
    }

    /// The sections of each measured program, by its name. One that was never sampled has none;
    /// on a whole host, where most sleep, it is left out.
    pub fn programs(&self) -> BTreeMap<&'a str, Vec<Section<'a>>> {
        let (profile, catalog) = (self.profile, &self.profile.catalog);
        let mut programs: BTreeMap<&str, Vec<Section>> = BTreeMap::new();
        for process in profile.processes() {
            if (!self.system_wide || catalog.events.is_empty())
                && profile.handling(process.image.id) == Handling::Measure
            {
                programs.entry(&process.image.name).or_default();
            }
        }
        for event in self.subjects() {
            for (name, section) in self.sections(event, |context| {
                Some(&catalog.process_of(context.thread).image.name)
            }) {
                programs
                    .entry(name.unwrap_or_default())
                    .or_default()
                    .push(section);
            }
        }
        programs
    }

    pub fn program(
        &mut self,
        page: &mut Page,
        name: &str,
        mut sections: Vec<Section>,
    ) -> Result<()> {
        header::print(page, self.profile);
        page.field("Program", name, Tone::Strong);
        quality::notes(page, self.profile);
        counters::summary(page, self.profile, Some(name));
        self.print_counts(page, Some(name))?;
        if sections.is_empty() && !self.profile.catalog.events.is_empty() {
            page.gap();
            page.paragraph(
                "No sample fell in this program. A shorter period (-s 100us) may catch it.",
                Tone::Plain,
            );
        }
        for section in &mut sections {
            section.title.get_or_insert_with(|| name.to_owned());
        }
        self.print_sections(page, sections, true)
    }

    /// The events that get sections: all but those that are only there to give another its rate.
    fn subjects(&self) -> Vec<u32> {
        let events = (0..self.profile.catalog.events.len() as u32)
            .map(|id| (id, self.profile.rate_base(id)));
        let events: Vec<_> = events.collect();
        let is_base = |id: u32| events.iter().any(|it| it.1 == Some(id));
        let subjects = events
            .iter()
            .filter(|(id, base)| base.is_some() || !is_base(*id));
        subjects.map(|it| it.0).collect()
    }
}
