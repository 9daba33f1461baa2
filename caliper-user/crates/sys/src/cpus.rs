//! The host's CPUs, whatever Caliper's own affinity is.

use anyhow::{Context, Result};

/// Those that have been set up to run one task with no timer interrupts.
pub fn tickless() -> Vec<u32> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    let ranges = super::pmu::ranges(&list).unwrap_or_default();
    ranges.into_iter().flatten().collect()
}

pub fn online() -> Result<Vec<u32>> {
    list("/sys/devices/system/cpu/online")
}

/// With those that are offline, and could come back.
pub fn present() -> Result<Vec<u32>> {
    list("/sys/devices/system/cpu/present")
}

fn list(file: &'static str) -> Result<Vec<u32>> {
    let list = std::fs::read_to_string(file).context(file);
    let ranges = list.and_then(|list| super::pmu::ranges(&list).context(file));
    let ranges = ranges.context("cannot list the CPUs; is /sys mounted?")?;
    Ok(ranges.into_iter().flatten().collect())
}

/// Binds the calling thread to one CPU. It is there when this returns.
pub fn move_to(cpu: u32) -> std::io::Result<()> {
    let mut only = nix::sched::CpuSet::new();
    only.set(cpu as usize)?;
    let own_thread = nix::unistd::Pid::from_raw(0);
    Ok(nix::sched::sched_setaffinity(own_thread, &only)?)
}
