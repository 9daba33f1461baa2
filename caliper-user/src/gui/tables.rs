//! The route that gives a page of a public table, narrowed and sorted.

use anyhow::Result;
use axum::Json;

use caliper_base::error::usage;
use caliper_database::columns::maybe_texts;
use caliper_query::tables::Table;
use caliper_query::write::json::JsonWriter;
use polars::prelude::*;
use serde_json::{Value, json};

use super::reply::{Parameters, Reply, invalid};
use super::server::{Loaded, Server};

const MOST_ROWS: usize = 5000;

pub fn page(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let name = parameters.required("table")?;
    let table = parameters
        .choice("table")?
        .ok_or_else(|| invalid("table", name))?;
    if matches!(table, Table::Samples | Table::Waits) {
        let hint = "the routes `query` and `export` read it";
        return Err(usage(format!("{name} is not served by the page"), hint).into());
    }
    let Loaded { profile, key } = server.load(parameters)?;
    let key = format!("{key} {table:?}");
    let whole = (server.caches.tables).get(&key, || Ok(table.whole(&profile)?))?;
    let column = |name: &str| {
        let found = whole.schema().contains(name).then(|| col(name));
        found.ok_or_else(|| invalid("column", name))
    };

    let mut rows = (*whole).clone().lazy();
    for (key, value) in &parameters.0 {
        if let Some(name) = key.strip_prefix("is.") {
            let text = column(name)?.cast(DataType::String);
            rows = rows.filter(text.eq(lit(value.as_str())));
        } else if let Some(name) = key.strip_prefix("null.") {
            rows = rows.filter(column(name)?.is_null());
        }
    }
    if let Some(keys) = parameters.get("sum-by") {
        let keys = keys.split(',').map(column).collect::<Reply<Vec<_>>>()?;
        let sums = [column("self_samples")?.sum(), column("self_weight")?.sum()];
        rows = rows.group_by_stable(keys).agg(sums);
    }
    let mut rows = rows.collect()?;
    if let Some(wanted) = parameters.get("find") {
        rows = containing(rows, wanted)?;
    }
    if let Some(order) = parameters.get("sort") {
        let name = order.trim_start_matches('-');
        if !rows.schema().contains(name) {
            return Err(invalid("column", name));
        }
        let options = SortMultipleOptions::new()
            .with_order_descending(order != name)
            .with_nulls_last(true)
            .with_maintain_order(true);
        rows = rows.sort([name], options)?;
    }
    let offset: u32 = parameters.parsed("offset")?.unwrap_or(0);
    let limit = parameters.parsed("limit")?.unwrap_or(100).min(MOST_ROWS);
    let mut text = Vec::new();
    let mut writer = JsonWriter::new(&mut text);
    writer.write(&with_long_numbers_as_text(
        rows.slice(offset.into(), limit),
    )?)?;
    writer.finish()?;
    let columns: Vec<&str> = rows.columns().iter().map(|of| of.name().as_str()).collect();
    Ok(Json(json!({
        "columns": columns,
        "rows": serde_json::from_slice::<Value>(&text)?,
        "total": rows.height(),
    })))
}

/// The rows with `wanted` in a name, in any letter case.
fn containing(rows: DataFrame, wanted: &str) -> Result<DataFrame> {
    let pattern = format!("(?i){}", regex::escape(wanted));
    let names = rows.columns().iter().filter(|column| {
        column.dtype().is_string()
            && !["event", "unit", "build_id"].contains(&column.name().as_str())
    });
    let tests = names.map(|name| {
        col(name.name().clone())
            .str()
            .contains(lit(pattern.as_str()), true)
    });
    let any = tests.fold(lit(false), |any, test| any.or(test.fill_null(lit(false))));
    Ok(rows.lazy().filter(any).collect()?)
}

/// JavaScript's numbers cannot hold a kernel address, or a store's key for a process.
fn with_long_numbers_as_text(mut rows: DataFrame) -> Result<DataFrame> {
    if let Ok(keys) = rows.column("process_id") {
        rows.with_column(keys.cast(&DataType::String)?)?;
    }
    if let Ok(addresses) = rows.column("address") {
        let addresses = addresses.i64()?.iter();
        let texts: Vec<_> = addresses
            .map(|address| Some(format!("{:#x}", address?)))
            .collect();
        rows.with_column(maybe_texts("address", texts.iter().map(Option::as_ref)))?;
    }
    Ok(rows)
}
