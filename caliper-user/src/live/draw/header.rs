//! The lines above the panes: the run, the host, and where the user is.

use caliper_base::text::{sanitize, shell_words};
use caliper_model::{RunEvent, Tally, Unit};
use caliper_plan::quantity::format_ns;
use caliper_report::numbers::{count, counted, percent};
use caliper_report::shorten;
use itertools::Itertools;
use ratatui::style::Modifier;
use ratatui::text::Span;

use super::scene::Scene;
use super::text::*;
use crate::live::state::State;
use crate::run::clock;

const SEPARATOR: &str = " · ";

fn width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// The left part gives way to the right one.
fn justify(
    mut left: Vec<Span<'static>>,
    right: Vec<Span<'static>>,
    columns: usize,
) -> Vec<Span<'static>> {
    let gap = columns.saturating_sub(width(&left) + width(&right)).max(1);
    left.push(span(" ".repeat(gap), PLAIN));
    [left, right].concat()
}

pub fn title(scene: &Scene, state: &State, columns: usize) -> Vec<Span<'static>> {
    let mut time = clock(scene.elapsed);
    time.extend(scene.limit.map(|limit| format!(" of {}", clock(limit))));
    let mut right = vec![span(time, BOLD)];
    if state.is_paused {
        right.splice(
            ..0,
            [
                span(" PAUSED ", WARM.add_modifier(Modifier::REVERSED)),
                span(" ", PLAIN),
            ],
        );
    }
    let target = &scene.run.target;
    let mut words = target.filters.clone();
    if target.system_wide && words.is_empty() {
        words.push("the whole host".to_owned());
    } else if !target.pids.is_empty() {
        words.insert(0, format!("PID {}", target.pids.iter().join(", ")));
    } else if !target.system_wide {
        words.insert(0, shell_words(&target.command));
    }
    let mut left = vec![
        span(format!("Caliper {}", scene.run.measurement), BOLD),
        span(SEPARATOR, DIM),
    ];
    let room = columns.saturating_sub(width(&left) + width(&right) + 1);
    left.push(span(
        shorten::end_cut(&sanitize(&words.join(" ")), room),
        PLAIN,
    ));
    justify(left, right, columns)
}

/// How busy the host is, and what has become of the run's samples.
pub fn host(scene: &Scene, event: Option<&RunEvent>, columns: usize) -> Vec<Span<'static>> {
    let mut right = Vec::new();
    if let Some(event) = event {
        let period = match event.unit {
            Unit::Ns => format_ns(event.period as f64),
            Unit::Events => count(event.period),
            Unit::Bytes => format!("{} bytes", count(event.period)),
        };
        let due = event.kept.samples + event.lost.samples + event.missed.samples;
        let style = |gone: Tally| {
            if gone.samples * 100 > due {
                ALARM
            } else {
                PLAIN
            }
        };
        let noun = super::pane::noun(Some(event));
        right.push(span(
            format!("{}, ", counted(event.kept.samples as usize, noun)),
            PLAIN,
        ));
        right.push(span(
            format!("{} lost", count(event.lost.samples)),
            style(event.lost),
        ));
        if event.missed.samples > 0 {
            right.push(span(
                format!(", {} missed", count(event.missed.samples)),
                style(event.missed),
            ));
        }
        if columns >= 110 && noun == "sample" {
            right.push(span(format!(", period {period}"), DIM));
        }
    }
    let mut left = Vec::new();
    if let Some(now) = scene.load.recent.back() {
        let cpus = scene.load.cpus;
        let style = if now.busy > 0.9 * cpus as f32 {
            WARM
        } else {
            PLAIN
        };
        left.push(span("Host ", BOLD));
        left.push(span(
            format!("{:.1} of {} busy", now.busy, counted(cpus, "CPU")),
            style,
        ));
        for (share, name) in [(now.steal, "steal"), (now.iowait, "I/O wait")] {
            left.extend((share >= 0.05).then(|| span(format!(", {share:.1} {name}"), WARM)));
        }
        let room = columns.saturating_sub(width(&left) + width(&right) + 3);
        let shown = scene
            .load
            .recent
            .iter()
            .skip(scene.load.recent.len().saturating_sub(room));
        let bars = sparkline(shown.map(|load| load.busy), cpus as f32);
        left.push(span(format!(" {bars}"), ACCENT));
    }
    if width(&left) + width(&right) >= columns {
        return right;
    }
    justify(left, right, columns)
}

/// A line for each thing that holds the target back.
pub fn troubles(scene: &Scene, columns: usize) -> Vec<Vec<Span<'static>>> {
    let line = |(label, text): &(&str, String)| {
        let text = shorten::end_cut(&sanitize(text), columns.saturating_sub(label.len() + 1));
        vec![span(format!("{label} "), BOLD), span(text, WARM)]
    };
    scene.page.troubles.iter().map(line).collect()
}

/// The steps that led here, and the samples that the shares are of.
pub fn place(
    scene: &Scene,
    state: &State,
    event: Option<&RunEvent>,
    columns: usize,
) -> Vec<Span<'static>> {
    let page = scene.page;
    let seconds = (page.span + 500_000) / 1_000_000;
    let window = if state.since_start {
        "since the start".to_owned()
    } else {
        format!("last {} s", seconds.max(1))
    };
    let mut right = Vec::new();
    if page.cut_short.weight * 50 > page.all.weight {
        let share = percent(page.cut_short.weight, page.all.weight);
        right.extend([
            span(format!("{share} cut short"), WARM),
            span(SEPARATOR, DIM),
        ]);
    }
    right.extend(event.map(|event| span(format!("{}, ", event.name), PLAIN)));
    right.push(span(window, BOLD));
    let steps = state.levels.iter().map(|level| &level.title).join(" › ");
    let room = columns.saturating_sub(width(&right) + 1).max(columns / 2);
    let steps = shorten::start_cut(&sanitize(&steps), room);
    justify(
        vec![span(steps, ACCENT.add_modifier(Modifier::BOLD))],
        right,
        columns,
    )
}

/// The totals of the function whose calls and lines are shown.
pub fn function(scene: &Scene) -> Vec<Span<'static>> {
    let Some(row) = &scene.page.function else {
        return vec![span(
            "This function has no samples in the window; w shows those since the start.",
            WARM,
        )];
    };
    let share = |tally: Tally| span(percent(tally.weight, scene.page.all.weight), BOLD);
    vec![
        span("Self ", PLAIN),
        share(row.own.tally),
        span(", Total ", PLAIN),
        share(row.total.tally),
        span(
            format!("; module {}, program {}", row.details[0], row.details[1]),
            PLAIN,
        ),
    ]
}
