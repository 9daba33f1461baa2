//! What was run, where, and how it was sampled.

use caliper_base::text::shell_words;
use caliper_model::{EventKind, Run, RunEvent, Unit};
use caliper_plan::quantity::format_ns;
use caliper_profile::Profile;
use caliper_profile::runtimes::frames::Frames;
use itertools::{Itertools, chain};

use super::grid::{Grid, Kind, titled};
use super::numbers::{count, counted, date, span};
use super::page::{Page, Tone};
use super::shorten;

const MAX_RUNS: usize = 10;

pub fn print(page: &mut Page, profile: &Profile) {
    let catalog = &profile.catalog;
    let runs = Vec::from_iter(catalog.runs.values().map(|entry| &entry.run));
    let measurements = distinct(runs.iter().map(|run| &run.measurement), " and ");
    let space = if runs.is_empty() { "" } else { " " };
    page.title(&format!("Caliper {measurements}{space}report"));
    match runs[..] {
        [] => page.field("Runs", "none is selected", Tone::Warm),
        [run] => print_run(page, run),
        _ => print_runs(page, &runs),
    }
    let sampling =
        (runs.iter()).flat_map(|run| run.events.iter().map(|event| sampling(run, event)));
    for (index, line) in sampling.unique().take(MAX_RUNS).enumerate() {
        page.field(if index == 0 { "Sampling" } else { "" }, &line, Tone::Plain);
    }
    let counters = catalog.counters.values().map(|counter| &counter.name);
    let labels = runs.iter().flat_map(|run| &run.labels);
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let filters = runs.iter().flat_map(|run| &run.target.filters);
    let folded = catalog.modules.values().filter(|module| module.folded);
    for (label, text) in [
        ("Counting", distinct(counters, ", ")),
        ("Labels", labels.unique().join(", ")),
        ("Filters", distinct(filters, " ")),
        ("Narrowed by", profile.selection.typed.join(" ")),
        ("Folded", distinct(folded.map(|module| &module.name), ", ")),
    ] {
        if !text.is_empty() {
            page.field(label, &shorten::end_cut(&text, 400), Tone::Plain);
        }
    }
    frames(page, [profile]);
}

/// Says that frames are not shown, if that is so in any of the profiles.
pub fn frames<const N: usize>(page: &mut Page, profiles: [&Profile; N]) {
    if let Some(text) = profiles.into_iter().find_map(hidden_frames) {
        page.field("Frames", text, Tone::Plain);
    }
}

pub fn hidden_frames(profile: &Profile) -> Option<&'static str> {
    profile.catalog.frames_shown.map(|shown| match shown {
        Frames::Native => "only native frames are shown; --frames all adds those of runtimes",
        _ => "a runtime's own frames are folded into the functions that it runs; --frames all shows them",
    })
}

fn print_run(page: &mut Page, run: &Run) {
    page.field("Target", &shorten::end_cut(&target(run), 400), Tone::Plain);
    if let Some(status) = run.target.exit_status {
        let tone = Tone::Warm.when(status != 0);
        page.field("Exit status", &status.to_string(), tone);
    }
    let host = format!("{}, Linux {}, {}", run.host, run.kernel, run.arch);
    page.field("Host", &host, Tone::Plain);
    let time = format!("{}, for {}", date(run.start), length(run));
    page.field("Time", &time, Tone::Plain);
}

fn print_runs(page: &mut Page, runs: &[&Run]) {
    let hosts = counted(runs.iter().unique_by(|run| &run.host).count(), "host");
    let mut text = format!("{} on {hosts}", counted(runs.len(), "run"));
    if runs.iter().any(|run| !run.events.is_empty()) {
        text += ", summed";
    }
    page.field("Runs", &text, Tone::Plain);
    page.gap();
    let numbers = titled(Kind::Number, ["Start", "Length", "Exit"]);
    let mut grid = Grid::new(chain(numbers, titled(Kind::Text, ["Host", "Target"])));
    for run in runs.iter().take(MAX_RUNS) {
        let status = run.target.exit_status.iter().join("");
        let numbers = [date(run.start), length(run), status];
        grid.row(chain(numbers, [run.host.clone(), target(run)]).map(Into::into));
    }
    grid.print(page);
    if let more @ 1.. = runs.len().saturating_sub(MAX_RUNS) {
        let text = format!("and {more} more; `caliper export --table runs` lists all");
        page.paragraph(&text, Tone::Faint);
    }
    page.gap();
}

fn length(run: &Run) -> String {
    span(((run.end - run.start).max(0) as u64).saturating_mul(1000))
}

pub fn target(run: &Run) -> String {
    let target = &run.target;
    let pids = target.pids.iter().join(", ");
    match (target.system_wide, shell_words(&target.command)) {
        (true, command) if command.is_empty() => "the whole host".to_owned(),
        (true, command) => format!("the whole host, while it ran {command}"),
        (false, command) if command.is_empty() => format!("attached to PID {pids}"),
        (false, command) => command,
    }
}

fn sampling(run: &Run, event: &RunEvent) -> String {
    let (name, period) = (&event.name, format_ns(event.period as f64));
    let mut text = match event.unit {
        _ if event.kind == EventKind::Waits => format!("{name}: every wait of {period} or more"),
        Unit::Ns => {
            let hertz = (1e10 / event.period.max(1) as f64).round() / 10.0;
            format!("{name} every {period} ({hertz} Hz)")
        }
        Unit::Events => format!("{name} every {}", count(event.period)),
    };
    if event.variation > 0 {
        let percent = (event.variation as f64 * 1000.0 / event.period.max(1) as f64).round() / 10.0;
        text += &format!(", varied by {percent}%");
    }
    match event.kind {
        EventKind::Perf => text += &format!(", on {}", counted(event.cpus as usize, "CPU")),
        EventKind::WallClock => text += ", of every thread",
        EventKind::Waits => {}
    }
    if event.precise > 0 {
        text += &format!(", at precision level {}", event.precise);
    }
    if let Some(phase) = &event.phase {
        text = format!("{phase}: {text}");
    }
    match run.unwind.as_deref() {
        None => text + ", without stacks",
        Some("auto") => text,
        Some(mode) => format!("{text}, with --unwind {mode}"),
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>, separator: &str) -> String {
    texts.unique().join(separator)
}
