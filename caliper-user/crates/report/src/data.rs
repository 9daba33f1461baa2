//! Samples by the data that they touched.

use anyhow::Result;
use caliper_model::Unit;
use caliper_profile::queries::{Key, Summarized, Summary};

use super::folding::Folding;
use super::grid::Kind;
use super::page::Page;
use super::summaries::flat;

pub fn print(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    if view.contexts().all(|(context, _)| context.data.is_none()) {
        return Ok(());
    }
    let catalog = view.catalog;
    let cells = |key: Key| match key.context.data.map(|id| &catalog.data[id]) {
        Some(datum) => {
            let module = datum.module.clone().unwrap_or_default();
            [datum.kind.name().into(), module, datum.name.clone()]
        }
        None => ["", "", "[unknown]"].map(String::from),
    };
    let (kind, data) = (("Kind", Kind::Text), ("Data", Kind::Path));
    let columns = [kind, ("Module", Kind::Text), data];
    let rows = view.summary(Summary::Data)?;
    // Of allocations, it only tells the heap from mappings.
    if view.event.unit != Unit::Bytes || rows.len() > 1 {
        flat(page, folding, view, "Data", columns, rows, cells);
    }

    if view.event.unit == Unit::Bytes {
        return Ok(());
    }
    // A fault in `memset` or in a system call says little until it is put down to its caller.
    let rows = view.summary(Summary::DataAccesses)?;
    let columns = [kind, data, ("Function", Kind::Function)];
    flat(page, folding, view, "Data Access", columns, rows, |key| {
        let ([kind, _, name], site) = (cells(key), catalog.call_site(key.stack));
        [kind, name, catalog.name_of(site.function).into()]
    });
    Ok(())
}
