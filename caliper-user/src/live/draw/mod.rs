//! Lays a scene out on a screen of any size.

mod header;
mod pane;
mod scene;
mod sheets;
mod text;

use caliper_model::RunEvent;
use caliper_report::numbers::counted;
use pane::PaneView;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::Span;
pub use scene::Scene;
use text::*;

use super::page::Kind;
use super::state::State;

/// With fewer rows than this for each pane, only the one that has the focus is shown.
const LEAST_PANE_ROWS: usize = 4;

/// It leaves in `state` how far each pane is scrolled.
pub fn draw(scene: &Scene, state: &mut State, screen: &mut Buffer) {
    let area = screen.area;
    let (columns, rows) = (usize::from(area.width), usize::from(area.height));
    let event = (scene.run.events).get(usize::from(state.query(scene.run).event));
    let mut above = vec![
        header::title(scene, state, columns),
        header::host(scene, event, columns),
    ];
    if rows >= 20 {
        above.extend(header::troubles(scene, columns));
    }
    above.push(header::place(scene, state, event, columns));
    if scene.page.pane(Kind::Source).is_some() {
        above.push(header::function(scene));
    }
    if rows >= 24 {
        above.push(Vec::new());
    }
    let mut below = Vec::from_iter(warning(scene));
    below.push(keys(scene, state, columns));
    // On a tiny screen the rows matter most.
    above.truncate(rows.saturating_sub(4));
    below.drain(..below.len().saturating_sub(rows / 3));

    let body = Rect {
        y: area.y + above.len() as u16,
        height: (rows - above.len() - below.len()) as u16,
        ..area
    };
    let last = (rows - below.len()..).zip(below);
    for (row, line) in (0..).zip(above).chain(last) {
        put(screen, area, row, line);
    }
    match state.sheet {
        Some(sheet) => sheets::draw(scene, sheet, &mut state.scroll, body, screen),
        None => draw_panes(scene, state, event, body, screen),
    }
    if !scene.has_colour {
        (screen.content.iter_mut()).for_each(|cell| cell.fg = Color::Reset);
    }
}

fn draw_panes(
    scene: &Scene,
    state: &mut State,
    event: Option<&RunEvent>,
    mut area: Rect,
    screen: &mut Buffer,
) {
    let (page, sort, by_program) = (scene.page, state.sort, state.by_program);
    if page.all.samples == 0 {
        let text = match (page.span, state.since_start) {
            (0, _) => "Waiting for the first samples.",
            (_, true) => "There are no samples so far.",
            (_, false) => "There are no samples in this window; w shows those since the start.",
        };
        return put(screen, area, 0, vec![span(text, DIM)]);
    }
    let is_alone = state.is_zoomed || usize::from(area.height) < LEAST_PANE_ROWS * page.panes.len();
    let level = state.level();
    let panes =
        Vec::from_iter((page.panes.iter()).filter(|pane| !is_alone || pane.kind == level.focus));
    let gap = usize::from(area.height >= 18);
    let room = usize::from(area.height) - gap * panes.len().saturating_sub(1);
    let needs = Vec::from_iter(panes.iter().map(|pane| pane.rows.len() + 1));
    for (pane, height) in panes.into_iter().zip(heights(&needs, room)) {
        let view = PaneView {
            page,
            pane,
            event,
            sort,
            by_program,
            has_focus: pane.kind == level.focus,
        };
        let cursor = level.cursors.entry(pane.kind).or_default();
        view.draw(
            cursor,
            Rect {
                height: height as u16,
                ..area
            },
            screen,
        );
        area.y += (height + gap) as u16;
    }
}

/// Each pane before the last gets up to a quarter of the room, and more if the last leaves some.
fn heights(needs: &[usize], room: usize) -> Vec<usize> {
    let most = (room / 4)
        .max(LEAST_PANE_ROWS)
        .min(room / needs.len().max(1));
    let mut heights = Vec::from_iter(needs.iter().map(|&need| need.min(most)));
    for index in (0..needs.len())
        .cycle()
        .skip(needs.len().saturating_sub(1))
        .take(needs.len())
    {
        let left = room - heights.iter().sum::<usize>();
        heights[index] = needs[index].min(heights[index] + left);
    }
    heights
}

fn warning(scene: &Scene) -> Option<Vec<Span<'static>>> {
    let label = format!("{} (m): ", counted(scene.log.warnings, "warning"));
    let line = vec![
        span(label, WARM.patch(BOLD)),
        span(&scene.log.last_warning, WARM),
    ];
    (scene.log.warnings > 0).then_some(line)
}

/// The filter, and as many of the keys as fit, the most needed first.
fn keys(scene: &Scene, state: &mut State, columns: usize) -> Vec<Span<'static>> {
    let (filter, mut line) = (state.level().filter.clone(), Vec::new());
    if state.is_typing || !filter.is_empty() {
        let caret = if state.is_typing { "▏" } else { "" };
        line.extend([
            span("Filter: ", BOLD),
            span(format!("{filter}{caret}  "), WARM),
        ]);
    }
    let launches = !scene.run.target.command.is_empty();
    let can_go_back = state.levels.len() > 1 || !filter.is_empty() || state.sheet.is_some();
    let has_panes = state.sheet.is_none();
    let all = [
        ("q", if launches { "end program" } else { "quit" }, true),
        ("?", "help", true),
        ("Enter", "open", has_panes),
        ("Esc", "back", can_go_back),
        ("Tab", "pane", has_panes && scene.page.panes.len() > 1),
        ("e", "event", has_panes && scene.run.events.len() > 1),
        ("o", "output", launches),
        ("/", "filter", has_panes),
        ("s t n", "sort", has_panes),
        ("w", "window", has_panes),
        (
            "p",
            if state.is_paused { "resume" } else { "pause" },
            has_panes,
        ),
        (
            "g",
            "group",
            has_panes && scene.page.pane(Kind::Processes).is_some(),
        ),
        ("z", "zoom", has_panes && scene.page.panes.len() > 1),
    ];
    let typing = [("Enter", "keep", true), ("Esc", "clear", true)];
    let mut used: usize = line.iter().map(Span::width).sum();
    for (key, effect, _) in (if state.is_typing { &typing[..] } else { &all })
        .iter()
        .filter(|key| key.2)
    {
        used += key.len() + effect.len() + 3;
        if used <= columns + 2 {
            line.extend([
                span(key, ACCENT.patch(BOLD)),
                span(format!(" {effect}  "), PLAIN),
            ]);
        }
    }
    line
}
