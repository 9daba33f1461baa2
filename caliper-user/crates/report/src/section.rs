//! The part of a report that is about one program, process, cgroup or thread.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_analysis::group::{Group, GroupBy};
use caliper_analysis::{Context, View};
use caliper_model::EventKind;

use super::numbers::{count, percent};
use super::page::{Page, Tone};
use super::rates::{Place, Rates};
use super::style::{SortBy, Threads};
use super::{
    Report, calls, data, functions, instructions, phases, quality, statements, states, summaries,
    waits,
};

pub struct Section<'a> {
    pub(super) title: Option<String>,
    pub(super) view: View<'a>,
    event: u32,
    /// The same group's samples of the event that this one is a share of.
    base: Option<View<'a>>,
    /// The weight of all the event's samples.
    whole: u64,
}

/// A group of processes; and with `--thread all`, a process and one of its thread IDs.
pub(super) type Division<'a> = (Group<'a>, Option<(u32, u32)>);

impl<'a> Report<'a> {
    pub(super) fn group_by(&self) -> GroupBy {
        let default = if self.system_wide {
            GroupBy::None
        } else {
            GroupBy::Executable
        };
        self.style.group_by.unwrap_or(default)
    }

    pub(super) fn division(&self, thread: u32, cgroup: Option<u32>) -> Division<'a> {
        let catalog = &self.profile.catalog;
        let thread = &catalog.threads[thread];
        let group = self
            .group_by()
            .group_of_process(catalog, thread.process, cgroup);
        (
            group,
            (self.style.threads == Threads::All).then_some((thread.process, thread.tid)),
        )
    }

    pub(super) fn title_of(&self, (group, thread): Division, thread_name: &str) -> Option<String> {
        let catalog = &self.profile.catalog;
        let (title, Some((process, tid))) = (group.title(catalog), thread) else {
            return group.title(catalog);
        };
        let cgroup = title.filter(|_| self.group_by() == GroupBy::Cgroup);
        let cgroup = cgroup.map_or(String::new(), |path| path + ": ");
        let process = Group::Process(process).title(catalog).unwrap_or_default();
        Some(format!(
            "{cgroup}{process}, thread {thread_name} (TID {tid})"
        ))
    }

    /// Heaviest first. Samples of different `program`s never share a section.
    pub(super) fn sections(
        &self,
        event: u32,
        program: impl Fn(&Context) -> Option<&'a str>,
    ) -> Vec<(Option<&'a str>, Section<'a>)> {
        let catalog = &self.profile.catalog;
        let key = |context: &Context| {
            (
                program(context),
                self.division(context.thread, context.cgroup),
            )
        };
        let (parts, base) = (
            self.profile.split(event, key),
            self.profile.rate_base(event),
        );
        let mut bases: BTreeMap<_, _> = base
            .iter()
            .flat_map(|&base| self.profile.split(base, key))
            .collect();
        let whole = parts.iter().map(|(_, view)| view.total.weight).sum();
        let section = |((program, division), view): ((_, Division<'a>), View<'a>)| {
            // A thread that was renamed goes by the name under which it did the most.
            let busiest = view.contexts.iter().max_by_key(|(_, tally)| tally.weight);
            let name = busiest.map_or("", |(context, _)| &catalog.threads[context.thread].name);
            let title = self.title_of(division, name);
            let own_base = bases.remove(&(program, division));
            let base = base.map(|base| own_base.unwrap_or_else(|| View::empty(self.profile, base)));
            (
                program,
                Section {
                    title,
                    view,
                    event,
                    base,
                    whole,
                },
            )
        };
        parts.into_iter().map(section).collect()
    }

    pub(super) fn print_sections(
        &mut self,
        page: &mut Page,
        mut sections: Vec<Section>,
        titled: bool,
    ) -> Result<()> {
        if self.style.sort_by == SortBy::Name {
            sections.sort_by(|a, b| a.title.cmp(&b.title));
        }
        for Section {
            title,
            view,
            event,
            base,
            whole,
        } in sections
        {
            if titled || self.style.threads == Threads::All {
                let (title, share) = (
                    title.as_deref().unwrap_or("All processes"),
                    percent(view.total.weight, whole),
                );
                page.title(&format!(
                    "{title}: {share} of {} ({})",
                    phases::subject(self.profile, event),
                    quality::total(&view)
                ));
            }
            self.print_section(page, &view, base.as_ref())?;
        }
        Ok(())
    }

    fn print_section(&mut self, page: &mut Page, view: &View, base: Option<&View>) -> Result<()> {
        let (style, kind, rates) = (self.style, view.event.kind, Rates::new(base));
        if let Some(base) = base {
            let (rate, all) = (
                rates.text(Place::Anywhere, Some(&view.total)),
                count(base.total.weight),
            );
            let text = format!(
                "{} are {rate} of the {all} {}. Rate is the same for each row, or ? if too few of those were sampled there.",
                view.event.name, base.event.name
            );
            page.gap();
            page.field("Rate", &text, Tone::Plain);
        }
        match kind {
            EventKind::Perf => {}
            EventKind::WallClock => states::summary(page, view),
            EventKind::Waits => {
                waits::reasons(page, view)?;
                waits::lengths(page, view);
                waits::wakers(page, style, view)?;
            }
        }
        let functions = view.functions_by_call_site();
        if kind == EventKind::Perf {
            summaries::threads(page, style, view)?;
            summaries::modules(page, style, view)?;
            functions::print(page, style, view, &functions, &rates);
            data::print(page, style, view)?;
        } else {
            states::threads(page, style, view)?;
            states::functions(page, style, view, &functions);
        }
        if style.top == 0 {
            return Ok(());
        }
        if view.has_stacks() {
            calls::paths(page, style, view)?;
            // Off the CPU, the kernel's way to its scheduler would fill the graph.
            let mut entries = functions.clone();
            entries.retain(|it| {
                kind == EventKind::Perf
                    || it.own.samples > 0
                    || !view.catalog.module_of(it.function).kernel
            });
            calls::graph(page, style, view, &entries);
        }
        if style.details.has_statements() {
            statements::print(page, style, &mut self.sources, view, &functions, &rates)?;
        }
        if style.details.has_instructions() {
            instructions::print(page, style, &mut self.sources, view, &rates)?;
        }
        Ok(())
    }
}
