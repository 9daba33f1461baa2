//! One interval of an agent, and the files that it becomes.

use std::ops::Range;

use anyhow::Result;
use caliper_model::{HostReading, Micros, Run};

use super::layout::StoreTable;
use super::rows::{Effort, Image, Names, Row};
use super::{processes, runs, sample_encoder};

/// All that an agent stores of one interval.
#[derive(Default)]
pub struct Interval {
    /// Its place among the agent's.
    pub number: u64,
    pub run: Run,
    pub names: Names,
    pub samples: Vec<Row>,
    pub images: Vec<Image>,
    pub host_context: Vec<HostReading>,
}

impl Interval {
    pub fn time(&self) -> Range<Micros> {
        self.run.start..self.run.end
    }

    /// Its files, by [`StoreTable`].
    pub fn encode(mut self) -> Result<[Vec<u8>; StoreTable::ALL.len()]> {
        let Run { host, start, .. } = &self.run;
        Ok([
            sample_encoder::encode(host, &self.names, &mut self.samples, Effort::LEAST)?,
            processes::encode(host, *start, &self.names, &self.images)?,
            runs::encode(&[runs::Entry {
                number: self.number,
                run: self.run,
                host_context: Some(serde_json::to_string(&self.host_context)?),
            }])?,
        ])
    }
}
