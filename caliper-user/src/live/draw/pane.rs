//! One pane: a line of headings, and as many rows as fit.

use caliper_base::text::sanitize;
use caliper_model::{EventKind, Language, RunEvent, Tally, Unit};
use caliper_report::numbers::{self, count, percent};
use caliper_report::shorten;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use super::text::*;
use crate::live::history::sums::RECENT;
use crate::live::page::{Kind, Page, Pane, Row, Sort};
use crate::live::state::Cursor;
use crate::live::tables::Subject;

/// What one sample of an event is called.
pub fn noun(event: Option<&RunEvent>) -> &'static str {
    match event.map(|event| event.kind) {
        Some(EventKind::Waits) => "wait",
        _ => "sample",
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Own,
    Total,
    Amount,
    Samples,
    Trend,
    Name,
    Detail(usize),
}

pub struct PaneView<'a> {
    pub page: &'a Page,
    pub pane: &'a Pane,
    pub event: Option<&'a RunEvent>,
    pub sort: Sort,
    pub has_focus: bool,
    pub by_program: bool,
}

impl PaneView<'_> {
    pub fn draw(&self, cursor: &mut Cursor, area: Rect, screen: &mut Buffer) {
        let (rows, selected) = (&self.pane.rows, cursor.index(self.pane));
        let height = usize::from(area.height).saturating_sub(1);
        // A line of source is of little use without those around it.
        let margin = if self.pane.kind == Kind::Source {
            height.saturating_sub(1) / 2
        } else {
            0
        };
        cursor.height = height;
        cursor.top = (cursor
            .top
            .max((selected + margin + 1).saturating_sub(height)))
        .min(selected.saturating_sub(margin))
        .min(rows.len().saturating_sub(height));

        let columns = self.columns(area.width.into());
        let style = if self.has_focus {
            BOLD.fg(Color::Cyan)
        } else {
            BOLD
        };
        let heading =
            |&(column, width): &(Column, usize)| cell(column, width, &self.heading(column), style);
        put(screen, area, 0, columns.iter().map(heading).collect());
        let line = |row: usize| {
            Rect {
                y: area.y + row as u16,
                height: 1,
                ..area
            }
            .intersection(area)
        };
        screen.set_style(line(0), PLAIN.add_modifier(Modifier::UNDERLINED));

        let trends = rows
            .iter()
            .flat_map(|row| self.pane.kind.amount(row, self.sort).trend);
        let most = trends.fold(f32::MIN_POSITIVE, f32::max);
        for (index, row) in rows.iter().enumerate().skip(cursor.top).take(height) {
            let is_selected = self.has_focus && index == selected;
            let cells = columns.iter().map(|&(column, width)| {
                let (text, style) = self.content(row, column, width, most);
                cell(
                    column,
                    width,
                    &text,
                    if is_selected { PLAIN } else { style },
                )
            });
            put(screen, area, 1 + index - cursor.top, cells.collect());
            if is_selected {
                screen.set_style(
                    line(1 + index - cursor.top),
                    PLAIN.add_modifier(Modifier::REVERSED),
                );
            }
        }
    }

    /// Those that fit, each with its width. A space follows each.
    fn columns(&self, width: usize) -> Vec<(Column, usize)> {
        let amount = if self.is_rate() { 6 } else { 13 };
        let figures = [
            (Column::Own, 7, 0),
            (Column::Total, 7, 36),
            (Column::Amount, amount, 56 + amount),
            (Column::Samples, 9, 90 + amount),
            (Column::Trend, RECENT + 1, 68 + amount),
        ];
        let figures = figures.into_iter().filter(|&(.., least)| width >= least);
        let mut columns = Vec::from_iter(figures.map(|(column, width, _)| (column, width)));
        let room = width.saturating_sub(columns.iter().map(|(_, width)| width + 1).sum());
        let details = match self.pane.kind {
            Kind::Source => {
                columns.extend([
                    (Column::Detail(0), 5),
                    (Column::Name, room.saturating_sub(6)),
                ]);
                return columns;
            }
            Kind::Cgroups if self.pane.rows.iter().all(|row| row.details[0].is_empty()) => &[][..],
            _ if room < 36 => &[][..],
            Kind::Cgroups => &[room / 2],
            _ if room < 56 => &[(room / 3).max(13)],
            Kind::Processes => &[13, (room - 13) * 3 / 5],
            _ => &[(room / 5).clamp(13, 24), (room / 6).clamp(12, 20)],
        };
        columns.push((
            Column::Name,
            room - details.iter().map(|width| width + 1).sum::<usize>(),
        ));
        columns.extend((0..).map(Column::Detail).zip(details.iter().copied()));
        columns
    }

    /// Whether the weights are time that passed evenly, so that they amount to CPUs or threads.
    fn is_rate(&self) -> bool {
        (self.event).is_none_or(|event| {
            event.unit == Unit::Ns && event.kind != EventKind::Waits && event.phase.is_none()
        })
    }

    fn heading(&self, column: Column) -> String {
        let kind = self.pane.kind;
        let sorted = match (kind, self.sort) {
            (Kind::Source, _) => Column::Detail(0),
            (_, Sort::Name) => Column::Name,
            (Kind::Callers | Kind::Callees, _) | (Kind::Functions, Sort::Total) => Column::Total,
            _ => Column::Own,
        };
        let title = match (column, kind) {
            (Column::Own, _) if kind.has_total() => "Self",
            (Column::Own, _) => "Share",
            (Column::Total, _) if kind.has_total() => "Total",
            (Column::Total, _) => "",
            (Column::Amount, _) => match self.event.map(|event| (event.unit, event.kind)) {
                Some((Unit::Events, _)) => "Events",
                Some((Unit::Bytes, _)) => "Bytes",
                _ if !self.is_rate() => "Time",
                Some((_, EventKind::WallClock)) => "Tasks",
                _ => "CPUs",
            },
            (Column::Samples, _) if noun(self.event) == "wait" => "Waits",
            (Column::Samples, _) => "Samples",
            (Column::Trend, _) => " Trend",
            (Column::Name, Kind::Source) => "Source",
            (Column::Name, Kind::Processes) if self.by_program => "Programs",
            (Column::Name, Kind::Cgroups) => "Cgroups",
            (Column::Name, Kind::Processes) => "Processes",
            (Column::Name, Kind::Functions) => "Functions",
            (Column::Name, Kind::Callers) => "Callers",
            (Column::Name, Kind::Callees) => "Callees",
            (Column::Detail(_), Kind::Source) => return "Line".to_owned(),
            (Column::Detail(_), Kind::Cgroups) => "Pod or container",
            (Column::Detail(0), Kind::Processes) if self.by_program => "Count",
            (Column::Detail(0), Kind::Processes) => "PID",
            (Column::Detail(_), Kind::Processes) => "Cgroup",
            (Column::Detail(0), _) => "Module",
            (Column::Detail(_), _) => "Program",
        };
        let mark = if column == sorted { "▾" } else { "" };
        match column {
            Column::Name if kind != Kind::Source => {
                format!("{mark}{title} ({})", count(self.pane.rows.len() as u64))
            }
            _ => format!("{mark}{title}"),
        }
    }

    /// The text is inert, and a name fits its `width`.
    fn content(&self, row: &Row, column: Column, width: usize, most: f32) -> (String, Style) {
        let (kind, all) = (self.pane.kind, self.page.all.weight);
        let amount = kind.amount(row, self.sort);
        let share = |tally: Tally| match tally.weight as f64 / all as f64 {
            _ if tally.samples == 0 => (String::new(), PLAIN),
            0.2.. => (percent(tally.weight, all), ALARM),
            0.05.. => (percent(tally.weight, all), WARM),
            _ => (percent(tally.weight, all), PLAIN),
        };
        match column {
            Column::Own => share(row.own.tally),
            Column::Total if kind.has_total() => (share(row.total.tally).0, PLAIN),
            Column::Total => (String::new(), PLAIN),
            Column::Amount | Column::Samples if amount.tally.samples == 0 => (String::new(), PLAIN),
            Column::Amount => match self.event.filter(|_| !self.is_rate()) {
                Some(event) => (numbers::weight(event.unit, amount.tally.weight, all), PLAIN),
                None => match amount.tally.weight as f64 / 1e3 / self.page.span.max(1) as f64 {
                    ..0.005 => ("<0.01".to_owned(), PLAIN),
                    rate @ ..100.0 => (format!("{rate:.2}"), PLAIN),
                    rate => (format!("{rate:.0}"), PLAIN),
                },
            },
            Column::Samples => (count(amount.tally.samples), DIM),
            Column::Trend => (
                format!(" {}", sparkline(amount.trend.into_iter(), most)),
                ACCENT,
            ),
            Column::Name => name(row, width),
            Column::Detail(0) if kind == Kind::Source => (format!("{:>4}", row.details[0]), DIM),
            Column::Detail(1) if kind == Kind::Processes => {
                (shorten::start_cut(&sanitize(&row.details[1]), width), DIM)
            }
            Column::Detail(index) => (shorten::end_cut(&sanitize(&row.details[index]), width), DIM),
        }
    }
}

fn name(row: &Row, width: usize) -> (String, Style) {
    let name = sanitize(&row.name);
    let style = match row.language {
        Language::Native => PLAIN,
        Language::Kernel => PLAIN.fg(Color::Magenta),
        _ => PLAIN.fg(Color::Green),
    };
    match row.subject {
        Subject::Function(_) => (shorten::function(&name, width), style),
        Subject::Cgroup(_) => (shorten::start_cut(&name, width), style),
        Subject::Line(_, Some(0)) => (shorten::start_cut(&name, width), ACCENT),
        Subject::Line(..) if row.total.tally.samples == 0 => (shorten::end_cut(&name, width), DIM),
        _ => (shorten::end_cut(&name, width), style),
    }
}

/// Figures are set to the right, and names to the left.
fn cell(column: Column, width: usize, text: &str, style: Style) -> Span<'static> {
    let gap = " ".repeat(width.saturating_sub(Span::raw(text).width()));
    match column {
        Column::Trend | Column::Name | Column::Detail(_) => span(format!("{text}{gap} "), style),
        _ => span(format!("{gap}{text} "), style),
    }
}
