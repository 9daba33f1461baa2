//! The tables that only the precise measurements fill.

use std::iter::repeat;

use anyhow::Result;
use caliper_database::columns::{booleans, integers, maybe_texts};
use caliper_model::Caveat;
use caliper_profile::catalog::{Catalog, Position};
use caliper_profile::probes::HitCounts;
use polars::prelude::*;

use crate::sample_columns::{POSITION_COLUMNS, position_column};

pub fn coverage(counts: &HitCounts) -> Result<DataFrame> {
    let mut rows = counts.functions();
    rows.retain(|row| row.reached.is_some());
    let more = [
        booleans("reached", rows.iter().map(|row| row.reached == Some(true))),
        caveats(rows.iter().map(|row| row.caveat)),
    ];
    placed(counts.catalog, rows.iter().map(|row| row.position), more)
}

pub fn uncounted(counts: &HitCounts) -> Result<DataFrame> {
    let mut rows = counts.functions();
    rows.retain(|row| row.reached.is_none());
    let more = [caveats(rows.iter().map(|row| row.caveat))];
    placed(counts.catalog, rows.iter().map(|row| row.position), more)
}

pub fn blocks(counts: &HitCounts) -> Result<DataFrame> {
    let pieces = counts.blocks();
    let rows = (pieces.iter()).flat_map(|piece| repeat(piece.function).zip(&piece.blocks));
    let more = [
        integers("address", rows.clone().map(|(_, block)| block.address)),
        integers("count", rows.clone().map(|(_, block)| block.count)),
        caveats(rows.clone().map(|(_, block)| block.caveat)),
    ];
    let positions = rows.map(|(function, block)| Position {
        function,
        ..block.position
    });
    placed(counts.catalog, positions, more)
}

pub fn caveats(caveats: impl Iterator<Item = Option<Caveat>>) -> Column {
    maybe_texts("caveat", caveats.map(|caveat| caveat.map(Caveat::name)))
}

fn placed(
    catalog: &Catalog,
    positions: impl Iterator<Item = Position> + Clone,
    more: impl IntoIterator<Item = Column>,
) -> Result<DataFrame> {
    let keys = POSITION_COLUMNS.map(|name| position_column(catalog, name, positions.clone()));
    let columns = keys.into_iter().chain(more);
    Ok(DataFrame::new_infer_height(columns.collect())?)
}
