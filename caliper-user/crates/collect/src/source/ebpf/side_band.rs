//! perf's records of executable mappings and execs, from every CPU.
//!
//! These events are never scoped to a cgroup: a process may map a file while it is outside.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use caliper_base::text;
use caliper_plan::{Plan, Unwind};
use caliper_sys::cpus;
use caliper_sys::perf::{PerfEvent, unless_offline};
use caliper_sys::perf_buffer::PerfBuffer;
use caliper_sys::procfs::Region;
use perf_event_open_sys::bindings as abi;

use super::split::split;
use crate::event::{Kind, ProcessEvent, until_zero};

/// About 2,000 mappings for each CPU, and within what an unprivileged user may lock.
const BUFFER_BYTES: usize = 256 << 10;
/// Less than the shortest record of a mapping.
const ONE_MAPPING: u32 = 88;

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
        let mut buffers = Vec::new();
        for cpu in cpus::online()? {
            let event = PerfEvent::side_band(cpu, wake_bytes);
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
        for buffer in &mut self.buffers {
            let mut time_ns = 0;
            let overflowed = buffer.drain(|kind, flags, body| {
                // Every record ends in its time.
                time_ns = body
                    .last_chunk()
                    .map_or(time_ns, |t| u64::from_ne_bytes(*t));
                records.extend(decode(kind, flags, body).map(|record| (time_ns, record)));
            });
            if overflowed {
                records.push((time_ns, LOST));
            }
        }
    }
}

fn decode(kind: u32, flags: u16, body: &[u8]) -> Option<Record> {
    let ([pid, tid], rest) = split::<[u32; 2]>(body)?;
    match kind {
        abi::PERF_RECORD_LOST => Some(LOST),
        // A process outside our PID namespace.
        _ if pid == 0 => None,
        abi::PERF_RECORD_COMM if u32::from(flags) & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            let name = text::from_bytes(until_zero(rest));
            Some(Record::Event(Kind::Process(ProcessEvent::ExecBegan {
                pid,
                name,
            })))
        }
        abi::PERF_RECORD_MMAP2 => {
            let ([start, length, offset], rest) = split::<[u64; 3]>(rest)?;
            let ([major, minor], rest) = split::<[u32; 2]>(rest)?;
            let ([inode, _generation, _protection], path) = split::<[u64; 3]>(rest)?;
            let region = Region {
                range: start..start.checked_add(length)?,
                offset,
                device: (major, minor),
                inode,
                path: OsStr::from_bytes(until_zero(path)).into(),
            };
            Some(Record::Mmap { pid, tid, region })
        }
        _ => None,
    }
}
