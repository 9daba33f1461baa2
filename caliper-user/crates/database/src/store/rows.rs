//! A store's rows in memory, where each distinct thing is held once.

use caliper_model::{Cgroup, Frame, Micros, Module, Process, Stack, ThreadState, Unit};

use super::layout::FORMAT_VERSION;
use crate::parquet::Encoder;

/// Stands for the CPU of a row that was rolled up.
pub use caliper_model::NO_CPU;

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
    /// Merges in a later row of the same image.
    pub fn merge(&mut self, mut later: Self) {
        let old = &self.process;
        let new = &mut later.process;
        let cpu_ns = [old.cpu_ns, new.cpu_ns].into_iter().flatten();
        new.cpu_ns = cpu_ns.reduce(u64::saturating_add);
        new.max_rss = old.max_rss.max(new.max_rss);
        *self = later;
    }
}

/// How much time and memory go into making a file small.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// For `samples`: about the memory that it takes to encode a row group.
    pub bytes_in_group: usize,
    level: i32,
}

impl Effort {
    /// The agent's.
    pub const LEAST: Self = Self {
        bytes_in_group: 3 << 20,
        level: 1,
    };
    /// For a rollup, which is kept for long.
    pub const MOST: Self = Self {
        bytes_in_group: 128 << 20,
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
