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
/// Options that select cgroups, with what each calls them.
const CGROUP_OPTIONS: [(&str, &str); 4] = [
    ("--cgroup ", "cgroup"),
    ("--unit ", "unit"),
    ("--container ", "container"),
    ("--pod ", "pod"),
];

/// What was measured, in a few lines.
pub fn print(page: &mut Page, profile: &Profile) {
    let runs = Vec::from_iter(profile.catalog.runs.values().map(|entry| &entry.run));
    let measurements = distinct(runs.iter().map(|run| &run.measurement), " and ");
    let space = if runs.is_empty() { "" } else { " " };
    page.title(&format!("Caliper {measurements}{space}report"));
    let targets = runs.iter().map(|run| target(run)).unique().collect_vec();
    if let [target] = &targets[..] {
        let room = 2 * page.field_width().min(100) - 20;
        page.field("Target", &shorten::end_cut(target, room), Tone::Plain);
    }
    match runs[..] {
        [] => page.field("Runs", "none is selected", Tone::Warm),
        [run] => {
            let mut text = format!("{} from {} on {}", length(run), date(run.start), run.host);
            if run.file().is_some() && run.start == run.end {
                text = format!("of unknown length, from {}", date(run.start));
            }
            let status = run.target.exit_status;
            text.extend(status.map(|status| format!(", exit status {status}")));
            page.field("Run", &text, Tone::Warm.when(status.unwrap_or(0) != 0));
        }
        _ => {
            let hosts = counted(runs.iter().unique_by(|run| &run.host).count(), "host");
            let mut text = format!("{} on {hosts}", counted(runs.len(), "run"));
            if runs.iter().any(|run| !run.events.is_empty()) {
                text += ", summed";
            }
            page.field("Runs", &text, Tone::Plain);
        }
    }
    let filters = runs.iter().flat_map(|run| {
        let is_in_target = |filter: &&String| run.target.system_wide && cgroups(filter).is_some();
        let filters = run.target.filters.iter();
        filters.filter(move |filter| !is_in_target(filter))
    });
    optional(page, "Filters", &distinct(filters, " "));
    optional(page, "Narrowed by", &profile.selection.typed.join(" "));
}

/// How it was measured and is shown.
pub fn method(page: &mut Page, profile: &Profile) {
    let catalog = &profile.catalog;
    let runs = Vec::from_iter(catalog.runs.values().map(|entry| &entry.run));
    match runs[..] {
        [] => {}
        [run] if run.kernel.is_empty() => {}
        [run] => optional(
            page,
            "Kernel",
            &format!("Linux {}, {}", run.kernel, run.arch),
        ),
        _ => print_runs(page, &runs),
    }
    let sampling =
        (runs.iter()).flat_map(|run| run.events.iter().map(|event| sampling(run, event)));
    for (index, line) in sampling.unique().take(MAX_RUNS).enumerate() {
        page.field(if index == 0 { "Sampling" } else { "" }, &line, Tone::Plain);
    }
    let labels = runs.iter().flat_map(|run| &run.labels);
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    optional(page, "Labels", &labels.unique().join(", "));
    let folded = catalog.modules.values().filter(|module| module.folded);
    optional(page, "Folded", &distinct(folded.map(|of| &of.name), ", "));
    frames(page, [profile]);
}

fn optional(page: &mut Page, label: &str, text: &str) {
    if !text.is_empty() {
        page.field(label, &shorten::end_cut(text, 400), Tone::Plain);
    }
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

fn print_runs(page: &mut Page, runs: &[&Run]) {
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
    let (target, command) = (&run.target, shell_words(&run.target.command));
    if let Some(file) = run.file() {
        return format!("the file {file}");
    } else if !target.system_wide && command.is_empty() {
        return format!("attached to PID {}", target.pids.iter().join(", "));
    } else if !target.system_wide {
        return command;
    }
    let cgroups = target.filters.iter().filter_map(|filter| cgroups(filter));
    let scope = match cgroups.collect_vec()[..] {
        [] if target.filters.is_empty() => "the whole host".to_owned(),
        [] => "the processes that pass the filters".to_owned(),
        ref cgroups => cgroups.join(" and "),
    };
    match command.as_str() {
        "" => scope,
        command => format!("{scope}, while it ran {command}"),
    }
}

/// The words for a filter that selects cgroups, such as `unit nginx`.
fn cgroups(filter: &str) -> Option<String> {
    let words = |(option, noun)| Some(format!("{noun} {}", filter.strip_prefix(option)?));
    CGROUP_OPTIONS.into_iter().find_map(words)
}

fn sampling(run: &Run, event: &RunEvent) -> String {
    let (name, period) = (&event.name, format_ns(event.period as f64));
    let mut text = match event.unit {
        _ if event.kind == EventKind::Waits => {
            let more = if event.samples_short_waits {
                ", and a sample of the rest"
            } else {
                ""
            };
            format!("{name}: every wait of {period} or more{more}")
        }
        Unit::Ns => {
            let hertz = (1e10 / event.period.max(1) as f64).round() / 10.0;
            format!("{name} every {period} ({hertz} Hz)")
        }
        Unit::Events => format!("{name} every {}", count(event.period)),
        Unit::Bytes if event.period == 1 => format!("{name}: every allocation"),
        Unit::Bytes => format!("{name}: one sample in {} bytes", count(event.period)),
    };
    if event.variation > 0 {
        let percent = (event.variation as f64 * 1000.0 / event.period.max(1) as f64).round() / 10.0;
        text += &format!(", varied by {percent}%");
    }
    match event.kind {
        EventKind::Perf if event.cpus == 0 => {}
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
        Some("fp") if run.file().is_some() => text + ", with frame pointers",
        Some(_) if run.file().is_some() => text + ", with copies of the stacks",
        Some(mode) => format!("{text}, with --unwind {mode}"),
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>, separator: &str) -> String {
    texts.unique().join(separator)
}
