//! A recording in progress.

use anyhow::{Result, bail};

use crate::database::Writer;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    pub lost: u64,
    pub processes: u64,
}

pub struct Recording(std::convert::Infallible);

impl Recording {
    pub fn start(_plan: &Plan, _launched: Option<u32>, _writer: Writer) -> Result<Self> {
        bail!("this build has no collector")
    }

    pub fn progress(&self) -> Progress {
        match self.0 {}
    }

    pub fn has_failed(&self) -> bool {
        match self.0 {}
    }

    pub fn live_processes(&self) -> usize {
        match self.0 {}
    }

    pub fn finish(self, _exit_status: Option<i32>) -> Result<()> {
        match self.0 {}
    }
}
