//! The public tables. Their columns are fixed for good: add, but never change.

mod records;
mod samples;
mod summaries;

use anyhow::Result;
use clap::ValueEnum;
use polars::prelude::DataFrame;

pub use samples::{SAMPLE_COLUMNS, sample_rows};

use super::Profile;
use crate::database::SampleBatch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Table {
    Samples,
    Runs,
    Processes,
    Cgroups,
    Threads,
    Modules,
    Functions,
    Statements,
    Instructions,
    Calls,
}

impl Table {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Hands over the table in pieces of bounded size; at least one, which may have no rows.
    /// `nested` adds the `frames` column to `samples`.
    pub fn each_piece(
        self,
        profile: &Profile,
        nested: bool,
        mut take: impl FnMut(DataFrame) -> Result<()>,
    ) -> Result<()> {
        let summary = match self {
            Self::Samples => {
                return each_sample_piece(
                    profile,
                    &SAMPLE_COLUMNS[..SAMPLE_COLUMNS.len() - usize::from(!nested)],
                    take,
                );
            }
            Self::Runs => return take(records::runs(profile)?),
            Self::Processes => return take(records::processes(profile)?),
            Self::Cgroups => summaries::cgroups,
            Self::Threads => summaries::threads,
            Self::Modules => summaries::modules,
            Self::Functions => summaries::functions,
            Self::Statements => summaries::statements,
            Self::Instructions => summaries::instructions,
            Self::Calls => summaries::calls,
        };
        if profile.catalog.events.is_empty() {
            profile.event(None)?;
        }
        (profile.catalog.events.iter())
            .try_for_each(|(event, _)| take(summary(&profile.view(event))?))
    }

    /// The whole table, without `frames`.
    pub fn collect(self, profile: &Profile) -> Result<DataFrame> {
        let mut whole: Option<DataFrame> = None;
        self.each_piece(profile, false, |piece| {
            match &mut whole {
                Some(whole) => drop(whole.vstack_mut_owned(piece)?),
                None => whole = Some(piece),
            }
            Ok(())
        })?;
        Ok(whole.unwrap_or_default())
    }
}

/// Hands over some of [`SAMPLE_COLUMNS`], as [`Table::each_piece`] does all.
pub fn each_sample_piece(
    profile: &Profile,
    columns: &[&str],
    mut take: impl FnMut(DataFrame) -> Result<()>,
) -> Result<()> {
    let mut give =
        |batch| sample_rows(&profile.catalog, &batch, columns).try_for_each(|rows| take(rows?));
    match profile.totals.is_empty() {
        true => give(SampleBatch::default()),
        false => profile.each_batch(give),
    }
}
