//! What was run, where, and how it was sampled.

use std::collections::BTreeSet;

use caliper_analysis::Profile;
use caliper_base::text::shell_words;
use caliper_model::{EventKind, Run, RunEvent, Unit};
use caliper_plan::quantity::format_ns;

use super::grid::{Grid, Kind};
use super::numbers::{count, counted, date, span};
use super::page::{Page, Tone};
use super::shorten;

const MAX_RUNS: usize = 10;

pub fn print(page: &mut Page, profile: &Profile) {
    let runs: Vec<&Run> = profile
        .catalog
        .runs
        .iter()
        .map(|(_, entry)| &entry.run)
        .collect();
    let measurements = distinct(runs.iter().map(|run| run.measurement.clone()));
    let title = format!("Caliper {} report", measurements.join(" and "));
    page.title(if runs.is_empty() {
        "Caliper report"
    } else {
        &title
    });
    match runs[..] {
        [] => page.field("Runs", "none is selected", Tone::Warm),
        [run] => print_run(page, run),
        _ => print_runs(page, &runs),
    }
    let sampling = runs
        .iter()
        .flat_map(|run| run.events.iter().map(|event| sampling(run, event)));
    let labels = runs.iter().flat_map(|run| {
        run.labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
    });
    let filters = runs
        .iter()
        .flat_map(|run| run.target.filters.iter().cloned());
    let folded = profile
        .catalog
        .modules
        .iter()
        .filter(|(_, module)| module.folded);
    for (index, line) in distinct(sampling).iter().take(MAX_RUNS).enumerate() {
        page.field(if index == 0 { "Sampling" } else { "" }, line, Tone::Plain);
    }
    for (label, text) in [
        (
            "Counting",
            distinct(profile.catalog.counters.0.iter().map(|it| it.name.clone())).join(", "),
        ),
        ("Labels", distinct(labels).join(", ")),
        ("Filters", distinct(filters).join(" ")),
        ("Narrowed by", profile.selection.typed.join(" ")),
        (
            "Folded",
            distinct(folded.map(|(_, module)| module.name.clone())).join(", "),
        ),
    ] {
        if !text.is_empty() {
            page.field(label, &shorten::end_cut(&text, 400), Tone::Plain);
        }
    }
}

fn print_run(page: &mut Page, run: &Run) {
    page.field("Target", &shorten::end_cut(&target(run), 400), Tone::Plain);
    if let Some(status) = run.target.exit_status {
        page.field(
            "Exit status",
            &status.to_string(),
            if status == 0 { Tone::Plain } else { Tone::Warm },
        );
    }
    page.field(
        "Host",
        &format!("{}, Linux {}, {}", run.host, run.kernel, run.arch),
        Tone::Plain,
    );
    page.field(
        "Time",
        &format!("{}, for {}", date(run.start), length(run)),
        Tone::Plain,
    );
}

fn print_runs(page: &mut Page, runs: &[&Run]) {
    let hosts = distinct(runs.iter().map(|run| run.host.clone()));
    let text = format!(
        "{} on {}{}",
        counted(runs.len(), "run"),
        counted(hosts.len(), "host"),
        if runs.iter().all(|run| run.events.is_empty()) {
            ""
        } else {
            ", summed"
        }
    );
    page.field("Runs", &text, Tone::Plain);
    page.gap();
    let mut grid = Grid::new([
        ("Start", Kind::Number),
        ("Length", Kind::Number),
        ("Exit", Kind::Number),
        ("Host", Kind::Text),
        ("Target", Kind::Text),
    ]);
    for run in runs.iter().take(MAX_RUNS) {
        let status = run.target.exit_status.map(|status| status.to_string());
        grid.row(
            [
                date(run.start),
                length(run),
                status.unwrap_or_default(),
                run.host.clone(),
                target(run),
            ]
            .map(Into::into),
        );
    }
    grid.print(page);
    if runs.len() > MAX_RUNS {
        page.paragraph(
            &format!(
                "and {} more; `caliper export --table runs` lists all",
                runs.len() - MAX_RUNS
            ),
            Tone::Faint,
        );
    }
    page.gap();
}

fn length(run: &Run) -> String {
    span(((run.end - run.start).max(0) as u64).saturating_mul(1000))
}

pub fn target(run: &Run) -> String {
    let target = &run.target;
    let pids: Vec<_> = target.pids.iter().map(u32::to_string).collect();
    match (target.system_wide, shell_words(&target.command)) {
        (true, command) if command.is_empty() => "the whole host".to_owned(),
        (true, command) => format!("the whole host, while it ran {command}"),
        (false, command) if command.is_empty() => format!("attached to PID {}", pids.join(", ")),
        (false, command) => command,
    }
}

fn sampling(run: &Run, event: &RunEvent) -> String {
    let mut text = match event.unit {
        _ if event.kind == EventKind::Waits => {
            format!(
                "{}: every wait of {} or more",
                event.name,
                format_ns(event.period as f64)
            )
        }
        Unit::Ns => {
            let hertz = (1e10 / event.period.max(1) as f64).round() / 10.0;
            format!(
                "{} every {} ({hertz} Hz)",
                event.name,
                format_ns(event.period as f64)
            )
        }
        Unit::Events => format!("{} every {}", event.name, count(event.period)),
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

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
