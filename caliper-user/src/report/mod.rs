//! The text report.

mod calls;
pub mod file_names;
pub mod grid;
mod header;
mod instructions;
pub mod numbers;
pub mod page;
mod quality;
pub mod shorten;
mod source;
mod statements;
pub mod style;
mod summaries;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

use anyhow::Result;

use self::numbers::{counted, percent};
use self::page::{Page, Tone};
use self::source::Sources;
use self::style::{Details, SortBy, Style, Threads};
use crate::analysis::group::{Group, GroupBy};
use crate::analysis::{Context, Profile, View};
use crate::database::records::{Handling, StackStatus};

/// A report has an overview of the run, and then a section for each group of processes.
pub struct Report<'a> {
    profile: &'a Profile,
    style: &'a Style,
    sources: Sources<'a>,
    system_wide: bool,
}

/// The samples of one program, process, cgroup or thread.
pub struct Section<'a> {
    title: Option<String>,
    view: View<'a>,
    /// The weight of all the event's samples.
    whole: u64,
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
        for (event, _) in self.profile.catalog.events.iter() {
            let mut sections: Vec<_> = self
                .sections(event, |_| None)
                .into_iter()
                .map(|(_, section)| section)
                .collect();
            let weights = || sections.iter().map(|section| section.view.total.weight);
            let whole = weights().sum();
            let rest = sections.split_off(self.style.cutoff.rows(weights(), whole));
            let titled = sections.len() + rest.len() > 1 || self.profile.catalog.events.len() > 1;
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
        let several_events = profile.catalog.events.len() > 1;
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
        if profile.totals.is_empty() && profile.selection.typed.is_empty() {
            page.gap();
            page.paragraph("There are no samples: the target was idle, filtered out, or shorter than one period. A shorter period (-s 100us) may catch it.", Tone::Warm);
        }
        // On a whole host the tree is long, and the summaries say more.
        if !self.system_wide {
            tree::print(page, profile, false);
        }
        for (_, view) in views.iter().filter(|(_, view)| view.total.samples > 0) {
            if several_events {
                page.title(&format!("Overview of {}", view.event.name));
            }
            if self.system_wide || style.group_by == Some(GroupBy::Cgroup) {
                summaries::cgroups(page, style, view)?;
            }
            summaries::processes(page, style, view)?;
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
            if !self.system_wide && profile.handling(process.image.id) == Handling::Measure {
                programs.entry(&process.image.name).or_default();
            }
        }
        for (event, _) in catalog.events.iter() {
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
        if sections.is_empty() {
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

    /// Heaviest first. Samples of different `program`s never share a section.
    fn sections(
        &self,
        event: u32,
        program: impl Fn(&Context) -> Option<&'a str>,
    ) -> Vec<(Option<&'a str>, Section<'a>)> {
        let catalog = &self.profile.catalog;
        let default = if self.system_wide {
            GroupBy::None
        } else {
            GroupBy::Executable
        };
        let group_by = self.style.group_by.unwrap_or(default);
        let parts = self.profile.split(event, |context| {
            let thread = &catalog.threads[context.thread];
            let thread =
                (self.style.threads == Threads::All).then_some((thread.process, thread.tid));
            (
                program(context),
                group_by.group_of(catalog, context),
                thread,
            )
        });
        let whole = parts.iter().map(|(_, view)| view.total.weight).sum();
        let section = |((program, group, thread), view): ((_, Group, _), View<'a>)| {
            let mut title = group.title(catalog);
            if let Some((process, tid)) = thread {
                // A thread that was renamed goes by the name under which it did the most.
                let busiest = view.contexts.iter().max_by_key(|(_, tally)| tally.weight);
                let name = busiest.map_or("", |(context, _)| &catalog.threads[context.thread].name);
                let cgroup = title
                    .filter(|_| group_by == GroupBy::Cgroup)
                    .map(|path| path + ": ");
                let process = Group::Process(process).title(catalog).unwrap_or_default();
                title = Some(format!(
                    "{}{process}, thread {name} (TID {tid})",
                    cgroup.unwrap_or_default()
                ));
            }
            (program, Section { title, view, whole })
        };
        parts.into_iter().map(section).collect()
    }

    fn print_sections(
        &mut self,
        page: &mut Page,
        mut sections: Vec<Section>,
        titled: bool,
    ) -> Result<()> {
        if self.style.sort_by == SortBy::Name {
            sections.sort_by(|a, b| a.title.cmp(&b.title));
        }
        for Section { title, view, whole } in sections {
            if titled || self.style.threads == Threads::All {
                let (title, share) = (
                    title.as_deref().unwrap_or("All processes"),
                    percent(view.total.weight, whole),
                );
                page.title(&format!(
                    "{title}: {share} of {} ({})",
                    view.event.name,
                    quality::total(&view)
                ));
            }
            self.print_section(page, &view)?;
        }
        Ok(())
    }

    fn print_section(&mut self, page: &mut Page, view: &View) -> Result<()> {
        let style = self.style;
        let walked =
            |&(stack, _): &(u32, _)| view.catalog.stacks[stack].status != StackStatus::NotWalked;
        let with_stacks = view.stacks.iter().any(walked);
        let functions = view.functions();
        summaries::threads(page, style, view)?;
        summaries::modules(page, style, view)?;
        summaries::functions(page, style, view, &functions, with_stacks);
        if style.top == 0 {
            return Ok(());
        }
        if with_stacks {
            calls::paths(page, style, view)?;
            calls::graph(page, style, view, &functions);
        }
        if matches!(style.details, Details::Statement | Details::All) {
            statements::print(page, style, &mut self.sources, view, &functions)?;
        }
        if matches!(style.details, Details::Instruction | Details::All) {
            instructions::print(page, style, &mut self.sources, view)?;
        }
        Ok(())
    }
}
