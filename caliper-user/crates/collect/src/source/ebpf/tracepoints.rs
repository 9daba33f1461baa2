//! A sampled tracepoint. One perf event holds its program, which then runs on every CPU.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use aya::Ebpf;
use caliper_common::config::{cookie, window};
use caliper_plan::Sampler;
use caliper_sys::bpf;
use caliper_sys::perf::{PerfEvent, Sampled};

use super::object::descriptor;
use super::windows::Windows;

pub const PROGRAM: &str = "sample_tracepoint";

pub struct Tracepoint {
    index: usize,
    windows: Arc<Windows>,
    /// 0 while it is off.
    period: u64,
    _link: OwnedFd,
}

impl Tracepoint {
    /// It is off at first. `None` for a sampler of anything else.
    pub fn attach(
        ebpf: &Ebpf,
        index: usize,
        sampler: &Sampler,
        windows: &Arc<Windows>,
    ) -> Result<Option<Self>> {
        if !sampler.event.is_tracepoint() {
            return Ok(None);
        }
        let counted = Sampled {
            encoding: sampler.event.encodings[0],
            period: 0,
            user: true,
            kernel: true,
        };
        let variation = (sampler.variation << 16) / sampler.period;
        // The way to a system call's tracepoint is always the same.
        let is_of_calls = sampler.event.name.contains("syscalls:");
        let cookie = index as u64
            | (u64::from(is_of_calls) * cookie::NOT_KERNEL)
            | (u64::from(sampler.stacks) * cookie::STACKS)
            | (variation << cookie::VARIATION_SHIFT);
        let (program, cpu) = (
            descriptor(ebpf, PROGRAM)?,
            nix::sched::sched_getcpu()? as u32,
        );
        let link = PerfEvent::counting(counted, cpu, false)
            .and_then(|event| bpf::link_to_event(program.as_fd(), event.as_fd(), cookie));
        Ok(Some(Self {
            index,
            windows: windows.clone(),
            period: 0,
            _link: link.with_context(|| format!("cannot sample {}", sampler.event.name))?,
        }))
    }

    /// 0 turns it off.
    pub fn set_period(&mut self, period: u64) -> Result<()> {
        let window = window::TRACEPOINTS + self.index as u32;
        match period {
            _ if std::mem::replace(&mut self.period, period) == period => Ok(()),
            0 => self.windows.close(window),
            _ => self.windows.reweigh(window, period),
        }
    }
}
