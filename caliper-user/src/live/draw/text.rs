//! Putting untrusted text on the screen, and the screen's few styles.

use caliper_base::text::sanitize;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const WARM: Style = PLAIN.fg(Color::Yellow);
pub const ALARM: Style = BOLD.fg(Color::Red);

/// Every text passes through here, which spells out what would act on a terminal.
pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(sanitize(text.as_ref()).into_owned(), style)
}

/// Writes one line of an area, as far as it fits.
pub fn put(screen: &mut Buffer, area: Rect, row: usize, spans: Vec<Span>) {
    if row < usize::from(area.height) {
        screen.set_line(area.x, area.y + row as u16, &Line::from(spans), area.width);
    }
}

/// A bar for each value. Only nothing has no bar.
pub fn sparkline(values: impl Iterator<Item = f32>, most: f32) -> String {
    const BARS: [char; 8] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let bar = |value: f32| {
        BARS[((value / most * 7.0).round() as usize).clamp(usize::from(value > 0.0), 7)]
    };
    values.map(bar).collect()
}
