//! A field of a report's opening that lists a few functions, one to a line.

use caliper_base::text::sanitize;
use caliper_profile::Catalog;
use caliper_profile::ids::FunctionId;
use unicode_width::UnicodeWidthStr;

use crate::page::{Page, Tone};
use crate::shorten;

const PROGRAM_WIDTH: usize = 20;

pub struct Line {
    pub figure: (String, Tone),
    pub program: String,
    pub function: FunctionId,
    pub place: String,
}

pub fn print(page: &mut Page, catalog: &Catalog, label: &str, lines: Vec<Line>) {
    let widest = |width: &dyn Fn(&Line) -> usize| lines.iter().map(width).max().unwrap_or(0);
    let padded = |text: String, width: usize| {
        let gap = if width == 0 {
            0
        } else {
            width + 2 - text.width()
        };
        text + &" ".repeat(gap)
    };
    let figure_width = widest(&|line| line.figure.0.len()).max(6);
    let program = |line: &Line| shorten::end_cut(&sanitize(&line.program), PROGRAM_WIDTH);
    let program_width = widest(&|line| program(line).width());
    let room = page
        .field_width()
        .saturating_sub(figure_width + program_width + 6);
    let place_width = widest(&|line| sanitize(&line.place).width()).min(room * 2 / 5);
    let name = |line: &Line| {
        let name = sanitize(catalog.name_of(line.function));
        shorten::function(&name, (room - place_width).max(12))
    };
    let name_width = widest(&|line| name(line).width());
    for (index, line) in lines.iter().enumerate() {
        let (figure, tone) = &line.figure;
        let place = shorten::end_cut(&sanitize(&line.place), room.saturating_sub(name_width));
        let spans = [
            (format!("{figure:>figure_width$}  "), *tone),
            (padded(program(line), program_width), Tone::Plain),
            (padded(name(line), name_width), Tone::Strong),
            (place, Tone::Faint),
        ];
        page.aligned_field(if index == 0 { label } else { "" }, spans);
    }
}
