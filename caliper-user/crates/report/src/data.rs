//! Samples by the data that they touched.

use anyhow::Result;
use caliper_analysis::View;

use super::grid::Kind;
use super::page::Page;
use super::style::Style;
use super::summaries::flat;

pub fn print(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    if view
        .contexts
        .iter()
        .all(|(context, _)| context.data.is_none())
    {
        return Ok(());
    }
    let catalog = view.catalog;
    let cells = |id: Option<u32>| match id.map(|id| &catalog.data[id]) {
        Some(datum) => [
            datum.kind.name(),
            datum.module.as_deref().unwrap_or_default(),
            &datum.name,
        ]
        .map(String::from),
        None => ["", "", "[unknown]"].map(String::from),
    };
    let columns = [
        ("Kind", Kind::Text),
        ("Module", Kind::Text),
        ("Data", Kind::Path),
    ];
    flat(
        page,
        style,
        view,
        "Data",
        columns,
        view.by_context(|it| it.data)?,
        |&id| cells(id),
    );

    // A fault in `memset` or in a system call says little until it is put down to its caller.
    let rows = view.by_pair(|stack, context| (context.data, catalog.call_site(stack).function))?;
    let columns = [
        ("Kind", Kind::Text),
        ("Data", Kind::Path),
        ("Function", Kind::Function),
    ];
    flat(
        page,
        style,
        view,
        "Data Access",
        columns,
        rows,
        |&(id, function)| {
            let [kind, _, name] = cells(id);
            [kind, name, catalog.functions[function].name.clone()]
        },
    );
    Ok(())
}
