//! A report as a list of blocks, for presenters that do their own layout, and its parts by topic.

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_model::EventKind;
use serde::{Deserialize, Serialize};

use super::grid::{Cell, Kind};
use super::page::{Page, Tone};
use super::style::{Cutoff, Details, PathMap, SortBy, Style, Threads};
use super::{Report, counters, phases, probes, states, tree, waits};

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Block {
    Title {
        text: String,
    },
    Heading {
        text: String,
    },
    Field {
        label: String,
        text: String,
        tone: Tone,
    },
    Paragraph {
        text: String,
        tone: Tone,
    },
    Grid {
        columns: Vec<(String, Kind)>,
        rows: Vec<Vec<Cell>>,
    },
    /// Text whose spaces matter.
    Line {
        spans: Vec<(String, Tone)>,
    },
}

#[derive(Default)]
pub struct Outline {
    pub blocks: Vec<Block>,
    line: Vec<(String, Tone)>,
}

impl Outline {
    pub fn add(&mut self, mut block: Block) {
        if let Block::Title { text }
        | Block::Heading { text }
        | Block::Field { text, .. }
        | Block::Paragraph { text, .. } = &mut block
        {
            *text = sanitize(text).into_owned();
        }
        self.blocks.push(block);
    }

    pub fn push(&mut self, text: &str, tone: Tone) {
        self.line.push((sanitize(text).into_owned(), tone));
    }

    pub fn end_line(&mut self) {
        let spans = std::mem::take(&mut self.line);
        self.blocks.push(Block::Line { spans });
    }
}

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

impl Style {
    /// What `caliper report` does with no other option.
    pub fn plain(path_maps: Vec<PathMap>) -> Self {
        Self {
            details: Details::Statement,
            group_by: None,
            threads: Threads::Sum,
            sort_by: SortBy::Own,
            cutoff: Cutoff::default(),
            top: 10,
            path_maps,
        }
    }
}

impl Report<'_> {
    /// There are no blocks if the runs have nothing on the topic.
    pub fn outline(&mut self, topic: Topic) -> Result<Vec<Block>> {
        let (profile, style) = (self.profile, self.style);
        let mut page = Page::outlined();
        match topic {
            Topic::Summary => self.overview(&mut page)?,
            Topic::Tree => tree::print(&mut page, profile, self.system_wide),
            Topic::Counters => {
                counters::summary(&mut page, profile, None);
                counters::by_process(&mut page, style, profile);
            }
            Topic::Waits => self.off_the_cpu(&mut page)?,
            Topic::Counts => {
                probes::overview::print(&mut page, style, profile);
                self.print_counts(&mut page, None)?;
            }
            Topic::Whole => self.whole(&mut page)?,
        }
        Ok(page.into_blocks())
    }

    fn off_the_cpu(&self, page: &mut Page) -> Result<()> {
        let (profile, style) = (self.profile, self.style);
        let events = profile.catalog.events.iter();
        for (id, event) in events.filter(|(_, event)| event.kind != EventKind::Perf) {
            let view = profile.view(id);
            if view.total.samples == 0 {
                continue;
            }
            if profile.catalog.events.len() > 1 {
                page.title(&phases::subject(profile, id));
            }
            if event.kind == EventKind::Waits {
                waits::reasons(page, &view)?;
                waits::lengths(page, &view);
                waits::longest(page, style, profile, id)?;
                waits::wakers(page, style, &view)?;
            } else {
                states::summary(page, &view);
            }
            states::threads(page, style, &view)?;
            states::functions(page, style, &view, &view.functions_by_call_site());
        }
        Ok(())
    }
}
