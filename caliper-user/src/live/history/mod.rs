//! What the screen knows of the run: sums of samples, and the names that they refer to. Its memory
//! is bounded, however long the run lasts.

pub mod functions;
mod rows;
pub mod stacks;
pub mod sums;

use std::collections::VecDeque;
use std::sync::Arc;

use caliper_model::{CgroupId, HostReading, ProcessId, Run, Segment, ThreadState};
use caliper_profile::host::HostTotals;
use caliper_profile::runtimes::frames::Frames;
use rows::{NEWEST, Rows};
use rustc_hash::FxHashSet;
use stacks::Stacks;
use sums::{Cells, Context, RECENT, Sums};

/// Old names are looked for after this many new rows, or frames of new stacks in sixteens.
const TRIM_AFTER: usize = 1 << 16;

pub struct Process {
    pub pid: u32,
    pub name: Arc<str>,
    pub has_ended: bool,
}

pub struct Cgroup {
    pub path: Arc<str>,
    /// Its pod or its container, if it has one.
    pub workload: String,
}

pub struct History {
    /// As of the last slice.
    pub run: Run,
    pub stacks: Stacks,
    pub processes: Rows<Process>,
    pub cgroups: Rows<Cgroup>,
    threads: Rows<ProcessId>,
    /// The samples since the last slice.
    open: Cells,
    sums: Sums,
    paused: Option<Sums>,
    /// The latest ones, a second apart.
    readings: VecDeque<HostReading>,
    new_rows: usize,
}

impl History {
    pub fn new(run: Run, frames: Frames) -> Self {
        Self {
            run,
            stacks: Stacks::new(frames),
            processes: Rows::default(),
            cgroups: Rows::default(),
            threads: Rows::default(),
            open: Cells::default(),
            sums: Sums::default(),
            paused: None,
            readings: VecDeque::new(),
            new_rows: 0,
        }
    }

    /// Those to show.
    pub fn sums(&self) -> &Sums {
        self.paused.as_ref().unwrap_or(&self.sums)
    }

    /// The host's context in the last seconds.
    pub fn host(&self) -> HostTotals {
        let mut host = HostTotals::default();
        (self.readings.iter()).for_each(|reading| host.add(&self.run.host, reading.clone()));
        host
    }

    /// Samples go on being summed during a pause.
    pub fn set_paused(&mut self, is_paused: bool) {
        if is_paused != self.paused.is_some() {
            self.paused = is_paused.then(|| self.sums.clone());
        }
    }

    pub fn add(&mut self, rows: &Segment) {
        self.stacks.add(rows);
        self.readings.extend(rows.host.iter().cloned());
        (self.readings).drain(..self.readings.len().saturating_sub(RECENT));
        for row in &rows.processes {
            let process = Process {
                pid: row.pid,
                name: row.name.as_str().into(),
                has_ended: row.end.is_some(),
            };
            self.processes.insert(row.id, process);
        }
        for row in &rows.cgroups {
            let workload = match (&row.namespace, &row.pod, &row.container) {
                (Some(namespace), Some(pod), _) => format!("{namespace}/{pod}"),
                (_, Some(name), _) | (_, _, Some(name)) => name.clone(),
                _ => String::new(),
            };
            let path = row.path.as_str().into();
            self.cgroups.insert(row.id, Cgroup { path, workload });
        }
        for row in &rows.threads {
            self.threads.insert(row.id, row.process);
        }
        for sample in &rows.samples {
            let context = Context {
                event: sample.event,
                cgroup: sample.cgroup,
                process: self.threads.get(sample.thread).copied(),
                stack: Some(sample.stack),
                is_running: sample.state == ThreadState::Running,
            };
            *self.open.entry(context).or_default() += sample.tally();
        }
        let stacks = rows.stacks.iter().map(|row| row.frames.len().div_ceil(16));
        self.new_rows += stacks.sum::<usize>() + rows.frames.len() + rows.modules.len();
        self.new_rows += rows.processes.len() + rows.threads.len() + rows.cgroups.len();
    }

    /// Ends a slice.
    pub fn publish(&mut self, run: &Run) {
        self.run = run.clone();
        (self.sums).push(std::mem::take(&mut self.open), run.end - run.start);
        if self.new_rows >= TRIM_AFTER {
            self.trim(NEWEST);
        }
    }

    /// Drops the rows that no sum refers to, but for the `newest` of each kind.
    pub fn trim(&mut self, newest: usize) {
        self.new_rows = 0;
        let used = |id: fn(&Context) -> Option<u32>| -> FxHashSet<u32> {
            let sums = self.paused.iter().chain([&self.sums]);
            sums.flat_map(Sums::contexts).filter_map(id).collect()
        };
        let (stacks, processes) = (used(|at| at.stack), used(|at| at.process));
        let cgroups: FxHashSet<CgroupId> = used(|at| at.cgroup);
        self.stacks.trim(&stacks, newest);
        self.threads.trim((newest, 1), |_| 0, |_, _| false);
        (self.cgroups).trim((newest, 1), |_| 0, |id, _| cgroups.contains(&id));
        let is_used = |id, process: &Process| !process.has_ended || processes.contains(&id);
        self.processes.trim((newest, 1), |_| 0, is_used);
    }
}
