//! The tables of waits: why, for what, how long, and who ended them.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::Tally;
use caliper_profile::ids::{DataId, EventId, ThreadId};
use caliper_profile::queries::{Summarized, Summary};
use caliper_profile::waits::holdups::Holdups;
use caliper_profile::{Catalog, Queries, waits};
use itertools::{Itertools, chain};

use super::{idle, words};
use crate::folding::Folding;
use crate::grid::{Cell, Grid, Kind, titled};
use crate::histogram;
use crate::numbers::{count, others, span};
use crate::page::{Page, Tone};
use crate::style::Style;
use crate::summaries::{flat, tally_cells, tally_columns};

const REASON: (&str, Kind) = ("Reason", Kind::Text);

pub fn reasons(page: &mut Page, view: &Summarized) -> Result<()> {
    page.heading("Reason Summary");
    let more = titled(Kind::Number, ["Mean", "Clipped"]);
    let mut grid = Grid::new(chain!(tally_columns(view, "Share"), more, [REASON]));
    for (reason, tally) in view.summary_by(Summary::Activities, |key| key.context.activity())? {
        let clipped = view.sum(|context| context.activity() == reason && context.is_clipped());
        let clipped = (clipped.samples > 0).then(|| count(clipped.samples));
        let mean = span(tally.weight / tally.samples.max(1));
        let more = [mean, clipped.unwrap_or_default(), reason.to_owned()];
        grid.row(chain(tally_cells(view, tally), more.map(Cell::from)));
    }
    grid.print(page);
    Ok(())
}

/// With the idle ones last.
pub fn causes(page: &mut Page, folding: &Folding, catalog: &Catalog, holdups: &Holdups) {
    for (heading, is_idle) in [
        ("Waiting That Holds Work Up", false),
        ("Idle Waiting", true),
    ] {
        let mut groups = Vec::from_iter(
            holdups
                .0
                .iter()
                .filter(|group| group.kind.is_idle == is_idle),
        );
        let whole: Tally = groups.iter().map(|group| group.tally).sum();
        let rest = folding
            .inside(whole.weight)
            .split_off(&mut groups, |group| group.tally);
        if groups.is_empty() {
            continue;
        }
        page.heading(heading);
        let figures = titled(Kind::Number, ["Time", "Waits", "Threads"]);
        let words = [
            ("Process", Kind::Text),
            ("Waiting for", Kind::Path),
            ("In", Kind::Function),
            ("Ended by", Kind::Function),
        ];
        let mut grid = Grid::new(chain(figures, words));
        for group in groups {
            grid.row(
                [
                    span(group.tally.weight),
                    count(group.tally.samples),
                    count(group.threads.len() as u64),
                    group.kind.program.to_owned(),
                    words::object(catalog, group),
                    words::site(catalog, group),
                    words::waker(catalog, group).unwrap_or_default(),
                ]
                .map(Cell::from),
            );
        }
        if !rest.is_empty() {
            let tally: Tally = rest.iter().map(|group| group.tally).sum();
            let cells = [
                span(tally.weight),
                count(tally.samples),
                String::new(),
                others(rest.len()),
            ];
            grid.row(cells.map(Cell::faint));
        }
        grid.print(page);
    }
}

pub fn lengths(page: &mut Page, view: &Summarized) -> Result<()> {
    let bars = view.summary(Summary::WaitLengths)?.into_iter();
    let bars = bars.filter_map(|(key, tally)| Some((key.context.wait?.lengths, tally)));
    let bars = BTreeMap::from_iter(bars);
    if !bars.is_empty() {
        page.heading("Wait Lengths");
        histogram::print(page, &bars, tally_columns(view, "Share"), |tally| {
            tally_cells(view, tally)
        });
    }
    Ok(())
}

pub fn wakers(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    if view
        .contexts()
        .all(|(context, _)| context.waker().is_none())
    {
        return Ok(());
    }
    let rows = view.summary(Summary::Wakers)?;
    let [pid, tid] = titled(Kind::Number, ["PID", "TID"]);
    let columns = [REASON, pid, tid, ("Woken by", Kind::Text)];
    flat(page, folding, view, "Waker", columns, rows, |key| {
        let reason = key.context.activity();
        let process = key.context.wait.and_then(|wait| wait.waker_process);
        let name = name(
            view.catalog,
            key.context.thread,
            key.context.waker(),
            process,
        );
        let Some((pid, tid)) = key.context.waker() else {
            return [reason, "", "", name.unwrap_or("(no thread)")].map(Into::into);
        };
        let name = name.unwrap_or_default();
        [reason, &pid.to_string(), &tid.to_string(), name].map(Into::into)
    });
    Ok(())
}

pub fn longest(
    page: &mut Page,
    style: &Style,
    profile: &dyn Queries,
    event: EventId,
) -> Result<()> {
    let with_idle = !idle::is_folded(profile, style, event);
    let (catalog, rows) = (
        &profile.catalog,
        waits::longest(profile, event, style.top, with_idle)?,
    );
    if rows.is_empty() {
        return Ok(());
    }
    page.heading("Longest Waits");
    let mut grid = Grid::new([
        ("Length", Kind::Number),
        ("", Kind::Text),
        ("Began", Kind::Number),
        REASON,
        ("TID", Kind::Number),
        ("Thread", Kind::Text),
        ("Woken by", Kind::Text),
        ("Function", Kind::Function),
    ]);
    for (row, wait) in rows.iter().filter_map(|row| Some((row, row.wait?))) {
        let thread = &catalog.threads[row.thread];
        let start = catalog.runs[catalog.process_of(row.thread).run].run.start;
        let tid = wait.waker.map(|(_, tid)| tid.to_string());
        let name = name(
            catalog,
            row.thread,
            wait.waker,
            wait.waker_process.map(DataId),
        );
        grid.row([
            span(row.tally.weight / row.tally.samples.max(1)).into(),
            Cell::toned(if wait.clipped { "clipped" } else { "" }, Tone::Warm),
            format!("{:+.3} s", row.time.saturating_sub(start) as f64 / 1e6).into(),
            wait.reason.name().into(),
            thread.tid.to_string().into(),
            (&thread.name).into(),
            chain(tid.as_deref(), name).join(" ").into(),
            (catalog.name_of(catalog.call_site(row.stack).function)).into(),
        ]);
    }
    grid.print(page);
    Ok(())
}

/// Of the waker of a thread: its own if it was measured, and else its process's.
fn name(
    catalog: &Catalog,
    thread: ThreadId,
    ids: Option<(u32, u32)>,
    process: Option<DataId>,
) -> Option<&str> {
    let run = catalog.process_of(thread).run;
    (ids.and_then(|ids| waits::waker_name(catalog, run, ids)))
        .or(process.map(|id| catalog.data[id].name.as_str()))
        .or(ids.map(|_| "(not measured)"))
}
