//! What a page is made of, before it is laid out.

use caliper_base::text::sanitize;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::numbers;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Warm,
    Hot,
}

impl Tone {
    /// This tone if the condition holds, and else none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Plain }
    }

    /// For a part of a whole.
    pub fn of_share(part: u64, whole: u64) -> Self {
        match part as f64 / whole.max(1) as f64 {
            0.2.. => Self::Hot,
            0.05.. => Self::Warm,
            _ => Self::Plain,
        }
    }
}

/// How a column is aligned, and how it gives way on a narrow page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// To the right, and never cut.
    Number,
    Text,
    Path,
    Function,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
    pub indent: usize,
    /// Goes before the text, and is never cut.
    pub mark: String,
}

impl Cell {
    pub fn toned(text: impl AsRef<str>, tone: Tone) -> Self {
        Self {
            text: sanitize(text.as_ref()).into_owned(),
            tone,
            ..Self::default()
        }
    }

    pub fn faint(text: impl AsRef<str>) -> Self {
        Self::toned(text, Tone::Faint)
    }

    /// A percentage, coloured by its size.
    pub fn share(part: u64, whole: u64) -> Self {
        Self::toned(numbers::percent(part, whole), Tone::of_share(part, whole))
    }

    pub fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    pub fn marked(self, mark: char) -> Self {
        Self {
            mark: format!("{mark} "),
            ..self
        }
    }

    pub fn plain(self) -> Self {
        Self {
            tone: Tone::Plain,
            ..self
        }
    }

    pub fn width(&self) -> usize {
        self.indent + self.mark.len() + self.text.width()
    }
}

impl<S: AsRef<str>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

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
    blocks: Vec<Block>,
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

    pub fn into_blocks(self) -> Vec<Block> {
        self.blocks
    }

    pub fn end_line(&mut self) {
        let spans = std::mem::take(&mut self.line);
        self.blocks.push(Block::Line { spans });
    }
}
