//! Gathers the collector's batches into intervals that stand by themselves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use caliper_collect::{Batch, ImageRow};
use caliper_database::store::Interval;
use caliper_database::store::rows::{Image, Names, Row, Subject, Task};
use caliper_model::{
    Cgroup, Frame, Micros, Module, Note, ProcessId, Run, RunEvent, Segment, StackStatus,
};
use caliper_plan::{Continuous, Plan};
use indexmap::IndexSet;
use log::Level;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;

use super::intervals::{Boundary, next_boundary};
use super::journal;
use super::names::FrameNames;
use super::settings::Settings;
use super::totals::Totals;

pub struct IntervalBuilder {
    continuous: Continuous,
    /// What all intervals have in common, with the start of this one and the events' totals so far.
    run: Run,
    totals: Totals,
    number: u64,
    /// The ID of a stack, a thread or a cgroup is one more than its index.
    rows: Segment,
    images: FxHashMap<ProcessId, ImageRow>,
    notes: BTreeMap<String, Note>,
    /// The kinds of the last interval's notes, which need not be logged again.
    logged: BTreeSet<String>,
    names: FrameNames,
    /// Added to an image's serial number, it gives a key that holds in the whole store.
    first_key: u64,
}

impl IntervalBuilder {
    pub fn new(plan: &Plan, settings: &Settings, start: Micros) -> Self {
        Self {
            continuous: settings.continuous,
            run: Run {
                host: settings.host.clone(),
                start,
                end: start,
                finished: true,
                ..plan.describe()
            },
            totals: Totals::default(),
            number: 0,
            rows: Segment::default(),
            images: FxHashMap::default(),
            notes: BTreeMap::new(),
            logged: BTreeSet::new(),
            names: FrameNames::new(settings.continuous),
            // Among 2^62 numbers, no two agents' stretches will meet.
            first_key: rand::random_range(0..1 << 62),
        }
    }

    /// Gives how many of its samples have whole stacks.
    pub fn add(&mut self, batch: Batch) -> u64 {
        let first_new = self.rows.samples.len();
        self.rows.append(batch.rows);
        self.names.add(batch.frames);
        (self.images).extend(
            batch
                .images
                .into_iter()
                .map(|image| (image.process.id, image)),
        );
        (self.notes).extend(
            batch
                .notes
                .into_iter()
                .map(|note| (note.kind.clone(), note)),
        );
        self.run.events = batch.events;
        self.run.end = batch.time;
        let samples = self.rows.samples[first_new..].iter();
        let stacks = samples.filter_map(|sample| self.rows.stacks.get(sample.stack as usize - 1));
        stacks
            .filter(|stack| stack.status == StackStatus::Complete)
            .count() as u64
    }

    /// Since the agent started.
    pub fn totals(&self) -> &[RunEvent] {
        &self.run.events
    }

    pub fn drop_tables(&mut self) {
        self.names.drop_tables();
    }

    pub fn evict(&mut self) {
        self.names.evict();
    }

    /// For the interval that sampling ended in, at `end` if that is known.
    pub fn last_boundary(&self, end: Option<Micros>) -> Boundary {
        let latest = next_boundary(self.run.start, self.continuous.interval);
        let end = end.unwrap_or(self.run.end).max(self.run.end);
        let least = self.run.start + Micros::from(!self.rows.samples.is_empty());
        let end = end.clamp(least, latest);
        let next_start = end;
        Boundary {
            end,
            next_start,
            is_last: true,
        }
    }

    /// `None` if it was over before sampling began.
    pub fn close(
        &mut self,
        boundary: Boundary,
        notes: impl Iterator<Item = Note>,
    ) -> Option<Result<Interval>> {
        let notes = self.names.settle().into_iter().chain(notes);
        self.notes
            .extend(notes.map(|note| (note.kind.clone(), note)));
        let (start, rows) = (self.run.start, std::mem::take(&mut self.rows));
        let images = std::mem::take(&mut self.images);
        let interval = (start < boundary.end).then(|| {
            let run = self.describe(boundary.end, boundary.is_last);
            self.number += 1;
            (self.build(run, rows, images))
                .context("a sample lacks its names, which is a bug in Caliper")
        });
        self.run.start = boundary.next_start + (start - boundary.end).max(0);
        self.names.end_interval();
        interval
    }

    fn describe(&mut self, end: Micros, is_last: bool) -> Run {
        let mut run = Run {
            end,
            ..self.run.clone()
        };
        let (events, note) =
            self.totals
                .take(&run.events, (end - run.start) as u64 * 1000, is_last);
        run.events = events;
        run.notes.extend(note);
        run.notes
            .extend(std::mem::take(&mut self.notes).into_values());
        let notes = run.notes.iter();
        for note in notes.filter(|note| !self.logged.contains(&note.kind)) {
            let level = if note.warning {
                Level::Warn
            } else {
                Level::Info
            };
            journal::record(level, &note.kind, &note.message, json!({}));
        }
        self.logged = run.notes.iter().map(|note| note.kind.clone()).collect();
        run
    }

    /// In a store's rows, each ID is an index.
    fn build(
        &self,
        run: Run,
        mut rows: Segment,
        images: FxHashMap<ProcessId, ImageRow>,
    ) -> Option<Interval> {
        let key = |serial| (self.first_key + serial) as i64;
        let mut names = Names {
            events: Vec::from_iter(
                run.events
                    .iter()
                    .map(|event| (event.name.clone(), event.unit)),
            ),
            cgroups: Vec::from_iter(
                (0..)
                    .zip(rows.cgroups)
                    .map(|(id, row)| Cgroup { id, ..row }),
            ),
            ..Names::default()
        };
        let [mut frames, mut modules]: [IndexSet<u32, FxBuildHasher>; 2] = Default::default();
        for stack in &mut rows.stacks {
            stack.id -= 1;
            for frame in &mut stack.frames {
                *frame = frames.insert_full(*frame).0 as u32;
            }
        }
        names.stacks = rows.stacks;
        for (id, frame) in (0..).zip(frames) {
            let (frame, module) = self.names.get(frame)?;
            let (index, is_new) = modules.insert_full(module.id);
            if is_new {
                names.modules.push(Module {
                    id: index as u32,
                    ..module.clone()
                });
            }
            names.frames.push(Frame {
                id,
                module: index as u32,
                ..frame.clone()
            });
        }
        for thread in rows.threads {
            let ImageRow {
                serial, process, ..
            } = images.get(&thread.process)?;
            names.tasks.push(Task {
                process_id: key(*serial),
                pid: process.pid,
                process: process.name.clone(),
                tid: thread.tid,
                thread: thread.name,
            });
        }
        let samples = rows.samples.iter().map(|sample| Row {
            // A sample from the middle of an exec waits for its end, and may so miss its interval.
            time: sample.time.clamp(run.start, run.end - 1),
            subject: Subject {
                event: sample.event.into(),
                task: sample.thread - 1,
                cgroup: sample.cgroup.map(|id| id - 1),
                state: sample.state,
                stack: sample.stack - 1,
            },
            count: 1,
            weight: sample.weight,
            cpu_ns: sample.cpu_ns,
            cpu: sample.cpu,
        });
        let mut images = Vec::from_iter(images.into_values().map(|mut image| {
            image.process.cgroup = image.process.cgroup.map(|id| id - 1);
            Image {
                id: key(image.serial),
                parent: image.parent_serial.map(key),
                process: image.process,
            }
        }));
        images.sort_unstable_by_key(|image| image.id);
        Some(Interval {
            number: self.number,
            samples: samples.collect(),
            run,
            names,
            images,
            host_context: rows.host,
        })
    }
}
