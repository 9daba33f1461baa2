//! The `runs` and `processes` tables.

use anyhow::Result;
use polars::prelude::*;

use super::samples::cgroup_column;
use crate::analysis::Profile;
use crate::database::columns::{booleans, integers, maybe_texts, texts, times};
use crate::database::records::{RunEvent, Tally};
use crate::text::shell_words;

pub fn runs(profile: &Profile) -> Result<DataFrame> {
    let rows: Vec<_> = (profile.runs())
        .flat_map(|entry| entry.run.events.iter().map(move |event| (entry, event)))
        .collect();
    let runs = || rows.iter().map(|(entry, _)| &entry.run);
    let events = || rows.iter().map(|&(_, event)| event);
    let labels: Result<Vec<_>, _> = runs()
        .map(|run| serde_json::to_string(&run.labels))
        .collect();
    let notes: Result<Vec<_>, _> = runs()
        .map(|run| serde_json::to_string(&run.notes))
        .collect();
    let tally = |samples: &str, weight: &str, of: fn(&RunEvent) -> Tally| {
        [
            integers(samples, events().map(|event| of(event).samples)),
            integers(weight, events().map(|event| of(event).weight)),
        ]
    };
    let mut columns = vec![
        texts("host", runs().map(|run| &run.host)),
        times("start", runs().map(|run| run.start)),
        times("end", runs().map(|run| run.end)),
        texts("measurement", runs().map(|run| &run.measurement)),
        texts("event", events().map(|event| &event.name)),
        texts("unit", events().map(|event| event.unit.name())),
        integers("period", events().map(|event| event.period)),
        integers("variation", events().map(|event| event.variation)),
        integers("active_ns", events().map(|event| event.active_ns)),
        integers("cpus", events().map(|event| event.cpus)),
        integers("event_count", events().map(|event| event.count)),
    ];
    columns.extend(tally("samples", "weight", |event| event.kept));
    columns.push(integers(
        "kernel_walked",
        events().map(|event| event.kernel_walked),
    ));
    columns.extend(tally("lost", "lost_weight", |event| event.lost));
    columns.extend(tally("missed", "missed_weight", |event| event.missed));
    columns.extend(tally("idle", "idle_weight", |event| event.idle));
    columns.extend(tally("filtered", "filtered_weight", |event| event.filtered));
    columns.extend(tally("outside", "outside_weight", |event| event.outside));
    let commands = runs().map(|run| &run.target.command);
    columns.extend([
        maybe_texts(
            "command",
            commands.map(|words| (!words.is_empty()).then(|| shell_words(words))),
        ),
        integers("exit_status", runs().map(|run| run.target.exit_status)),
        booleans("finished", runs().map(|run| run.finished)),
        texts("labels", labels?),
        texts("notes", notes?),
        integers(
            "format_version",
            rows.iter().map(|(entry, _)| entry.format_version),
        ),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

pub fn processes(profile: &Profile) -> Result<DataFrame> {
    let catalog = &profile.catalog;
    let rows = profile.processes();
    let images = || rows.iter().map(|process| &process.image);
    let parents = images().map(|image| Some(catalog.processes[image.parent?].public_id));
    Ok(DataFrame::new_infer_height(vec![
        integers("process_id", rows.iter().map(|process| process.public_id)),
        integers("parent_id", parents),
        texts(
            "host",
            rows.iter()
                .map(|process| &catalog.runs[process.run].run.host),
        ),
        integers("pid", images().map(|image| image.pid)),
        integers("ppid", images().map(|image| image.ppid)),
        texts("process", images().map(|image| &image.name)),
        maybe_texts("path", images().map(|image| image.path.as_ref())),
        maybe_texts("argv0", images().map(|image| image.argv0.as_ref())),
        maybe_texts(
            "args",
            images().map(|image| image.args.as_deref().map(shell_words)),
        ),
        texts("origin", images().map(|image| image.origin.name())),
        texts("handling", images().map(|image| image.handling.name())),
        times("start", images().map(|image| image.start)),
        times("end", images().map(|image| image.end)),
        integers("exit_status", images().map(|image| image.exit_status)),
        integers("cpu_ns", images().map(|image| image.cpu_ns)),
        integers("max_rss", images().map(|image| image.max_rss)),
        cgroup_column(catalog, "cgroup", images().map(|image| image.cgroup)),
    ])?)
}
