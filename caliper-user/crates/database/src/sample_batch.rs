//! Stored samples as they are read: a row group at a time, and only the columns that matter.

use anyhow::{Context, Result};
use caliper_model::*;

use super::columns::Fields;

/// Which of the optional columns to read.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    time_and_cpu: bool,
    waits: bool,
    data: bool,
}

impl Wanted {
    pub fn of(run: &Run, time_and_cpu: bool) -> Self {
        Self {
            time_and_cpu,
            waits: run
                .events
                .iter()
                .any(|event| event.kind == EventKind::Waits),
            data: run.events.iter().any(|event| event.data_addresses),
        }
    }

    pub fn columns(self) -> Vec<&'static str> {
        let groups = [
            (self.time_and_cpu, "time cpu"),
            (
                true,
                "event count weight cpu_ns state thread_id cgroup_id stack_id",
            ),
            (self.waits, "reason waker_pid waker_tid clipped"),
            (
                self.waits,
                "uninterruptible killed object_id waker_process_id waker_stack_id held_ns sampled_ns",
            ),
            (self.data, "data_id"),
        ];
        let wanted = groups.into_iter().filter(|(wanted, _)| *wanted);
        wanted.flat_map(|(_, names)| names.split(' ')).collect()
    }
}

/// Samples, column by column.
#[derive(Debug, Default)]
pub struct SampleBatch {
    /// Empty unless asked for, like `cpu`.
    pub time: Vec<Micros>,
    pub cpu: Vec<u32>,
    pub event: Vec<u32>,
    pub count: Vec<u64>,
    pub weight: Vec<u64>,
    pub cpu_ns: Vec<Option<u64>>,
    pub state: Vec<ThreadState>,
    pub thread: Vec<ThreadId>,
    pub cgroup: Vec<Option<CgroupId>>,
    pub stack: Vec<StackId>,
    /// Empty unless the run has an event of waits.
    pub wait: Vec<Option<Wait>>,
    /// Whether each of those held no work up. It is not stored, so it is empty until a reader fills it.
    pub idle: Vec<bool>,
    /// Empty unless the run has an event with data addresses.
    pub data: Vec<Option<DataId>>,
}

impl SampleBatch {
    pub fn len(&self) -> usize {
        self.stack.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    /// Keeps the samples whose entry in `keep` is true.
    pub fn retain(&mut self, keep: &[bool]) {
        fn retain<T>(column: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            column.retain(|_| keep.next() == Some(&true));
        }
        if !keep.contains(&false) {
            return;
        }
        retain(&mut self.time, keep);
        retain(&mut self.cpu, keep);
        retain(&mut self.event, keep);
        retain(&mut self.count, keep);
        retain(&mut self.weight, keep);
        retain(&mut self.cpu_ns, keep);
        retain(&mut self.state, keep);
        retain(&mut self.thread, keep);
        retain(&mut self.cgroup, keep);
        retain(&mut self.stack, keep);
        retain(&mut self.wait, keep);
        retain(&mut self.idle, keep);
        retain(&mut self.data, keep);
    }

    pub(super) fn decode(fields: &Fields, wanted: Wanted) -> Result<Self> {
        let states = fields.integers::<usize>("state")?.into_iter();
        let states: Option<_> = states
            .map(|code| ThreadState::ALL.get(code).copied())
            .collect();
        let mut batch = Self {
            event: fields.integers("event")?,
            count: fields.integers("count")?,
            weight: fields.integers("weight")?,
            cpu_ns: fields.maybe_integers("cpu_ns")?,
            state: states.context("column state has a value out of range")?,
            thread: fields.integers("thread_id")?,
            cgroup: fields.maybe_integers("cgroup_id")?,
            stack: fields.integers("stack_id")?,
            ..Self::default()
        };
        if wanted.time_and_cpu {
            batch.time = fields.times("time")?;
            batch.cpu = fields.integers("cpu")?;
        }
        if wanted.waits {
            batch.wait = decode_waits(fields, &batch.count)?;
        }
        if wanted.data {
            batch.data = fields.maybe_integers("data_id")?;
        }
        Ok(batch)
    }
}

fn decode_waits(fields: &Fields, counts: &[u64]) -> Result<Vec<Option<Wait>>> {
    let pid = fields.maybe_integers("waker_pid")?;
    let tid = fields.maybe_integers("waker_tid")?;
    let clipped = fields.maybe_integers::<u8>("clipped")?;
    let later = |name| fields.or_default(name, Fields::maybe_integers::<u32>);
    let (uninterruptible, object) = (later("uninterruptible")?, later("object_id")?);
    let (process, stack) = (later("waker_process_id")?, later("waker_stack_id")?);
    let held_ns = fields.or_default("held_ns", Fields::maybe_integers)?;
    let (killed, sampled_ns) = (later("killed")?, later("sampled_ns")?);
    let wait = |index: usize, code: usize| {
        let reason = WaitReason::ALL.get(code);
        Ok(Wait {
            reason: *reason.context("column reason has a value out of range")?,
            waker: pid[index].zip(tid[index]),
            clipped: clipped[index] == Some(1),
            is_uninterruptible: uninterruptible[index] == Some(1),
            was_killed: killed[index] == Some(1),
            object: object[index],
            waker_process: process[index],
            waker_stack: stack[index],
            held_ns: held_ns[index],
            sampled: sampled_ns[index].map(|length_ns| SampledWait {
                length_ns,
                waits: counts[index].try_into().unwrap_or(u32::MAX),
            }),
        })
    };
    let codes = fields.maybe_integers("reason")?.into_iter().enumerate();
    codes
        .map(|(index, code)| code.map(|code| wait(index, code)).transpose())
        .collect()
}
