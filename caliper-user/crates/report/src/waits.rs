//! Waits: why, how long, and who ended them.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_analysis::waits::{self, Lengths};
use caliper_analysis::{Catalog, Profile, View};
use caliper_model::Tally;
use caliper_plan::quantity::format_ns;

use super::grid::{Cell, Grid, Kind};
use super::numbers::{count, span};
use super::page::{Page, Tone};
use super::style::Style;
use super::summaries::{flat, tally_cells, tally_columns};

const BAR_WIDTH: u64 = 40;

pub fn reasons(page: &mut Page, view: &View) -> Result<()> {
    page.heading("Reason Summary");
    let more = [
        ("Mean", Kind::Number),
        ("Clipped", Kind::Number),
        ("Reason", Kind::Text),
    ];
    let mut grid = Grid::new(tally_columns(view, "Share").into_iter().chain(more));
    for (reason, tally) in view.by_context(|context| context.activity())? {
        let clipped =
            view.sum(|it| it.activity() == reason && it.wait.is_some_and(|wait| wait.clipped));
        let clipped = if clipped.samples > 0 {
            count(clipped.samples)
        } else {
            String::new()
        };
        let more = [
            span(tally.weight / tally.samples.max(1)),
            clipped,
            reason.to_owned(),
        ];
        grid.row(
            tally_cells(view, tally)
                .into_iter()
                .chain(more.map(Cell::from)),
        );
    }
    grid.print(page);
    Ok(())
}

pub fn lengths(page: &mut Page, view: &View) {
    let mut bars: BTreeMap<Lengths, Tally> = BTreeMap::new();
    for (context, tally) in &view.contexts {
        if let Some(wait) = context.wait {
            *bars.entry(wait.lengths).or_default() += *tally;
        }
    }
    let (Some(first), Some(last)) = (bars.keys().next(), bars.keys().next_back()) else {
        return;
    };
    let most = bars.values().map(|it| it.samples).max().unwrap_or(0).max(1);
    page.heading("Wait Lengths");
    let edges = [("From", Kind::Number), ("Under", Kind::Number)].into_iter();
    let mut grid = Grid::new(
        edges
            .chain(tally_columns(view, "Share"))
            .chain([("", Kind::Text)]),
    );
    for bar in (first.0..=last.0).map(Lengths) {
        let tally = bars.get(&bar).copied().unwrap_or_default();
        let edges = [bar.range().start, bar.range().end].map(|ns| Cell::from(format_ns(ns as f64)));
        let marks = (u128::from(tally.samples) * u128::from(BAR_WIDTH)).div_ceil(most.into());
        grid.row(
            edges
                .into_iter()
                .chain(tally_cells(view, tally))
                .chain(["#".repeat(marks as usize).into()]),
        );
    }
    grid.print(page);
}

pub fn wakers(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let catalog = view.catalog;
    let rows = view.by_context(|context| {
        let waker = context.wait.and_then(|wait| wait.waker);
        (
            context.activity(),
            waker.map(|waker| (catalog.process_of(context.thread).run, waker)),
        )
    })?;
    if rows.iter().all(|((_, waker), _)| waker.is_none()) {
        return Ok(());
    }
    let columns = [
        ("Reason", Kind::Text),
        ("PID", Kind::Number),
        ("TID", Kind::Number),
        ("Woken by", Kind::Text),
    ];
    flat(
        page,
        style,
        view,
        "Waker",
        columns,
        rows,
        |&(reason, waker)| match waker {
            Some((run, (pid, tid))) => [
                reason.to_owned(),
                pid.to_string(),
                tid.to_string(),
                name(catalog, run, (pid, tid)),
            ],
            None => [reason, "", "", "(no thread)"].map(Into::into),
        },
    );
    Ok(())
}

pub fn longest(page: &mut Page, style: &Style, profile: &Profile, event: u32) -> Result<()> {
    let (catalog, rows) = (&profile.catalog, waits::longest(profile, event, style.top)?);
    if rows.is_empty() {
        return Ok(());
    }
    page.heading("Longest Waits");
    let mut grid = Grid::new([
        ("Length", Kind::Number),
        ("", Kind::Text),
        ("Began", Kind::Number),
        ("Reason", Kind::Text),
        ("TID", Kind::Number),
        ("Thread", Kind::Text),
        ("Woken by", Kind::Text),
        ("Function", Kind::Function),
    ]);
    for row in rows {
        let (thread, run) = (
            &catalog.threads[row.thread],
            catalog.process_of(row.thread).run,
        );
        let waker = row
            .wait
            .waker
            .map(|waker| format!("{} {}", waker.1, name(catalog, run, waker)));
        grid.row([
            span(row.ns).into(),
            Cell::toned(if row.wait.clipped { "clipped" } else { "" }, Tone::Warm),
            format!(
                "{:+.3} s",
                row.start.saturating_sub(catalog.runs[run].run.start) as f64 / 1e6
            )
            .into(),
            row.wait.reason.name().into(),
            thread.tid.to_string().into(),
            (&thread.name).into(),
            waker.unwrap_or_default().into(),
            (&catalog.functions[catalog.call_site(row.stack).function].name).into(),
        ]);
    }
    grid.print(page);
    Ok(())
}

fn name(catalog: &Catalog, run: u32, waker: (u32, u32)) -> String {
    waits::waker_name(catalog, run, waker)
        .unwrap_or("(not measured)")
        .to_owned()
}
