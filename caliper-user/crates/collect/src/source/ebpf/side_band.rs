//! perf's records of executable mappings and execs, from every CPU.
//!
//! These events are never scoped to a cgroup: a process may map a file while it is outside.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use caliper_base::text;
use caliper_plan::{Plan, Unwind};
use caliper_sys::cpus;
use caliper_sys::perf::{self, PerfEvent, Watched, unless_offline};
use caliper_sys::perf_buffer::{LONGEST_SIDE_BAND, ONE_MAPPING, PerfBuffer};
use caliper_sys::procfs::Region;

use crate::event::{Kind, ProcessEvent};
use crate::source::perf_records::{self, Layout};

/// About 2,000 mappings for each CPU, and within what an unprivileged user may lock.
const BUFFER_BYTES: usize = 256 << 10;

/// An event, or a mapping whose file has yet to be opened.
pub enum Record {
    Event(Kind),
    Mmap { pid: u32, tid: u32, region: Region },
}

pub const LOST: Record = Record::Event(Kind::Process(ProcessEvent::Lost));

pub struct SideBand {
    buffers: Vec<PerfBuffer>,
    wake_bytes: u32,
}

impl SideBand {
    /// The events are disabled.
    pub fn open(plan: &Plan) -> Result<Self> {
        // Most processes never get one of the agent's few samples. The first that one does get is a
        // copy, which wakes the reader in time to open its files.
        let is_lazy = plan.continuous.is_some() && plan.unwind == Unwind::Auto;
        Self::waking_for(if is_lazy {
            BUFFER_BYTES as u32 / 4
        } else {
            ONE_MAPPING
        })
    }

    /// For the CPUs that are online now.
    pub fn open_anew(&self) -> Result<Self> {
        Self::waking_for(self.wake_bytes)
    }

    fn waking_for(wake_bytes: u32) -> Result<Self> {
        let (mut buffers, attributes) = (Vec::new(), perf::waking(perf::side_band(), wake_bytes));
        for cpu in cpus::online()? {
            let event = PerfEvent::open_for(attributes, Watched::All(None), Some(cpu));
            let buffer =
                unless_offline(event.and_then(|event| PerfBuffer::map(event, BUFFER_BYTES)));
            buffers.extend(buffer.with_context(|| format!("cannot follow mappings on CPU {cpu}"))?);
        }
        Ok(Self {
            buffers,
            wake_bytes,
        })
    }

    pub fn enable(&self) -> Result<()> {
        let mut buffers = self.buffers.iter();
        Ok(buffers.try_for_each(|buffer| buffer.event.enable())?)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.buffers.iter().map(|buffer| buffer.event.as_fd())
    }

    /// Adds each record with its time.
    pub fn drain(&mut self, records: &mut Vec<(u64, Record)>) {
        let layout = Layout::of(&perf::side_band());
        for buffer in &mut self.buffers {
            let mut time_ns = 0;
            let overflowed = buffer.drain(LONGEST_SIDE_BAND, |kind, flags, body| {
                if let Some(decoded) = layout.decode(kind, flags, body) {
                    time_ns = decoded.0;
                    records.extend(select(decoded.1).map(|record| (time_ns, record)));
                }
            });
            if overflowed {
                records.push((time_ns, LOST));
            }
        }
    }
}

/// A process outside our PID namespace has the ID 0.
fn select(record: perf_records::Record) -> Option<Record> {
    match record {
        perf_records::Record::Lost(_) => Some(LOST),
        perf_records::Record::Name {
            thread: (pid @ 1.., _),
            name,
            is_exec: true,
        } => {
            let name = text::from_bytes(&name);
            let began = ProcessEvent::ExecBegan { pid, name };
            Some(Record::Event(Kind::Process(began)))
        }
        perf_records::Record::Mmap(mmap) => {
            let ((pid, tid), region) = (mmap.thread, mmap.region);
            (pid != 0).then_some(Record::Mmap { pid, tid, region })
        }
        _ => None,
    }
}
