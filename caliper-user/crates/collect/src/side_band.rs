//! perf's records of executable mappings and execs, from every CPU.
//!
//! These events are never scoped to a cgroup: a process may map a file while it is outside.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use caliper_plan::{Plan, Unwind};
use caliper_sys::cpus;
use caliper_sys::perf::{PerfEvent, unless_offline};
use caliper_sys::perf_buffer::PerfBuffer;
use caliper_sys::procfs::Region;
use perf_event_open_sys::bindings as abi;

use super::event::{Event, What, c_string, split};

/// About 2,000 mappings for each CPU, and within what an unprivileged user may lock.
const BUFFER_BYTES: usize = 256 << 10;
/// Less than the shortest record of a mapping.
const ONE_MAPPING: u32 = 88;

pub struct SideBand {
    pub buffers: Vec<PerfBuffer>,
    wake_bytes: u32,
}

impl SideBand {
    /// The events are disabled.
    pub fn open(plan: &Plan) -> Result<Self> {
        // Most processes never get one of the agent's few samples. The first that one does get is a
        // copy, which wakes the reader in time to open its files.
        match plan.continuous.is_some() && plan.unwind == Unwind::Auto {
            true => Self::waking_for(BUFFER_BYTES as u32 / 4),
            false => Self::waking_for(ONE_MAPPING),
        }
    }

    /// For the CPUs that are online now.
    pub fn open_anew(&self) -> Result<Self> {
        Self::waking_for(self.wake_bytes)
    }

    fn waking_for(wake_bytes: u32) -> Result<Self> {
        let mut buffers = Vec::new();
        for cpu in cpus::online()? {
            let event = PerfEvent::side_band(cpu, wake_bytes);
            let buffer = unless_offline(event.and_then(|it| PerfBuffer::map(it, BUFFER_BYTES)));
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

    pub fn drain(&mut self, events: &mut Vec<Event>) {
        for buffer in &mut self.buffers {
            let mut time_ns = 0;
            let overflowed = buffer.drain(|kind, flags, body| {
                // Every record ends in its time.
                time_ns = body
                    .last_chunk()
                    .map_or(time_ns, |t| u64::from_ne_bytes(*t));
                events.extend(decode(kind, flags, body).map(|what| Event { time_ns, what }));
            });
            if overflowed {
                let what = What::Gap;
                events.push(Event { time_ns, what });
            }
        }
    }
}

fn decode(kind: u32, flags: u16, body: &[u8]) -> Option<What> {
    let ([pid, tid], rest) = split::<[u32; 2]>(body)?;
    match kind {
        abi::PERF_RECORD_LOST => Some(What::Gap),
        // A process outside our PID namespace.
        _ if pid == 0 => None,
        abi::PERF_RECORD_COMM if u32::from(flags) & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            let name = c_string(rest).to_vec();
            Some(What::ExecBegan { pid, name })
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
                path: OsStr::from_bytes(c_string(path)).into(),
            };
            Some(What::Region { pid, tid, region })
        }
        _ => None,
    }
}
