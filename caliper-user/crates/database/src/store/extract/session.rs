//! Makes one run of a database out of all that an agent wrote between its start and its end.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use caliper_model::{HostReading, Interval, Note, Run, Sample, Thread};
use polars::prelude::DataFrame;

use super::parts::Parts;
use crate::columns::integers;
use crate::manifest::{self, Part, StoredRun};
use crate::parquet::{self, Encoder};
use crate::schema::{Stored, host};
use crate::store::handle::{Store, damaged};
use crate::store::inventory::{Depth, File, Hour, Scope, holder};
use crate::store::layout::StoreTable;
use crate::store::rows::{Image, Row};
use crate::store::sample_decoder::{self, Decoder};
use crate::store::{processes, runs};

#[derive(Default)]
struct Session {
    run: Option<Run>,
    /// By kind: the latest note, and how many intervals had one.
    notes: BTreeMap<String, (Note, usize)>,
    decoder: Decoder,
    images: BTreeMap<i64, Image>,
    /// Those that are not yet in a part.
    samples: Vec<Row>,
    readings: Vec<HostReading>,
    parts: Vec<Part>,
}

/// Also gives the store's key for each process. `None` if no interval is in scope.
pub fn read(
    store: &Store,
    scope: &Scope,
    hours: &[Hour],
    output: &Parts,
) -> Result<Option<(StoredRun, Vec<i64>)>> {
    let mut session = Session::default();
    let columns = sample_decoder::columns();
    for hour in hours {
        let files = session.add_intervals(store, scope, hour)?;
        if scope.depth == Depth::Runs {
            continue;
        }
        save(
            output,
            &std::mem::take(&mut session.readings),
            &mut session.parts,
        )?;
        let paths = hour.paths(
            StoreTable::Processes,
            &hour.beside(StoreTable::Processes, &files)?,
        );
        store.read(&paths, None, |fields| {
            processes::decode(&mut session.decoder, fields, &mut session.images)
        })?;
        if scope.depth == Depth::Processes {
            continue;
        }
        let paths = hour.paths(StoreTable::Samples, &files);
        let take = |groups: Vec<Vec<Row>>| {
            let samples = &mut session.samples;
            let start = samples.len();
            samples.extend(groups.into_iter().flatten());
            samples[start..].sort_by_key(|row| row.time);
            if samples.len() >= parquet::group_rows(manifest::Table::Samples) {
                save_samples(output, &std::mem::take(samples), &mut session.parts)?;
            }
            Ok(())
        };
        let decode = |fields: &_, definitions: &_| session.decoder.samples(fields, definitions);
        store.read_by_file(&paths, Some(&columns), decode, take)?;
    }
    let folder = store
        .location
        .join(hours[0].partition.folder(StoreTable::Processes));
    session.finish(output, |why| damaged(&folder, anyhow!("{why}")))
}

impl Session {
    /// Gives the files of samples that have any of them.
    fn add_intervals(&mut self, store: &Store, scope: &Scope, hour: &Hour) -> Result<Vec<File>> {
        let mut files = hour.committed()?;
        files.retain(|File { name, .. }| {
            if name.rolled_up {
                scope.time.contains(&name.start)
            } else {
                scope.overlaps(name.start, name.end)
            }
        });
        let paths = hour.paths(StoreTable::Runs, &hour.beside(StoreTable::Runs, &files)?);
        let host = &hour.partition.host;
        let mut intervals = Vec::new();
        let decode = |fields: &_| runs::decode(host, fields, &mut intervals);
        store.read(&paths, None, decode)?;
        let mut wanted = Vec::new();
        for runs::Entry {
            number,
            run,
            host_context,
        } in intervals
        {
            let Some(name) = holder(&files, number) else {
                continue;
            };
            if name.rolled_up || scope.overlaps(run.start, run.end) {
                wanted.push(name);
                if let Some(text) = host_context.filter(|_| scope.depth > Depth::Runs) {
                    let file = || {
                        store
                            .location
                            .join(hour.partition.path(StoreTable::Runs, name))
                    };
                    let readings = host::parse_list(&text).map_err(|why| damaged(&file(), why))?;
                    self.readings.extend(readings);
                }
                self.add_interval(run, name.rolled_up.then_some(name.start));
            }
        }
        files.retain(|file| wanted.contains(&file.name));
        Ok(files)
    }

    fn add_interval(&mut self, mut run: Run, rolled_up_at: Option<i64>) {
        let interval = Interval {
            start: run.start,
            end: run.end,
            rolled_up_at,
            events: std::mem::take(&mut run.events),
            notes: std::mem::take(&mut run.notes),
        };
        for note in &interval.notes {
            let earlier = self.notes.get(&note.kind).map_or(0, |(_, count)| *count);
            self.notes
                .insert(note.kind.clone(), (note.clone(), earlier + 1));
        }
        let run = self.run.get_or_insert(run);
        run.start = run.start.min(rolled_up_at.unwrap_or(interval.start));
        run.end = run.end.max(interval.end);
        for event in &interval.events {
            match run.events.iter_mut().find(|total| total.name == event.name) {
                Some(total) => total.combine(event, u64::saturating_add),
                None => run.events.push(event.clone()),
            }
        }
        run.intervals.push(interval);
    }

    fn finish(
        mut self,
        output: &Parts,
        blame: impl Fn(&str) -> anyhow::Error,
    ) -> Result<Option<(StoredRun, Vec<i64>)>> {
        let Some(mut run) = self.run else {
            return Ok(None);
        };
        let names = self.decoder.names;
        // Samples point to the events in the order in which they first came.
        let rank = |name: &str| names.events.iter().position(|(event, _)| event == name);
        (run.events).sort_by_key(|event| rank(&event.name).unwrap_or(usize::MAX));
        let sampled = names.events.iter().map(|(event, _)| event);
        let listed = run
            .events
            .iter()
            .map(|event| &event.name)
            .take(names.events.len());
        if run.events.len() > 256 || !sampled.eq(listed) {
            return Err(blame("its samples are of events that its runs lack"));
        }
        for (mut note, intervals) in self.notes.into_values() {
            if intervals < run.intervals.len() {
                note.message += &format!(" (in {intervals} of {} intervals)", run.intervals.len());
            }
            run.notes.push(note);
        }

        let keys: Vec<i64> = self.images.keys().copied().collect();
        let id_of = |key: i64| keys.binary_search(&key).ok().map(|id| id as u32);
        let processes = (0..).zip(self.images.into_values()).map(|(id, mut image)| {
            image.process.id = id;
            image.process.parent = image.parent.and_then(id_of);
            image.process
        });
        let threads = (0..).zip(names.tasks).map(|(id, task)| {
            let process = id_of(task.process_id);
            Ok(Thread {
                id,
                process: process.ok_or_else(|| blame("it lacks a process that has samples"))?,
                tid: task.tid,
                name: task.thread,
            })
        });
        let parts = &mut self.parts;
        save_samples(output, &self.samples, parts)?;
        save(output, &processes.collect::<Vec<_>>(), parts)?;
        save(output, &threads.collect::<Result<Vec<_>>>()?, parts)?;
        save(output, &names.cgroups, parts)?;
        save(output, &names.modules, parts)?;
        save(output, &names.frames, parts)?;
        save(output, &names.stacks, parts)?;
        let parts = self.parts;
        Ok(Some((StoredRun { run, parts }, keys)))
    }
}

fn save<T: Stored>(output: &Parts, rows: &[T], parts: &mut Vec<Part>) -> Result<()> {
    for rows in rows.chunks(parquet::group_rows(T::TABLE)) {
        let table = DataFrame::new(rows.len(), T::encode(rows)?)?;
        parts.push(save_part(output, T::TABLE, table)?);
    }
    Ok(())
}

fn save_samples(output: &Parts, rows: &[Row], parts: &mut Vec<Part>) -> Result<()> {
    let sample = |row: &Row| Sample {
        time: row.time,
        event: row.subject.event as u8,
        weight: row.weight,
        cpu_ns: row.cpu_ns,
        state: row.subject.state,
        cpu: row.cpu,
        thread: row.subject.task,
        cgroup: row.subject.cgroup,
        stack: row.subject.stack,
        wait: None,
        data: None,
    };
    for rows in rows.chunks(parquet::group_rows(Sample::TABLE)) {
        let mut columns = Sample::encode(&Vec::from_iter(rows.iter().map(sample)))?;
        for column in columns.iter_mut().filter(|column| column.name() == "count") {
            *column = integers("count", rows.iter().map(|row| row.count));
        }
        let table = DataFrame::new(rows.len(), columns)?;
        parts.push(save_part(output, Sample::TABLE, table)?);
    }
    Ok(())
}

fn save_part(output: &Parts, table: manifest::Table, rows: DataFrame) -> Result<Part> {
    let mut encoder = Encoder::new(table);
    let height = rows.height();
    encoder.push(rows)?;
    output.append(table, height, &encoder.finish()?)
}
