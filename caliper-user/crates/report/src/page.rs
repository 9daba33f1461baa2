//! Text for a terminal or a file. Everything that goes on a page is sanitized here.

use std::io::{self, IsTerminal};
use std::path::Path;

use caliper_base::text::sanitize;
use caliper_model::Note;
use caliper_sys::output;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

pub use super::block::Tone;
use super::block::{Block, Outline};

/// The width of a report that no terminal shows.
const FILE_WIDTH: usize = 160;
const LEAST_WIDTH: usize = 40;
/// Running text is hard to read when it is wider.
const PROSE_WIDTH: usize = 100;
const LABEL_WIDTH: usize = 12;
pub const INDENT: &str = "  ";

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub width: usize,
    pub color: bool,
}

pub struct Page {
    pub layout: Layout,
    text: String,
    /// If there is one, it takes the place of the text.
    outline: Option<Outline>,
}

impl Layout {
    /// A `width` of 0 has no limit.
    pub fn for_output(path: &Path, width: Option<usize>) -> Self {
        if output::is_stdout(path) {
            return Self::for_stdout(width);
        }
        Self::for_file(width)
    }

    pub fn for_file(width: Option<usize>) -> Self {
        let width = match width {
            Some(0) => usize::MAX,
            _ => width.unwrap_or(FILE_WIDTH).max(LEAST_WIDTH),
        };
        Self {
            width,
            color: false,
        }
    }

    fn for_stdout(width: Option<usize>) -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let columns = set("COLUMNS").and_then(|columns| columns.parse().ok());
        let terminal =
            || terminal_size::terminal_size_of(io::stdout()).map(|size| usize::from(size.0.0));
        Self {
            color: io::stdout().is_terminal()
                && set("NO_COLOR").is_none()
                && set("TERM").is_some_and(|term| term != "dumb"),
            ..Self::for_file(width.or_else(terminal).or(columns))
        }
    }
}

impl Page {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            text: String::new(),
            outline: None,
        }
    }

    /// A page that keeps blocks, and lays nothing out.
    pub fn outlined() -> Self {
        Self {
            outline: Some(Outline::default()),
            ..Self::new(Layout::for_file(Some(0)))
        }
    }

    /// Gives a page that keeps blocks one more. Returns whether it is such a page.
    pub(super) fn keep(&mut self, block: impl FnOnce() -> Block) -> bool {
        self.outline
            .as_mut()
            .map(|outline| outline.add(block()))
            .is_some()
    }

    pub fn into_blocks(self) -> Vec<Block> {
        self.outline.unwrap_or_default().into_blocks()
    }

    /// The rows of a terminal that it takes.
    pub fn rows(&self) -> usize {
        self.text.trim_end().lines().count()
    }

    pub fn write_to(&self, out: &mut dyn io::Write) -> anyhow::Result<()> {
        Ok(writeln!(out, "{}", self.text.trim_end())?)
    }

    /// Opens the report, or a major part of it.
    pub fn title(&mut self, title: &str) {
        if let Some(outline) = &mut self.outline {
            return outline.add(Block::Title { text: title.into() });
        }
        self.gap();
        self.wrap("", title.split(' '), Tone::Strong);
        self.line([("=".repeat(self.prose_width()), Tone::Faint)]);
    }

    pub fn heading(&mut self, heading: &str) {
        if let Some(outline) = &mut self.outline {
            let text = heading.into();
            return outline.add(Block::Heading { text });
        }
        self.gap();
        self.line([(heading, Tone::Strong)]);
        self.line([("-".repeat(heading.width()), Tone::Faint)]);
    }

    /// A labelled value. With no label it continues the previous one.
    pub fn field(&mut self, label: &str, value: &str, tone: Tone) {
        if let Some(outline) = &mut self.outline {
            let (label, text) = (label.into(), value.into());
            return outline.add(Block::Field { label, text, tone });
        }
        self.wrap(&lead(label), value.split(' '), tone);
    }

    pub fn note(&mut self, note: &Note) {
        let label = if note.warning { "Warning" } else { "Note" };
        self.field(label, &note.message, Tone::Warm.when(note.warning));
    }

    /// A labelled value that stays on one line, so that it can be copied.
    pub fn unbroken_field(&mut self, label: &str, value: &str, tone: Tone) {
        self.wrap(&lead(label), std::iter::once(value), tone);
    }

    /// A labelled line whose spaces matter.
    pub fn aligned_field(&mut self, label: &str, spans: impl IntoIterator<Item = (String, Tone)>) {
        if self.outline.is_some() {
            let text = String::from_iter(spans.into_iter().map(|span| span.0));
            return self.field(label, text.trim_start(), Tone::Plain);
        }
        self.push(&lead(label), Tone::Plain);
        self.line(spans);
    }

    /// A labelled value of unbreakable pieces.
    pub fn flowing_field(&mut self, label: &str, pieces: Vec<(String, Tone)>) {
        if self.outline.is_some() {
            let text = pieces.into_iter().map(|piece| piece.0).join(" ");
            return self.field(label, text.trim_start(), Tone::Plain);
        }
        self.flow(&lead(label), pieces.into_iter());
    }

    /// The columns that are left beside a label.
    pub fn field_width(&self) -> usize {
        self.layout.width.min(FILE_WIDTH) - INDENT.len() - LABEL_WIDTH
    }

    pub fn paragraph(&mut self, text: &str, tone: Tone) {
        if let Some(outline) = &mut self.outline {
            let text = text.into();
            return outline.add(Block::Paragraph { text, tone });
        }
        self.wrap(INDENT, text.split(' '), tone);
    }

    /// Fills the page's whole width with unbreakable pieces.
    pub fn flow(&mut self, lead: &str, pieces: impl Iterator<Item = (String, Tone)>) {
        self.fill(lead, pieces, self.layout.width);
    }

    fn wrap<'a>(&mut self, lead: &str, words: impl Iterator<Item = &'a str>, tone: Tone) {
        self.fill(lead, words.map(|word| (word, tone)), self.prose_width());
    }

    /// Later lines are indented as far as `lead` reaches.
    fn fill(
        &mut self,
        lead: &str,
        pieces: impl Iterator<Item = (impl AsRef<str>, Tone)>,
        width: usize,
    ) {
        self.push(lead, Tone::Plain);
        let (mut runs, mut used) = (Vec::<(String, Tone)>::new(), 0);
        for (piece, tone) in pieces {
            let piece = sanitize(piece.as_ref());
            if used > 0 && lead.width() + used + 1 + piece.width() > width {
                self.line(runs.drain(..));
                self.push(&" ".repeat(lead.width()), Tone::Plain);
                used = 0;
            }
            let spaced = format!("{}{piece}", if used > 0 { " " } else { "" });
            used += spaced.width();
            match runs.last_mut() {
                Some(run) if run.1 == tone => run.0 += &spaced,
                _ => runs.push((spaced, tone)),
            }
        }
        self.line(runs.drain(..));
    }

    pub fn push(&mut self, text: &str, tone: Tone) {
        if let Some(outline) = &mut self.outline {
            return outline.push(text, tone);
        }
        let code = match tone {
            _ if !self.layout.color || text.is_empty() => None,
            Tone::Plain => None,
            Tone::Strong => Some("1"),
            Tone::Faint => Some("2"),
            Tone::Warm => Some("33"),
            Tone::Hot => Some("1;31"),
        };
        let text = sanitize(text);
        match code {
            Some(code) => self.text.extend(["\x1b[", code, "m", &text, "\x1b[0m"]),
            None => self.text.push_str(&text),
        }
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = (impl AsRef<str>, Tone)>) {
        for (text, tone) in spans {
            self.push(text.as_ref(), tone);
        }
        self.end_line();
    }

    pub fn end_line(&mut self) {
        if let Some(outline) = &mut self.outline {
            return outline.end_line();
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn prose_width(&self) -> usize {
        self.layout.width.min(PROSE_WIDTH)
    }
}

fn lead(label: &str) -> String {
    format!("{INDENT}{label:LABEL_WIDTH$}")
}
