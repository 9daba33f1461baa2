//! Gathers the collector's batches into intervals that stand by themselves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use caliper_collect::{Batch, Boundary, next_boundary};
use caliper_database::store::Interval;
use caliper_database::store::rows::{Names, Row, Subject, Task};
use caliper_model::{
    Cgroup, CgroupId, Frame, Micros, Module, Note, Run, RunEvent, Sample, Stack, StackId,
    StackStatus, Thread, ThreadId,
};
use caliper_plan::{Continuous, Plan};
use log::Level;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::names::FrameNames;
use super::processes::Processes;
use super::{Settings, journal};

pub struct Recorder {
    continuous: Continuous,
    /// What all intervals have in common, with the start of this one and the events' totals so far.
    run: Run,
    /// The totals at its start.
    before: Vec<RunEvent>,
    number: u64,
    rows: Rows,
    notes: BTreeMap<String, Note>,
    /// The kinds of the last interval's notes, which need not be logged again.
    logged: BTreeSet<String>,
    names: FrameNames,
    processes: Processes,
    cgroups: FxHashMap<CgroupId, Cgroup>,
}

#[derive(Default)]
struct Rows {
    samples: Vec<Sample>,
    stacks: FxHashMap<StackId, Stack>,
    threads: FxHashMap<ThreadId, Thread>,
}

/// From an ID to the place in a list that its item has been given.
#[derive(Default)]
struct Places(FxHashMap<u32, u32>);

impl Places {
    fn of<T>(
        &mut self,
        id: u32,
        list: &mut Vec<T>,
        make: impl FnOnce(u32) -> Option<T>,
    ) -> Option<u32> {
        if let Some(&place) = self.0.get(&id) {
            return Some(place);
        }
        let place = list.len() as u32;
        list.push(make(place)?);
        self.0.insert(id, place);
        Some(place)
    }
}

impl Recorder {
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
            before: Vec::new(),
            number: 0,
            rows: Rows::default(),
            notes: BTreeMap::new(),
            logged: BTreeSet::new(),
            names: FrameNames::new(settings.continuous),
            processes: Processes::new(),
            cgroups: FxHashMap::default(),
        }
    }

    /// Gives how many of its samples have whole stacks.
    pub fn add(&mut self, batch: Batch) -> u64 {
        let (own, new) = (&mut self.rows, batch.rows);
        self.names.add(batch.places);
        (own.stacks).extend(new.stacks.into_iter().map(|it| (it.id, it)));
        (own.threads).extend(new.threads.into_iter().map(|it| (it.id, it)));
        (self.cgroups).extend(new.cgroups.into_iter().map(|it| (it.id, it)));
        (new.processes.into_iter()).for_each(|it| self.processes.update(it));
        (self.notes).extend(batch.notes.into_iter().map(|it| (it.kind.clone(), it)));
        (self.run.events, self.run.end) = (batch.events, batch.time);
        let stacks = new
            .samples
            .iter()
            .filter_map(|it| own.stacks.get(&it.stack));
        let whole = stacks
            .filter(|it| it.status == StackStatus::Complete)
            .count();
        own.samples.extend(new.samples);
        whole as u64
    }

    /// Since the agent started.
    pub fn totals(&self) -> &[RunEvent] {
        &self.run.events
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
        Boundary { end, next_start }
    }

    /// `None` if it was over before sampling began.
    pub fn close(
        &mut self,
        boundary: Boundary,
        notes: impl Iterator<Item = Note>,
    ) -> Option<Result<Interval>> {
        let notes = self.names.settle().into_iter().chain(notes);
        self.notes.extend(notes.map(|it| (it.kind.clone(), it)));
        let (start, rows) = (self.run.start, std::mem::take(&mut self.rows));
        let interval = (start < boundary.end).then(|| {
            let run = self.describe(boundary.end);
            self.number += 1;
            (self.spell(run, rows)).context("a sample lacks its names, which is a bug in Caliper")
        });
        self.run.start = boundary.next_start + (start - boundary.end).max(0);
        self.names.end_interval();
        let in_use: FxHashSet<CgroupId> = self.processes.cgroups().collect();
        self.cgroups.retain(|id, _| in_use.contains(id));
        interval
    }

    fn describe(&mut self, end: Micros) -> Run {
        let mut run = Run {
            end,
            ..self.run.clone()
        };
        let before = std::mem::replace(&mut self.before, run.events.clone());
        for (event, before) in run.events.iter_mut().zip(&before) {
            event.combine(before, u64::saturating_sub);
        }
        run.notes
            .extend(std::mem::take(&mut self.notes).into_values());
        for note in run
            .notes
            .iter()
            .filter(|it| !self.logged.contains(&it.kind))
        {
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

    fn spell(&mut self, run: Run, mut rows: Rows) -> Option<Interval> {
        let mut names = Names {
            events: Vec::from_iter(run.events.iter().map(|it| (it.name.clone(), it.unit))),
            ..Names::default()
        };
        let [mut tasks, mut cgroups, mut stacks, mut frames, mut modules] =
            std::array::from_fn(|_| Places::default());
        let mut cgroup = |id: Option<CgroupId>| {
            let row = self.cgroups.get(&id?)?;
            cgroups.of(row.id, &mut names.cgroups, |id| {
                Some(Cgroup { id, ..row.clone() })
            })
        };
        let mut frame = |id: &u32| {
            frames.of(*id, &mut names.frames, |place| {
                let (frame, module) = self.names.get(*id)?;
                let copy = |id| {
                    Some(Module {
                        id,
                        ..module.clone()
                    })
                };
                Some(Frame {
                    id: place,
                    module: modules.of(module.id, &mut names.modules, copy)?,
                    ..frame.clone()
                })
            })
        };
        let mut samples = Vec::with_capacity(rows.samples.len());
        for sample in rows.samples {
            let task = tasks.of(sample.thread, &mut names.tasks, |_| {
                let thread = rows.threads.remove(&sample.thread)?;
                let (process_id, process) = self.processes.sampled(thread.process)?;
                Some(Task {
                    process_id,
                    pid: process.pid,
                    process: process.name.clone(),
                    tid: thread.tid,
                    thread: thread.name,
                })
            })?;
            let stack = stacks.of(sample.stack, &mut names.stacks, |id| {
                let Stack { frames, status, .. } = rows.stacks.remove(&sample.stack)?;
                let frames = frames.iter().map(&mut frame).collect::<Option<_>>()?;
                Some(Stack { id, frames, status })
            })?;
            samples.push(Row {
                // A sample from the middle of an exec waits for its end, and may so miss its interval.
                time: sample.time.clamp(run.start, run.end - 1),
                subject: Subject {
                    event: sample.event.into(),
                    task,
                    cgroup: cgroup(sample.cgroup),
                    state: sample.state,
                    stack,
                },
                count: 1,
                weight: sample.weight,
                cpu_ns: sample.cpu_ns,
                cpu: sample.cpu,
            });
        }
        let mut images = self.processes.end_interval();
        for image in &mut images {
            image.process.cgroup = cgroup(image.process.cgroup);
        }
        Some(Interval {
            number: self.number,
            run,
            names,
            samples,
            images,
        })
    }
}
