//! Rows and columns that fit the page.

use unicode_width::UnicodeWidthStr;

use super::block::{Block, Tone};
pub use super::block::{Cell, Kind};
use super::page::{INDENT, Page};
use super::shorten;

/// A column is never squeezed below this.
const LEAST_WIDTH: usize = 12;
/// A page of fewer columns drops a spare column before it cuts any text.
const NARROW: usize = 110;

/// A column with nothing in it is left out. The last column gets most of the room.
pub struct Grid {
    columns: Vec<(String, Kind)>,
    rows: Vec<Vec<Cell>>,
    spare: Option<usize>,
}

/// Columns of one kind.
pub fn titled<const N: usize>(kind: Kind, titles: [&str; N]) -> [(&str, Kind); N] {
    titles.map(|title| (title, kind))
}

impl Grid {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Kind)>) -> Self {
        let owned = |(title, kind): (&str, Kind)| (title.to_owned(), kind);
        Self {
            columns: columns.into_iter().map(owned).collect(),
            rows: Vec::new(),
            spare: None,
        }
    }

    /// Names a column that a narrow page can do without.
    pub fn spare(&mut self, title: &str) {
        self.spare = self.columns.iter().position(|column| column.0 == title);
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
        let block = || Block::Grid {
            columns: self.columns.clone(),
            rows: self.rows.clone(),
        };
        if page.keep(block) {
            return;
        }
        let widths = self.widths(page.layout.width);
        let titles = Vec::from_iter(self.columns.iter().map(|(title, _)| Cell::faint(title)));
        for row in std::iter::once(&titles).chain(&self.rows) {
            let cells = row.iter().zip(&self.columns).zip(&widths);
            for ((cell, (_, kind)), &width) in cells.filter(|&(_, &width)| width > 0) {
                let least = cell.text.width().min(LEAST_WIDTH);
                let indent = cell.indent.min(width.saturating_sub(least));
                let room = width.saturating_sub(indent + cell.mark.len());
                let text = match kind {
                    Kind::Number | Kind::Text => shorten::end_cut(&cell.text, room),
                    Kind::Path => shorten::start_cut(&cell.text, room),
                    Kind::Function => shorten::function(&cell.text, room),
                };
                let text = cell.mark.clone() + &text;
                let spare = width.saturating_sub(text.width());
                let before = spare.min(if *kind == Kind::Number { spare } else { indent });
                page.push(&" ".repeat(INDENT.len() + before), Tone::Plain);
                page.push(&text, cell.tone);
                page.push(&" ".repeat(spare - before), Tone::Plain);
            }
            page.end_line();
        }
    }

    fn widths(&self, page_width: usize) -> Vec<usize> {
        let natural = |(index, (title, _)): (usize, &(String, Kind))| {
            let cells = self.rows.iter().filter_map(|row| row.get(index));
            match cells.map(Cell::width).max() {
                None | Some(0) => 0,
                Some(widest) => widest.max(title.width()).min(page_width),
            }
        };
        let mut widths: Vec<usize> = self.columns.iter().enumerate().map(natural).collect();
        let used = |widths: &[usize]| -> usize {
            let shown = widths.iter().filter(|&&width| width > 0);
            shown.map(|width| INDENT.len() + width).sum()
        };
        if let Some(index) = self
            .spare
            .filter(|_| used(&widths) > page_width && page_width < NARROW)
        {
            widths[index] = 0;
        }
        for _ in page_width..used(&widths) {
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
