//! The host's CPUs, whatever Caliper's own affinity is.

use anyhow::{Context, Result};

pub fn online() -> Result<Vec<u32>> {
    aya::util::online_cpus()
        .map_err(|(path, error)| anyhow::Error::new(error).context(path))
        .context("cannot list the online CPUs; is /sys mounted?")
}
