//! Rows and columns that fit the page.

use caliper_base::text::sanitize;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::outline::Block;
use super::page::{INDENT, Page, Tone};
use super::{numbers, shorten};

/// A column is never squeezed below this.
const LEAST_WIDTH: usize = 12;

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
    text: String,
    tone: Tone,
    indent: usize,
    /// Goes before the text, and is never cut.
    mark: String,
}

/// A column with nothing in it is left out. The last column gets most of the room.
pub struct Grid {
    columns: Vec<(String, Kind)>,
    rows: Vec<Vec<Cell>>,
}

impl Cell {
    pub fn toned(text: impl AsRef<str>, tone: Tone) -> Self {
        Self {
            text: sanitize(text.as_ref()).into_owned(),
            tone,
            ..Self::default()
        }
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

    fn width(&self) -> usize {
        self.indent + self.mark.len() + self.text.width()
    }
}

impl<S: AsRef<str>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

impl Grid {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Kind)>) -> Self {
        Self {
            columns: columns
                .into_iter()
                .map(|(title, kind)| (title.to_owned(), kind))
                .collect(),
            rows: Vec::new(),
        }
    }

    /// A row may stop short. One with no cells is an empty line.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// A row with only its last cell.
    pub fn remark(&mut self, cell: Cell) {
        self.row(std::iter::repeat_n(Cell::default(), self.columns.len() - 1).chain([cell]));
    }

    pub fn print(&self, page: &mut Page) {
        if let Some(outline) = &mut page.outline {
            let (columns, rows) = (self.columns.clone(), self.rows.clone());
            return outline.add(Block::Grid { columns, rows });
        }
        let widths = self.widths(page.layout.width);
        let titles: Vec<_> = self
            .columns
            .iter()
            .map(|(title, _)| Cell::toned(title, Tone::Faint))
            .collect();
        for row in std::iter::once(&titles).chain(&self.rows) {
            let cells = row.iter().zip(&self.columns).zip(&widths);
            for ((cell, (_, kind)), &width) in cells.filter(|&(_, &width)| width > 0) {
                let indent = cell
                    .indent
                    .min(width.saturating_sub(cell.text.width().min(LEAST_WIDTH)));
                let room = width.saturating_sub(indent + cell.mark.len());
                let text = match kind {
                    Kind::Number | Kind::Text => shorten::end_cut(&cell.text, room),
                    Kind::Path => shorten::start_cut(&cell.text, room),
                    Kind::Function => shorten::function(&cell.text, room),
                };
                let text = cell.mark.clone() + &text;
                let spare = width.saturating_sub(text.width());
                let before = if *kind == Kind::Number {
                    spare
                } else {
                    indent.min(spare)
                };
                page.push(&" ".repeat(INDENT.len() + before), Tone::Plain);
                page.push(&text, cell.tone);
                page.push(&" ".repeat(spare - before), Tone::Plain);
            }
            page.end_line();
        }
    }

    fn widths(&self, page_width: usize) -> Vec<usize> {
        let natural = |(index, (title, _)): (usize, &(String, Kind))| match self
            .rows
            .iter()
            .filter_map(|row| row.get(index))
            .map(Cell::width)
            .max()
        {
            None | Some(0) => 0,
            Some(widest) => widest.max(title.width()).min(page_width),
        };
        let mut widths: Vec<usize> = self.columns.iter().enumerate().map(natural).collect();
        let used: usize = widths
            .iter()
            .filter(|&&width| width > 0)
            .map(|width| INDENT.len() + width)
            .sum();
        for _ in page_width..used {
            let yielding = (0..widths.len()).filter(|&index| {
                self.columns[index].1 != Kind::Number && widths[index] > LEAST_WIDTH
            });
            let claim =
                |&index: &usize| widths[index] * if index + 1 == widths.len() { 1 } else { 3 };
            match yielding.max_by_key(claim) {
                Some(index) => widths[index] -= 1,
                None => break,
            }
        }
        widths
    }
}
