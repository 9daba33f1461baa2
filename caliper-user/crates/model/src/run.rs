//! The description of a run, which the manifest holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::heap::RunHeap;
use crate::named_values;
use crate::probes::RunProbes;
use crate::rows::Micros;
use crate::tally::Tally;

named_values!(Unit: Events = "events", Ns = "ns", Bytes = "bytes");

/// The run so far. Each commit replaces the previous description.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub host: String,
    pub kernel: String,
    pub arch: String,
    pub caliper_version: String,
    pub measurement: String,
    pub target: RunTarget,
    pub start: Micros,
    pub end: Micros,
    /// False while the run lasts, and so for good if Caliper was killed.
    pub finished: bool,
    /// The `--unwind` mode, or `None` if the measurement takes no stacks.
    pub unwind: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Empty if the measurement only counts.
    pub events: Vec<RunEvent>,
    #[serde(default)]
    pub counters: Vec<RunCounter>,
    #[serde(default)]
    pub repeat: Option<Repeat>,
    /// `None` unless the measurement is a precise one.
    #[serde(default)]
    pub probes: Option<RunProbes>,
    /// `None` unless it is a heap profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<RunHeap>,
    pub notes: Vec<Note>,
    /// For a run that was read from a store: what it is the sum of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intervals: Vec<Interval>,
}

impl Run {
    /// The label that names the file which a run was read from.
    pub const FILE_LABEL: &str = "file";

    /// What took its samples: `ebpf`, `perf`, or another tool, whose `file` was read.
    pub fn collector(&self) -> &'static str {
        let has = |kind| self.notes.iter().any(|note| note.kind == kind);
        if has(Note::IMPORTED) {
            "file"
        } else if has(Note::PERF_COLLECTOR) {
            "perf"
        } else {
            "ebpf"
        }
    }

    /// Whether it has a launched program from start to end, as opposed to a stretch of time.
    pub fn has_whole_program(&self) -> bool {
        self.target.exit_status.is_some()
            || self
                .notes
                .iter()
                .any(|note| note.kind == Note::PROGRAM_ENDED)
    }

    /// The name of the other tool's file that it was read from.
    pub fn file(&self) -> Option<&String> {
        (self.labels.get(Self::FILE_LABEL)).filter(|_| self.collector() == "file")
    }

    /// Whether each thread had events of its own, and so started with a whole period to go.
    pub fn follows_threads(&self) -> bool {
        self.collector() == "perf" && !self.target.system_wide
    }

    /// A run for each of its intervals, or else itself.
    pub fn by_interval(&self) -> impl Iterator<Item = Self> {
        let mut whole = self.clone();
        whole.intervals = Vec::new();
        let own = self.intervals.is_empty().then(|| whole.clone());
        let run = move |interval: &Interval| Self {
            start: interval.start,
            end: interval.end,
            events: interval.events.clone(),
            notes: interval.notes.clone(),
            ..whole.clone()
        };
        self.intervals.iter().map(run).chain(own)
    }
}

/// One of an agent's intervals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    pub start: Micros,
    pub end: Micros,
    /// The time that all of its samples have, if they were rolled up.
    pub rolled_up_at: Option<Micros>,
    pub events: Vec<RunEvent>,
    pub notes: Vec<Note>,
}

/// An event that was counted exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunCounter {
    pub name: String,
    pub unit: Unit,
}

/// A run's place among those of one `--repeat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// From 1.
    pub number: u32,
    pub of: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunTarget {
    /// The launched command, or nothing.
    pub command: Vec<String>,
    /// The launched command's exit status, if it ended during the run.
    pub exit_status: Option<i32>,
    /// The processes attached to.
    pub pids: Vec<u32>,
    pub system_wide: bool,
    /// The cgroup, process and thread filters, each as it was typed (`--cgroup /a`).
    pub filters: Vec<String>,
}

/// One sampled event, and what became of each time it fired.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunEvent {
    pub name: String,
    pub unit: Unit,
    #[serde(default)]
    pub kind: EventKind,
    /// The name of its phase, if the run had several.
    #[serde(default)]
    pub phase: Option<String>,
    /// The event that this one is a share of, as misses are of loads.
    #[serde(default)]
    pub rate_of: Option<String>,
    /// perf's `precise_ip`.
    #[serde(default)]
    pub precise: u8,
    #[serde(default)]
    pub data_addresses: bool,
    /// Waits under the period are sampled, and not only totalled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub samples_short_waits: bool,
    /// The mean period asked for, and the most that a drawn one differs from it. For waits, the
    /// length from which each one is kept.
    pub period: u64,
    pub variation: u64,
    pub active_ns: u64,
    pub cpus: u32,
    /// The event's own count over all CPUs. The weights of the tallies below add up to it, but for
    /// less than one period each time the event was opened on a CPU. Those of allocations only
    /// estimate it.
    pub count: u64,
    /// Stored as samples.
    pub kept: Tally,
    /// Taken, but the ring buffer was full.
    pub lost: Tally,
    /// Due while the target ran, but never delivered by the kernel. For events that follow threads,
    /// also what each had counted towards its next sample when it ended.
    pub missed: Tally,
    pub idle: Tally,
    /// Of processes or threads that the filters reject, and short waits if those are not sampled.
    pub filtered: Tally,
    /// Of processes outside Caliper's PID namespace.
    pub outside: Tally,
    /// Kept samples whose stack was walked wholly in the kernel.
    pub kernel_walked: u64,
}

/// From this `precise_ip` on, a sample is at the instruction that caused it.
pub const EXACT: u8 = 2;

type Field = fn(&mut RunEvent) -> &mut u64;

impl RunEvent {
    /// The figures of an event that add up over intervals, by column.
    pub const TOTALS: [(&str, Field); 15] = [
        ("active_ns", |event| &mut event.active_ns),
        ("event_count", |event| &mut event.count),
        ("samples", |event| &mut event.kept.samples),
        ("weight", |event| &mut event.kept.weight),
        ("kernel_walked", |event| &mut event.kernel_walked),
        ("lost", |event| &mut event.lost.samples),
        ("lost_weight", |event| &mut event.lost.weight),
        ("missed", |event| &mut event.missed.samples),
        ("missed_weight", |event| &mut event.missed.weight),
        ("idle", |event| &mut event.idle.samples),
        ("idle_weight", |event| &mut event.idle.weight),
        ("filtered", |event| &mut event.filtered.samples),
        ("filtered_weight", |event| &mut event.filtered.weight),
        ("outside", |event| &mut event.outside.samples),
        ("outside_weight", |event| &mut event.outside.weight),
    ];

    /// Another event has at most a modifier after a colon, or else is spelt in capitals.
    pub fn is_tracepoint(&self) -> bool {
        let is_name =
            |(_, rest): (&str, &str)| rest.len() > 2 && rest.starts_with(char::is_lowercase);
        self.name.split_once(':').is_some_and(is_name)
    }

    /// Combines each of its totals with the same one of `other`.
    pub fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        let mut other = other.clone();
        for (_, field) in Self::TOTALS {
            *field(self) = with(*field(self), *field(&mut other));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A perf event or an allocation, which samples the thread that is running.
    #[default]
    Perf,
    /// A look at every thread, whatever its state.
    WallClock,
    /// One sample for each time that a thread was off the CPU.
    Waits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Events,
    #[default]
    Ns,
    Bytes,
}

/// Something lost, cut short, scaled or substituted, which every report shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// A stable name in snake case, such as `debug_file_mismatch`.
    pub kind: String,
    /// What happened and what to do about it. May hold untrusted names.
    pub message: String,
    /// Warnings also go to stderr when they arise.
    pub warning: bool,
}

impl Note {
    /// The kinds that every run of the perf collector has, and every run that was read from a file.
    pub const PERF_COLLECTOR: &str = "perf_collector";
    pub const IMPORTED: &str = "imported";
    /// It stands for the exit status, which perf does not record.
    pub const PROGRAM_ENDED: &str = "program_ended";
    /// A heap profile could not see into some heap, or see some blocks freed.
    pub const HEAP_UNSEEN: &str = "heap_unseen";
    pub const FREES_UNSEEN: &str = "frees_unseen";

    pub fn info(kind: &str, message: impl Into<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            message: message.into(),
            warning: false,
        }
    }

    pub fn warning(kind: &str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::info(kind, message)
        }
    }
}
