//! The order of a report's parts.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::EventKind;
use caliper_profile::Queries;
use caliper_profile::ids::ThreadId;
use caliper_profile::programs::Programs;
use caliper_profile::queries::Summarized;
use caliper_profile::waits::holdups::Holdups;
use serde::Deserialize;

use super::advice::{self, Finding, Subject};
use super::block::Block;
use super::closing::{self, Leads, Source};
use super::folding::Folding;
use super::heap::{self, HeapProfile};
use super::notes::Notes;
use super::numbers::{counted, percent};
use super::page::{Page, Tone};
use super::quality::Quality;
use super::section::{Section, Sections};
use super::source::Sources;
use super::style::{Cutoff, Style};
use super::tree::Tree;
use super::{
    counters, functions, header, host, latency, opening, overview, phases, probes, states, waits,
};

const ABOUT: &str = "About this run";

/// A report has an opening with the answer, an overview of the run, a section for each group of
/// processes, and an end with the notes and what to run next.
pub struct Report<'a> {
    profile: &'a dyn Queries,
    style: &'a Style,
    sections: Sections<'a>,
    sources: Sources<'a>,
    source: Option<Source>,
}

/// The parts of a report, for presenters that do their own layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Summary,
    Tree,
    Counters,
    Waits,
    Counts,
    Whole,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a dyn Queries, style: &'a Style) -> Self {
        let ends = profile.catalog.runs.values().map(|entry| entry.run.end);
        Self {
            profile,
            style,
            sections: Sections { profile, style },
            sources: Sources::new(&style.path_maps, ends.max().unwrap_or(0)),
            source: None,
        }
    }

    /// Only a report that knows its source can end with commands.
    pub fn of_source(self, source: Source) -> Self {
        let source = Some(source);
        Self { source, ..self }
    }

    pub fn whole(&mut self, page: &mut Page) -> Result<()> {
        self.framed(page, Self::all_sections)
    }

    /// The opening and the overview, then `body`, and then the end.
    pub fn framed(
        &mut self,
        page: &mut Page,
        body: impl FnOnce(&mut Self, &mut Page) -> Result<()>,
    ) -> Result<()> {
        let (profile, style) = (self.profile, self.style);
        let words = self.source.clone().unwrap_or_default().words;
        let subject = Subject::new(profile, words)?;
        let (findings, subjects) = (advice::findings(&subject)?, phases::subjects(profile));
        let (best, notes) = (Finding::best(&findings), Notes::of(profile));
        let qualities = subject
            .views
            .iter()
            .map(|(id, view)| Quality::of(*id, view));
        let mut qualities = Vec::from_iter(qualities);
        if let (Some(first), Some(best)) = (qualities.first_mut(), best) {
            first.leave_out(best.rule());
        }
        let views = subject
            .views
            .into_iter()
            .filter(|(id, _)| subjects.contains(id));
        let shown = |(id, view)| {
            (
                id,
                Summarized::new(profile, waits::idle::shown(style, id, view)),
            )
        };
        let (views, holdups) = (Vec::from_iter(views.map(shown)), subject.holdups.as_ref());

        header::print(page, profile);
        if let Some(load) = host::load(profile) {
            page.field("Host", &load, Tone::Plain);
        }
        for (label, text) in host::troubles(&profile.host) {
            page.field(label, &text, Tone::Warm);
        }
        if let Some(line) = host::timeline(profile, page.field_width())? {
            page.unbroken_field("Timeline", &line, Tone::Plain);
        }
        let (heap, latencies) = (HeapProfile::of(profile)?, profile.latencies());
        match &heap {
            Some(heap) => heap::print_opening(page, heap),
            None if profile.times_calls() => {
                page.gap();
                latency::print_opening(page, &profile.catalog, &latencies);
            }
            None => opening::print(page, style, profile, &views, holdups)?,
        }
        best.iter().for_each(|best| best.print_briefly(page));
        // Of further events, only bad news is worth a line of the first screen.
        let is_early = |index: usize| index == 0 || !qualities[index].is_good();
        let (early, late): (Vec<_>, Vec<_>) = (0..qualities.len()).partition(|&i| is_early(i));
        early.iter().for_each(|&i| qualities[i].print(page));
        heap.iter().for_each(|heap| heap::print_cost(page, heap));
        notes.print_first(page);

        (heap.iter()).for_each(|heap| heap::print_tables(page, style, heap));
        latency::print_tables(page, style, profile, &latencies);
        overview::print(page, style, profile, &views, holdups)?;
        host::details(page, profile);
        body(self, page)?;

        page.title(ABOUT);
        header::method(page, profile);
        late.iter().for_each(|&i| qualities[i].print(page));
        qualities.iter().for_each(|of| of.print_remarks(page));
        notes.print_rest(page);
        if let Some(source) = &self.source {
            let leads = Leads {
                finding: best.map(Finding::next),
                has_more_findings: findings.len() > 1,
                has_stacks: views.iter().any(|(_, view)| view.has_stacks()),
                is_folded: !style.cutoff.shows_everything() && !profile.totals.is_empty(),
            };
            closing::print(page, source, &leads);
        }
        Ok(())
    }

    fn all_sections(&mut self, page: &mut Page) -> Result<()> {
        probes::print(page, self.sections, &mut self.sources, None)?;
        let subjects = phases::subjects(self.profile);
        for &event in &subjects {
            let sections = self.sections.of_event(event, |_| None).into_iter();
            let mut sections = Vec::from_iter(sections.map(|(_, section)| section));
            let whole = sections.iter().map(Section::weight).sum();
            let titled = sections.len() > 1 || subjects.len() > 1;
            let rest = self.sections.split_off(&mut sections);
            (self.sections).print(page, &mut self.sources, sections, titled, true)?;
            if !rest.is_empty() {
                let share = percent(rest.iter().map(Section::weight).sum(), whole);
                let rest = counted(rest.len(), "section");
                let text = format!("Left out by --summary-cutoff: {rest}, with {share} in all.");
                page.gap();
                page.paragraph(&text, Tone::Faint);
            }
        }
        Ok(())
    }

    /// The sections of each measured program, by its name. One that was never sampled has none;
    /// on a whole host, where most sleep, it is left out.
    pub fn programs(&self) -> BTreeMap<&'a str, Vec<Section<'a>>> {
        let (profile, catalog) = (self.profile, &self.profile.catalog);
        let mut programs: BTreeMap<&str, Vec<Section>> = BTreeMap::new();
        if !catalog.is_system_wide() || catalog.events.is_empty() {
            for process in profile.measured_processes() {
                programs.entry(&process.image.name).or_default();
            }
        }
        let program = |thread: ThreadId| Some(catalog.process_of(thread).image.name.as_str());
        for event in phases::subjects(profile) {
            for (name, section) in self.sections.of_event(event, program) {
                let sections = programs.entry(name.unwrap_or_default()).or_default();
                sections.push(section);
            }
        }
        programs
    }

    pub fn program(&mut self, page: &mut Page, name: &str, sections: Vec<Section>) -> Result<()> {
        header::print(page, self.profile);
        page.field("Program", name, Tone::Strong);
        let notes = Notes::of(self.profile);
        notes.print_first(page);
        counters::summary(page, self.profile, Some(name))?;
        probes::print(page, self.sections, &mut self.sources, Some(name))?;
        if sections.is_empty() && !self.profile.catalog.events.is_empty() {
            let text = "No sample fell in this program. A shorter period (-s 100us) may catch it.";
            page.gap();
            page.paragraph(text, Tone::Plain);
        }
        (self.sections).print(page, &mut self.sources, sections, true, false)?;
        page.title(ABOUT);
        header::method(page, self.profile);
        notes.print_rest(page);
        Ok(())
    }

    /// There are no blocks if the runs have nothing on the topic.
    pub fn outline(&mut self, topic: Topic) -> Result<Vec<Block>> {
        let (profile, style) = (self.profile, self.style);
        let mut page = Page::outlined();
        match topic {
            Topic::Summary => self.framed(&mut page, |_, _| Ok(()))?,
            Topic::Tree => {
                let (cutoff, style) = (Cutoff::NONE, style.clone());
                Tree::new(&Style { cutoff, ..style }, profile).print(&mut page);
            }
            Topic::Counters => {
                counters::summary(&mut page, profile, None)?;
                counters::by_process(&mut page, style, profile)?;
            }
            Topic::Waits => self.off_the_cpu(&mut page)?,
            Topic::Counts => {
                latency::print_tables(&mut page, style, profile, &profile.latencies());
                probes::overview::print(&mut page, style, profile);
                probes::print(&mut page, self.sections, &mut self.sources, None)?;
            }
            Topic::Whole => self.whole(&mut page)?,
        }
        Ok(page.into_blocks())
    }

    fn off_the_cpu(&self, page: &mut Page) -> Result<()> {
        let (profile, style) = (self.profile, self.style);
        let events = profile.catalog.events.iter();
        for (id, event) in events.filter(|(_, event)| event.kind != EventKind::Perf) {
            let view = Summarized::new(profile, waits::idle::shown(style, id, profile.view(id)));
            if view.total.samples == 0 {
                continue;
            }
            if profile.catalog.events.len() > 1 {
                page.title(&phases::subject(profile, id));
            }
            let folding = Folding::new(style, &view);
            if event.kind == EventKind::Waits {
                waits::causes(page, &folding, &profile.catalog, &Holdups::of(profile, id)?);
                waits::reasons(page, &view)?;
                waits::lengths(page, &view)?;
                waits::longest(page, style, profile, id)?;
                waits::wakers(page, &folding, &view)?;
            } else {
                states::summary(page, &view);
            }
            states::threads(page, &folding, &view)?;
            let (all, programs) = (view.functions()?, Programs::of(&view));
            let chosen = functions::choose(&folding, &view, programs.as_ref(), &all);
            states::functions(page, &view, chosen);
        }
        Ok(())
    }
}
