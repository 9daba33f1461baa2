//! Files of `runs`. Their columns are part of the format: add, but never change.

use anyhow::{Result, ensure};
use caliper_model::{Run, RunEvent, RunTarget};
use polars::prelude::*;

use super::layout::FORMAT_VERSION;
use super::rows::Effort;
use crate::columns::{Fields, integers, maybe_texts, texts, times};

#[derive(Debug, thiserror::Error)]
#[error("it has format {0}, and this Caliper reads formats up to {FORMAT_VERSION}")]
pub struct Newer(u64);

/// Each interval comes with its number.
pub fn encode(intervals: &[(u64, Run)]) -> Result<Vec<u8>> {
    let rows = intervals.iter().flat_map(|(number, run)| {
        let events = run.events.iter();
        events.map(move |event| (*number, run, event))
    });
    let runs = || rows.clone().map(|(_, run, _)| run);
    let events = || rows.clone().map(|(_, _, event)| event);
    let json = |name, of: fn(&Run) -> serde_json::Result<String>| {
        let values: serde_json::Result<Vec<_>> = runs().map(of).collect();
        values.map(|values| texts(name, values))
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
        integers("cpus", events().map(|event| event.cpus)),
    ];
    for (name, field) in RunEvent::TOTALS {
        columns.push(integers(
            name,
            events().map(|event| *field(&mut event.clone())),
        ));
    }
    columns.extend([
        json("labels", |run| serde_json::to_string(&run.labels))?,
        json("notes", |run| serde_json::to_string(&run.notes))?,
        integers("format_version", runs().map(|_| FORMAT_VERSION)),
        integers("precise", events().map(|event| event.precise)),
        integers("number", rows.clone().map(|(number, _, _)| number)),
        texts("kernel", runs().map(|run| &run.kernel)),
        texts("arch", runs().map(|run| &run.arch)),
        texts("caliper_version", runs().map(|run| &run.caliper_version)),
        maybe_texts("unwind", runs().map(|run| run.unwind.as_ref())),
        json("filters", |run| serde_json::to_string(&run.target.filters))?,
    ]);
    let mut file = Effort::LEAST.encoder();
    file.push(DataFrame::new_infer_height(columns)?)?;
    file.finish()
}

/// Adds the rows to `intervals`. The host is that of the partition, as it is for other engines.
pub fn decode(host: &str, fields: &Fields, intervals: &mut Vec<(u64, Run)>) -> Result<()> {
    let version = fields.integers::<u64>("format_version")?.into_iter().max();
    if let Some(newer) = version.filter(|&version| version > FORMAT_VERSION) {
        return Err(Newer(newer).into());
    }
    let start = fields.times("start")?;
    let end = fields.times("end")?;
    let kernel = fields.texts("kernel")?;
    let arch = fields.texts("arch")?;
    let labels = fields.texts("labels")?;
    let notes = fields.texts("notes")?;
    let filters = fields.texts("filters")?;
    let unwind = fields.maybe_texts("unwind")?;
    let measurement = fields.texts("measurement")?;
    let caliper_version = fields.texts("caliper_version")?;
    let numbers = fields.integers::<u64>("number")?.into_iter();
    for (i, (number, event)) in numbers.zip(events(fields)?).enumerate() {
        if let Some((_, run)) = intervals.last_mut().filter(|last| last.0 == number) {
            run.events.push(event);
            continue;
        }
        ensure!(start[i] <= end[i], "an interval ends before it starts");
        let run = Run {
            host: host.to_owned(),
            kernel: kernel[i].into(),
            arch: arch[i].into(),
            caliper_version: caliper_version[i].into(),
            measurement: measurement[i].into(),
            target: RunTarget {
                system_wide: true,
                filters: serde_json::from_str(filters[i])?,
                ..RunTarget::default()
            },
            start: start[i],
            end: end[i],
            finished: true,
            unwind: unwind[i].map(Into::into),
            labels: serde_json::from_str(labels[i])?,
            events: vec![event],
            notes: serde_json::from_str(notes[i])?,
            ..Run::default()
        };
        intervals.push((number, run));
    }
    Ok(())
}

fn events(fields: &Fields) -> Result<Vec<RunEvent>> {
    let name = fields.texts("event")?;
    let unit = fields.named("unit")?;
    let period = fields.integers("period")?;
    let variation = fields.integers("variation")?;
    let cpus = fields.integers("cpus")?;
    let precise = fields.integers("precise")?;
    let event = |i: usize| RunEvent {
        name: name[i].into(),
        unit: unit[i],
        period: period[i],
        variation: variation[i],
        cpus: cpus[i],
        precise: precise[i],
        ..RunEvent::default()
    };
    let mut events: Vec<_> = (0..name.len()).map(event).collect();
    for (name, field) in RunEvent::TOTALS {
        for (event, value) in events.iter_mut().zip(fields.integers(name)?) {
            *field(event) = value;
        }
    }
    Ok(events)
}
