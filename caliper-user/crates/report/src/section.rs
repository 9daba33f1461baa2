//! The part of a report that is about one program, process, cgroup or thread.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::EventKind;
use caliper_profile::group::{Group, GroupBy};
use caliper_profile::ids::{CgroupId, EventId, ProcessId, ThreadId};
use caliper_profile::programs::Programs;
use caliper_profile::queries::Summarized;
use caliper_profile::totals::Context;
use caliper_profile::{Queries, View};

use super::folding::Folding;
use super::functions::{self, Names};
use super::numbers::{count, percent};
use super::page::{Page, Tone};
use super::rates::{Rates, Scope};
use super::source::Sources;
use super::style::{SortBy, Style, Threads};
use super::{
    call_graph, data, instructions, paths, phases, quality, statements, states, summaries, waits,
};

pub struct Section<'a> {
    title: String,
    view: Summarized<'a>,
    event: EventId,
    /// The same group's samples of the event that this one is a share of.
    base: Option<View<'a>>,
    /// The weight of all the event's samples.
    whole: u64,
}

/// A group of processes; and with `--thread all`, a process and one of its thread IDs.
pub type Division<'a> = (Group<'a>, Option<(ProcessId, u32)>);

/// How a profile divides into sections.
#[derive(Clone, Copy)]
pub struct Sections<'a> {
    pub profile: &'a dyn Queries,
    pub style: &'a Style,
}

impl<'a> Sections<'a> {
    pub fn group_by(self) -> GroupBy {
        match self.style.group_by {
            Some(chosen) => chosen,
            None if self.profile.catalog.is_system_wide() => GroupBy::None,
            None => GroupBy::Executable,
        }
    }

    /// Gives the division of a thread in a cgroup.
    pub fn divider(self) -> impl Fn(ThreadId, Option<CgroupId>) -> Division<'a> {
        let (catalog, group_by) = (&self.profile.catalog, self.group_by());
        let by_thread = self.style.threads == Threads::All;
        move |thread, cgroup| {
            let thread = &catalog.threads[thread];
            let group = group_by.group(catalog, thread.process, cgroup);
            (group, by_thread.then_some((thread.process, thread.tid)))
        }
    }

    /// There is none for all processes together.
    pub fn title(self, (group, thread): Division, busiest: Option<ThreadId>) -> Option<String> {
        let catalog = &self.profile.catalog;
        let (title, Some((process, tid))) = (group.title(catalog), thread) else {
            return group.title(catalog);
        };
        let cgroup = title.filter(|_| matches!(group, Group::Cgroup(_)));
        let cgroup = cgroup.map_or(String::new(), |path| path + ": ");
        let process = Group::Process(process).title(catalog).unwrap_or_default();
        // A thread that was renamed goes by the name under which it did the most.
        let name = busiest.map_or("", |thread| &catalog.threads[thread].name);
        Some(format!("{cgroup}{process}, thread {name} (TID {tid})"))
    }

    /// Heaviest first. Samples of different `program`s never share a section.
    pub fn of_event(
        self,
        event: EventId,
        program: impl Fn(ThreadId) -> Option<&'a str>,
    ) -> Vec<(Option<&'a str>, Section<'a>)> {
        let (profile, divide) = (self.profile, self.divider());
        let key = |of: &Context| (program(of.thread), divide(of.thread, of.cgroup));
        let (parts, base) = (
            waits::idle::split_shown(profile, self.style, event, key),
            profile.rate_base(event),
        );
        let mut bases = BTreeMap::from_iter(base.iter().flat_map(|&id| profile.split(id, key)));
        let whole = parts.iter().map(|(_, view)| view.total.weight).sum();
        let mut sections = Vec::new();
        for (key @ (program, division), view) in Summarized::batch(profile, parts) {
            let busiest = view.contexts().max_by_key(|(_, tally)| tally.weight);
            let title = self.title(division, busiest.map(|(context, _)| context.thread));
            let title = title.unwrap_or_else(|| program.unwrap_or("All processes").to_owned());
            let empty = |id| View::empty(profile, &profile.catalog.events[id]);
            let base = bases.remove(&key).or_else(|| base.map(empty));
            let section = Section {
                title,
                view,
                event,
                base,
                whole,
            };
            sections.push((program, section));
        }
        sections
    }

    /// Takes out the sections that a report leaves out. They come heaviest first.
    pub fn split_off(self, sections: &mut Vec<Section<'a>>) -> Vec<Section<'a>> {
        let whole = sections.iter().map(Section::weight).sum();
        if !self.style.cutoff.is_auto {
            return (self.style.cutoff).split_off(sections, Section::weight, whole);
        }
        let mut numbers = 0..;
        let is_left_out = |section: &mut Section| {
            let folding = self.folding(section, true);
            let is_heaviest = numbers.next() == Some(0);
            !folding.earns_section(&section.view, is_heaviest)
        };
        let mut rest = Vec::from_iter(sections.extract_if(.., is_left_out));
        rest.extend((self.style.cutoff).split_off(sections, Section::weight, whole));
        rest
    }

    /// Sections that the user did not ask for share the room of one report.
    fn folding(self, section: &Section, shares_room: bool) -> Folding<'a> {
        let folding = Folding::new(self.style, &section.view);
        if shares_room && self.style.group_by.is_none() && self.style.threads == Threads::Sum {
            return folding.within(section.whole);
        }
        folding
    }

    /// `shares_room` says that they stand in the report of the whole run.
    pub fn print(
        self,
        page: &mut Page,
        sources: &mut Sources,
        mut sections: Vec<Section>,
        titled: bool,
        shares_room: bool,
    ) -> Result<()> {
        if self.style.sort_by == SortBy::Name {
            sections.sort_by(|a, b| a.title.cmp(&b.title));
        }
        for section in sections {
            if titled || self.style.threads == Threads::All {
                let share = percent(section.weight(), section.whole);
                let subject = phases::subject(self.profile, section.event);
                let (title, total) = (&section.title, quality::total(&section.view));
                page.title(&format!("{title}: {share} of {subject} ({total})"));
            }
            section.print(page, &self.folding(&section, shares_room), sources)?;
        }
        Ok(())
    }
}

impl Section<'_> {
    pub fn weight(&self) -> u64 {
        self.view.total.weight
    }

    fn print(&self, page: &mut Page, folding: &Folding, sources: &mut Sources) -> Result<()> {
        let (view, rates) = (&self.view, Rates::new(&self.view, self.base.as_ref()));
        if let Some(base) = &self.base {
            let rate = rates.text(Scope::All, Some(&view.total));
            let (name, all) = (&view.event.name, count(base.total.weight));
            let of_lines = if rates.by_line {
                ""
            } else {
                " Lines have none, as only one of the two events was sampled precisely."
            };
            let text = format!(
                "{name} are {rate} of the {all} {}. Rate is the same for each row, or ? if too few of those were sampled there.{of_lines}",
                base.event.name
            );
            page.gap();
            page.field("Rate", &text, Tone::Plain);
        }
        match view.event.kind {
            EventKind::Perf => {}
            EventKind::WallClock => states::summary(page, view),
            EventKind::Waits => {
                waits::reasons(page, view)?;
                waits::lengths(page, view)?;
                waits::wakers(page, folding, view)?;
            }
        }
        let on_cpu = view.event.kind == EventKind::Perf;
        let (functions, programs) = (view.functions()?, Programs::of(view));
        let programs = programs.as_ref();
        let chosen = functions::choose(folding, view, programs, &functions);
        if on_cpu {
            summaries::threads(page, folding, view)?;
            if !folding.is_minor() {
                summaries::modules(page, folding, view)?;
            }
            functions::print(page, view, chosen, &rates);
            data::print(page, folding, view)?;
        } else {
            states::threads(page, folding, view)?;
            states::functions(page, view, chosen);
        }
        if folding.top == 0 || folding.is_minor() {
            return Ok(());
        }
        if view.has_stacks() {
            paths::print(page, folding, view, &paths::rank(view, programs));
            // Off the CPU, the kernel's way to its scheduler would fill the graph.
            let mut entries = functions.clone();
            let in_kernel = |function| view.catalog.module_of(function).language.is_kernel();
            entries.retain(|row| on_cpu || row.own.samples > 0 || !in_kernel(row.function));
            let names = |functions: &[_]| Names::new(view, programs, functions);
            call_graph::print(page, folding, view, &entries, names);
        }
        if folding.details.has_statements() {
            statements::print(page, folding, sources, view, &functions, &rates)?;
        }
        if folding.details.has_instructions() {
            instructions::print(page, folding, sources, view, &rates)?;
        }
        Ok(())
    }
}
