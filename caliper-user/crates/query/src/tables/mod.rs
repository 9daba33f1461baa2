//! The public tables. Their columns are fixed for good: add, but never change.

mod host;
mod latency;
mod probes;
mod records;

mod summaries;

use std::cell::LazyCell;

use anyhow::Result;
use caliper_database::SampleBatch;
use caliper_database::store::Depth;
use caliper_model::{EventKind, Unit, Wait};
use caliper_profile::View;
use caliper_profile::catalog::MeasuredEvent;
use caliper_profile::queries::Summarized;
use clap::ValueEnum;
use polars::prelude::DataFrame;

use crate::dataset::Dataset;
use crate::sample_columns::{sample_columns, sample_rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Table {
    Samples,
    Waits,
    Runs,
    Processes,
    Counters,
    Cgroups,
    Threads,
    Modules,
    Functions,
    Statements,
    Instructions,
    Calls,
    Data,
    Coverage,
    Blocks,
    Uncounted,
    Hosts,
    Pressure,
    Throttling,
    Delays,
    Neighbours,
    Latencies,
    Histograms,
    Slowest,
}

impl Table {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What it is made of, if no filter is given.
    pub fn depth(self) -> Depth {
        match self {
            Self::Runs => Depth::Runs,
            Self::Processes
            | Self::Counters
            | Self::Hosts
            | Self::Pressure
            | Self::Throttling
            | Self::Delays
            | Self::Neighbours => Depth::Processes,
            _ => Depth::Samples,
        }
    }

    /// Hands over the table in pieces of bounded size; at least one, which may have no rows.
    /// `samples` and `waits`, which can be large, get only the columns that are `wanted`.
    pub fn each_piece(
        self,
        dataset: &Dataset,
        wanted: impl Fn(&str) -> bool,
        mut take: impl FnMut(DataFrame) -> Result<()>,
    ) -> Result<()> {
        let counts = LazyCell::new(|| dataset.hit_counts());
        let summary: &dyn Fn(&Summarized) -> Result<DataFrame> = match self {
            Self::Samples | Self::Waits => return self.each_sample_piece(dataset, wanted, take),
            Self::Runs => return take(records::runs(dataset)?),
            Self::Processes => return take(records::processes(dataset)?),
            Self::Counters => return take(records::counters(dataset)?),
            Self::Coverage => return take(probes::coverage(&counts)?),
            Self::Blocks => return take(probes::blocks(&counts)?),
            Self::Uncounted => return take(probes::uncounted(&counts)?),
            Self::Hosts => return take(host::hosts(dataset)?),
            Self::Pressure => return take(host::pressure(dataset)?),
            Self::Throttling => return take(host::throttling(dataset)?),
            Self::Delays => return take(host::delays(dataset)?),
            Self::Neighbours => return take(host::neighbours(dataset)?),
            Self::Latencies => return take(latency::latencies(dataset)?),
            Self::Histograms => return take(latency::histograms(dataset)?),
            Self::Slowest => return take(latency::slowest(dataset)?),
            Self::Cgroups => &summaries::cgroups,
            Self::Threads => &summaries::threads,
            Self::Modules => &summaries::modules,
            Self::Functions => &|view| summaries::functions(view, &counts),
            Self::Statements => &summaries::statements,
            Self::Instructions => &summaries::instructions,
            Self::Calls => &|view| summaries::calls(view, &counts),
            Self::Data => &summaries::data,
        };
        let mut give = |view: View| take(summary(&Summarized::new(dataset, view))?);
        if dataset.catalog.events.is_empty() {
            let (name, unit, kind) = ("calls".to_owned(), Unit::Events, EventKind::Perf);
            let calls = MeasuredEvent { name, unit, kind };
            return give(View::empty(dataset, &calls));
        }
        (dataset.catalog.events.iter()).try_for_each(|(event, _)| give(dataset.view(event)))
    }

    /// The table in one piece.
    pub fn whole(self, dataset: &Dataset) -> Result<DataFrame> {
        let mut whole = DataFrame::default();
        let append = |piece| Ok(_ = whole.vstack_mut_owned(piece)?);
        self.each_piece(dataset, |_| true, append)?;
        Ok(whole)
    }

    pub fn columns(self, dataset: &Dataset) -> Result<Vec<String>> {
        if matches!(self, Self::Samples | Self::Waits) {
            return Ok(self.sample_columns().map(Into::into).collect());
        }
        let names = self.whole(dataset)?.get_column_names_owned();
        Ok(names.iter().map(ToString::to_string).collect())
    }

    fn sample_columns(self) -> impl Iterator<Item = &'static str> {
        sample_columns(self == Self::Waits)
    }

    fn each_sample_piece(
        self,
        dataset: &Dataset,
        wanted: impl Fn(&str) -> bool,
        mut take: impl FnMut(DataFrame) -> Result<()>,
    ) -> Result<()> {
        let columns: Vec<_> = self.sample_columns().filter(|name| wanted(name)).collect();
        let mut give = |batch: &SampleBatch| {
            sample_rows(&dataset.catalog, batch, &columns).try_for_each(|rows| take(rows?))
        };
        let mut given = false;
        dataset.scan(true, |mut batch| {
            if self == Self::Waits {
                let is_whole =
                    |i| matches!(batch.wait.get(i), Some(Some(Wait { sampled: None, .. })));
                let waits = (0..batch.len()).map(is_whole);
                batch.retain(&waits.collect::<Vec<_>>());
            }
            if !batch.is_empty() {
                given = true;
                give(&batch)?;
            }
            Ok(())
        })?;
        if !given {
            give(&SampleBatch::default())?;
        }
        Ok(())
    }
}
