//! A store's rows in memory, where each distinct thing is held once.

use std::ops::Range;

use anyhow::Result;
use caliper_model::{Cgroup, Frame, Micros, Module, Process, Run, Stack, ThreadState, Unit};

use super::layout::Table;
use super::{FORMAT_VERSION, processes, runs, sample_encoder};
use crate::parquet::Encoder;

/// Stands for the CPU of a row that was rolled up.
pub const NO_CPU: u32 = u32::MAX;

/// What rows point to. Every ID is an index into its list.
#[derive(Default)]
pub struct Names {
    pub events: Vec<(String, Unit)>,
    pub tasks: Vec<Task>,
    pub cgroups: Vec<Cgroup>,
    pub modules: Vec<Module>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<Stack>,
}

/// A thread, with its process.
#[derive(Clone)]
pub struct Task {
    pub process_id: i64,
    pub pid: u32,
    pub process: String,
    pub tid: u32,
    pub thread: String,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub time: Micros,
    pub subject: Subject,
    pub count: u64,
    pub weight: u64,
    pub cpu_ns: Option<u64>,
    pub cpu: u32,
}

/// What the samples have in common that are rolled up into one row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub event: u32,
    pub task: u32,
    pub cgroup: Option<u32>,
    pub state: ThreadState,
    pub stack: u32,
}

/// A process image during one interval.
#[derive(Clone)]
pub struct Image {
    /// The key in the whole store, in place of the IDs in `process`.
    pub id: i64,
    pub parent: Option<i64>,
    /// Its CPU time is only that of the interval.
    pub process: Process,
}

impl Image {
    /// Takes in a later row of the same image.
    pub fn absorb(&mut self, mut later: Self) {
        let (old, new) = (&self.process, &mut later.process);
        let cpu_ns = [old.cpu_ns, new.cpu_ns].into_iter().flatten();
        new.cpu_ns = cpu_ns.reduce(u64::saturating_add);
        new.max_rss = old.max_rss.max(new.max_rss);
        *self = later;
    }
}

/// All that an agent stores of one interval.
#[derive(Default)]
pub struct Interval {
    /// Its place among the agent's.
    pub number: u64,
    pub run: Run,
    pub names: Names,
    pub samples: Vec<Row>,
    pub images: Vec<Image>,
}

impl Interval {
    pub fn time(&self) -> Range<Micros> {
        self.run.start..self.run.end
    }

    /// Its files, by [`Table`].
    pub fn encode(mut self) -> Result<[Vec<u8>; Table::ALL.len()]> {
        let (Run { host, start, .. }, names) = (&self.run, &self.names);
        Ok([
            sample_encoder::encode(host, names, &mut self.samples, Effort::LEAST)?,
            processes::encode(host, *start, names, &self.images)?,
            runs::encode(&[(self.number, self.run)])?,
        ])
    }
}

/// How much time and memory go into making a file small.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// For `samples`: the frames of all the stacks in a row group.
    pub frames_in_group: usize,
    level: i32,
}

impl Effort {
    /// The agent's.
    pub const LEAST: Self = Self {
        frames_in_group: 1 << 15,
        level: 1,
    };
    /// For a rollup, which is kept for long.
    pub const MOST: Self = Self {
        frames_in_group: 1 << 20,
        level: 6,
    };

    /// Each push becomes a row group.
    pub fn encoder(self) -> Encoder {
        Encoder::labelled(
            "caliper.store_format",
            FORMAT_VERSION.to_string(),
            self.level,
        )
    }
}
