//! The host's CPUs, whatever Caliper's own affinity is.

use anyhow::{Context, Result};

const ONLINE: &str = "/sys/devices/system/cpu/online";

/// Those that have been set up to run one task with no timer interrupts.
pub fn tickless() -> Vec<u32> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    let ranges = super::pmu::ranges(&list).unwrap_or_default();
    ranges.into_iter().flatten().collect()
}

pub fn online() -> Result<Vec<u32>> {
    let list = std::fs::read_to_string(ONLINE).context(ONLINE);
    let ranges = list.and_then(|list| super::pmu::ranges(&list).context(ONLINE));
    let ranges = ranges.context("cannot list the online CPUs; is /sys mounted?")?;
    Ok(ranges.into_iter().flatten().collect())
}
