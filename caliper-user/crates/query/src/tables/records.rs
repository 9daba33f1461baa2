//! The `runs`, `processes` and `counters` tables.

use anyhow::Result;
use caliper_base::text::shell_words;
use caliper_database::columns::{booleans, fractions, integers, maybe_texts, texts, times};
use caliper_model::{RunEvent, Tally};
use caliper_profile::Profile;
use itertools::Itertools;
use polars::prelude::*;
use serde_json::{json, to_string};

use crate::sample_columns::cgroup_column;

/// A run that sampled nothing has one row, with nulls for all that is an event's.
pub fn runs(profile: &Profile) -> Result<DataFrame> {
    let intervals: Vec<_> = (profile.run_entries())
        .flat_map(|entry| (entry.run.by_interval()).map(|run| (run, entry.format_version)))
        .collect();
    let rows: Vec<_> = (intervals.iter())
        .flat_map(|entry| {
            let events = &entry.0.events;
            (0..events.len().max(1)).map(move |index| (entry, events.get(index)))
        })
        .collect();
    let runs = || rows.iter().map(|(entry, _)| &entry.0);
    let events = || rows.iter().map(|&(_, event)| event);
    let heaps = || runs().map(|run| run.heap.as_ref());
    let number = |name: &str, of: &dyn Fn(&RunEvent) -> u64| {
        integers(name, events().map(|event| event.map(of)))
    };
    let labels = runs().map(|run| json!(run.labels).to_string());
    let notes: Result<Vec<_>, _> = runs().map(|run| to_string(&run.notes)).collect();
    let tally = |samples: &str, weight: &str, of: fn(&RunEvent) -> Tally| {
        [
            number(samples, &|event| of(event).samples),
            number(weight, &|event| of(event).weight),
        ]
    };
    let mut columns = vec![
        texts("host", runs().map(|run| &run.host)),
        times("start", runs().map(|run| run.start)),
        times("end", runs().map(|run| run.end)),
        texts("measurement", runs().map(|run| &run.measurement)),
        maybe_texts("event", events().map(|event| Some(&event?.name))),
        maybe_texts("unit", events().map(|event| Some(event?.unit.name()))),
        number("period", &|event| event.period),
        number("variation", &|event| event.variation),
        number("active_ns", &|event| event.active_ns),
        number("cpus", &|event| event.cpus.into()),
        number("event_count", &|event| event.count),
    ];
    columns.extend(tally("samples", "weight", |event| event.kept));
    columns.push(number("kernel_walked", &|event| event.kernel_walked));
    columns.extend(tally("lost", "lost_weight", |event| event.lost));
    columns.extend(tally("missed", "missed_weight", |event| event.missed));
    columns.extend(tally("idle", "idle_weight", |event| event.idle));
    columns.extend(tally("filtered", "filtered_weight", |event| event.filtered));
    columns.extend(tally("outside", "outside_weight", |event| event.outside));
    let command = |words: &[String]| (!words.is_empty()).then(|| shell_words(words));
    columns.extend([
        maybe_texts("command", runs().map(|run| command(&run.target.command))),
        integers("exit_status", runs().map(|run| run.target.exit_status)),
        booleans("finished", runs().map(|run| run.finished)),
        texts("labels", labels),
        texts("notes", notes?),
        integers("format_version", rows.iter().map(|(entry, _)| entry.1)),
        maybe_texts("phase", events().map(|event| event?.phase.as_ref())),
        maybe_texts("rate_of", events().map(|event| event?.rate_of.as_ref())),
        number("precise", &|event| event.precise.into()),
        integers("repeat", runs().map(|run| Some(run.repeat?.number))),
        texts("collector", runs().map(|run| run.collector())),
        integers("allocations", heaps().map(|heap| Some(heap?.calls))),
        integers("probe_ns", heaps().map(|heap| Some(heap?.probe_ns))),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

pub fn processes(profile: &Profile) -> Result<DataFrame> {
    let catalog = &profile.catalog;
    let rows = profile.processes().collect_vec();
    let images = || rows.iter().map(|process| &process.image);
    let parents = rows
        .iter()
        .map(|row| Some(catalog.processes[row.parent?].public_id));
    let hosts = rows.iter().map(|row| &catalog.runs[row.run].run.host);
    let args = images().map(|image| image.args.as_deref().map(shell_words));
    Ok(DataFrame::new_infer_height(vec![
        integers("process_id", rows.iter().map(|process| process.public_id)),
        integers("parent_id", parents),
        texts("host", hosts),
        integers("pid", images().map(|image| image.pid)),
        integers("ppid", images().map(|image| image.ppid)),
        texts("process", images().map(|image| &image.name)),
        maybe_texts("path", images().map(|image| image.path.as_ref())),
        maybe_texts("argv0", images().map(|image| image.argv0.as_ref())),
        maybe_texts("args", args),
        texts("origin", images().map(|image| image.origin.name())),
        texts("handling", images().map(|image| image.handling.name())),
        times("start", images().map(|image| image.start)),
        times("end", images().map(|image| image.end)),
        integers("exit_status", images().map(|image| image.exit_status)),
        integers("cpu_ns", images().map(|image| image.cpu_ns)),
        integers("max_rss", images().map(|image| image.max_rss)),
        cgroup_column(catalog, "cgroup", rows.iter().map(|row| row.cgroup)),
    ])?)
}

pub fn counters(profile: &Profile) -> Result<DataFrame> {
    let (catalog, rows) = (&profile.catalog, profile.counts());
    let processes = || rows.clone().map(|row| &catalog.processes[row.process]);
    let runs = || processes().map(|process| &catalog.runs[process.run].run);
    let events = || rows.clone().map(|row| &catalog.counters[row.counter]);
    Ok(DataFrame::new_infer_height(vec![
        integers("process_id", processes().map(|process| process.public_id)),
        integers("pid", processes().map(|process| process.image.pid)),
        texts("process", processes().map(|process| &process.image.name)),
        texts("event", events().map(|event| &event.name)),
        texts("unit", events().map(|event| event.unit.name())),
        integers("count", rows.clone().map(|row| row.count)),
        fractions("running_share", rows.clone().map(|row| row.running_share)),
        texts("host", runs().map(|run| &run.host)),
        integers("repeat", runs().map(|run| Some(run.repeat?.number))),
    ])?)
}
