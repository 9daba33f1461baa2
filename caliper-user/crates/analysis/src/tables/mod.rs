//! The public tables. Their columns are fixed for good: add, but never change.

mod probes;
mod records;
mod samples;
mod summaries;

use std::cell::LazyCell;

use anyhow::Result;
use caliper_database::SampleBatch;
use caliper_model::Unit;
use clap::ValueEnum;
use polars::prelude::DataFrame;
pub use samples::{SAMPLE_COLUMNS, WAIT_COLUMNS, sample_rows};

use super::catalog::Event;
use super::{Profile, View};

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
}

impl Table {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Hands over the table in pieces of bounded size; at least one, which may have no rows.
    /// `samples` and `waits`, which can be large, get only the columns that are `wanted`.
    pub fn each_piece(
        self,
        profile: &Profile,
        wanted: impl Fn(&str) -> bool,
        mut take: impl FnMut(DataFrame) -> Result<()>,
    ) -> Result<()> {
        let counts = LazyCell::new(|| profile.hit_counts());
        let summary: &dyn Fn(&View) -> Result<DataFrame> = match self {
            Self::Samples | Self::Waits => return self.each_sample_piece(profile, wanted, take),
            Self::Runs => return take(records::runs(profile)?),
            Self::Processes => return take(records::processes(profile)?),
            Self::Counters => return take(records::counters(profile)?),
            Self::Coverage => return take(probes::coverage(&counts)?),
            Self::Blocks => return take(probes::blocks(&counts)?),
            Self::Uncounted => return take(probes::uncounted(&counts)?),
            Self::Cgroups => &summaries::cgroups,
            Self::Threads => &summaries::threads,
            Self::Modules => &summaries::modules,
            Self::Functions => &|view| summaries::functions(view, &counts),
            Self::Statements => &summaries::statements,
            Self::Instructions => &summaries::instructions,
            Self::Calls => &|view| summaries::calls(view, &counts),
            Self::Data => &summaries::data,
        };
        if profile.catalog.events.is_empty() {
            let calls = Event {
                name: "calls".to_owned(),
                unit: Unit::Events,
                ..Event::default()
            };
            return take(summary(&View::of_nothing(&profile.catalog, &calls))?);
        }
        (profile.catalog.events.iter())
            .try_for_each(|(event, _)| take(summary(&profile.view(event))?))
    }

    pub fn columns(self, profile: &Profile) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        match self {
            Self::Samples | Self::Waits => names.extend(self.sample_columns().map(Into::into)),
            _ => self.each_piece(
                profile,
                |_| true,
                |piece| {
                    names = piece
                        .columns()
                        .iter()
                        .map(|it| it.name().to_string())
                        .collect();
                    Ok(())
                },
            )?,
        }
        Ok(names)
    }

    fn sample_columns(self) -> impl Iterator<Item = &'static str> {
        let more = WAIT_COLUMNS
            .into_iter()
            .filter(move |_| self == Self::Waits);
        SAMPLE_COLUMNS.into_iter().chain(more)
    }

    fn each_sample_piece(
        self,
        profile: &Profile,
        wanted: impl Fn(&str) -> bool,
        mut take: impl FnMut(DataFrame) -> Result<()>,
    ) -> Result<()> {
        let columns: Vec<_> = self.sample_columns().filter(|name| wanted(name)).collect();
        let mut give = |batch: &SampleBatch| {
            sample_rows(&profile.catalog, batch, &columns).try_for_each(|rows| take(rows?))
        };
        let mut given = false;
        profile.each_batch(|mut batch| {
            if self == Self::Waits {
                let waits = (0..batch.len()).map(|i| matches!(batch.wait.get(i), Some(Some(_))));
                batch.retain(&waits.collect::<Vec<_>>());
            }
            given |= !batch.is_empty();
            if batch.is_empty() {
                Ok(())
            } else {
                give(&batch)
            }
        })?;
        if given {
            Ok(())
        } else {
            give(&SampleBatch::default())
        }
    }
}
