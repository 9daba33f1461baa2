//! The tables that only the precise measurements fill.

use anyhow::Result;
use caliper_database::columns::{booleans, integers, maybe_texts};
use caliper_model::Caveat;
use polars::prelude::*;

use super::samples::position_column;
use super::summaries::POSITION;
use crate::catalog::{Catalog, Position};
use crate::probes::Counts;

pub fn coverage(counts: &Counts) -> Result<DataFrame> {
    let mut rows = counts.functions();
    rows.retain(|row| row.reached.is_some());
    let more = [
        booleans("reached", rows.iter().map(|row| row.reached == Some(true))),
        caveats(rows.iter().map(|row| row.caveat)),
    ];
    placed(counts.catalog, rows.iter().map(|row| row.position), more)
}

pub fn uncounted(counts: &Counts) -> Result<DataFrame> {
    let mut rows = counts.functions();
    rows.retain(|row| row.reached.is_none());
    let more = [caveats(rows.iter().map(|row| row.caveat))];
    placed(counts.catalog, rows.iter().map(|row| row.position), more)
}

pub fn blocks(counts: &Counts) -> Result<DataFrame> {
    let pieces = counts.blocks();
    let rows = pieces
        .iter()
        .flat_map(|piece| piece.blocks.iter().map(|block| (piece.function, block)));
    let more = [
        integers("address", rows.clone().map(|(_, block)| block.address)),
        integers("count", rows.clone().map(|(_, block)| block.count)),
        caveats(rows.clone().map(|(_, block)| block.caveat)),
    ];
    let positions: Vec<_> = rows
        .map(|(function, block)| Position {
            function,
            ..block.position
        })
        .collect();
    placed(counts.catalog, positions.iter().copied(), more)
}

pub fn caveats(caveats: impl Iterator<Item = Option<Caveat>>) -> Column {
    maybe_texts("caveat", caveats.map(|caveat| caveat.map(Caveat::name)))
}

fn placed(
    catalog: &Catalog,
    positions: impl ExactSizeIterator<Item = Position> + Clone,
    more: impl IntoIterator<Item = Column>,
) -> Result<DataFrame> {
    let keys = POSITION.map(|name| position_column(catalog, name, positions.clone()));
    Ok(DataFrame::new_infer_height(
        keys.into_iter().chain(more).collect(),
    )?)
}
