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

/// What the file says of one interval.
pub struct Entry {
    pub number: u64,
    pub run: Run,
    /// Its readings of the host, as a list in JSON. Older files have none.
    pub host_context: Option<String>,
}

pub fn encode(intervals: &[Entry]) -> Result<Vec<u8>> {
    let rows = intervals.iter().flat_map(|entry| {
        let events = entry.run.events.iter().enumerate();
        events.map(move |(index, event)| (entry, index, event))
    });
    let runs = || rows.clone().map(|(entry, _, _)| &entry.run);
    // Only an interval's first row has it, so that sums count it once.
    let contexts =
        (rows.clone()).map(|(entry, index, _)| entry.host_context.as_ref().filter(|_| index == 0));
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
        integers("number", rows.clone().map(|(entry, _, _)| entry.number)),
        texts("kernel", runs().map(|run| &run.kernel)),
        texts("arch", runs().map(|run| &run.arch)),
        texts("caliper_version", runs().map(|run| &run.caliper_version)),
        maybe_texts("unwind", runs().map(|run| run.unwind.as_ref())),
        json("filters", |run| serde_json::to_string(&run.target.filters))?,
        maybe_texts("host_context", contexts),
    ]);
    let mut file = Effort::LEAST.encoder();
    file.push(DataFrame::new_infer_height(columns)?)?;
    file.finish()
}

/// Adds the rows to `intervals`. The host is that of the partition, as it is for other engines.
pub fn decode(host: &str, fields: &Fields, intervals: &mut Vec<Entry>) -> Result<()> {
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
    let contexts = if fields.has("host_context") {
        fields.maybe_texts("host_context")?
    } else {
        Vec::new()
    };
    let numbers = fields.integers::<u64>("number")?.into_iter();
    for (i, (number, event)) in numbers.zip(events(fields)?).enumerate() {
        if let Some(last) = intervals.last_mut().filter(|last| last.number == number) {
            last.run.events.push(event);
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
        intervals.push(Entry {
            number,
            run,
            host_context: contexts.get(i).copied().flatten().map(Into::into),
        });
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
