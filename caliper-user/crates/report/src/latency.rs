//! How long calls took: their percentiles, their histograms and the slowest ones.

use std::collections::BTreeMap;

use caliper_model::{Tally, ThreadState};
use caliper_profile::catalog::SlowCall;
use caliper_profile::probes::Latency;
use caliper_profile::totals::Lengths;
use caliper_profile::{Catalog, Profile};
use itertools::{Itertools, chain};

use crate::boilerplate::is_boilerplate;
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, counted, others, percent, span};
use crate::page::{Page, Tone};
use crate::style::Style;
use crate::{histogram, shorten};

const OPENING_FUNCTIONS: usize = 3;
/// These two hold unless `--summary-cutoff` is given.
const BRIEF_ROWS: usize = 20;
const BRIEF_CALLS: usize = 3;
/// A function after the first few has details if it has one part in so many of the time.
const DETAILED_PARTS: u64 = 20;
const PATH_FUNCTIONS: usize = 4;

pub fn print_opening(page: &mut Page, catalog: &Catalog, rows: &[Latency]) {
    let called = rows.iter().filter(|row| row.was_called());
    let mut label = "Calls";
    for row in called.take(OPENING_FUNCTIONS) {
        let name = shorten::function(catalog.name_of(row.position.function), 50);
        let returned = row
            .percentile_ns(50)
            .zip(row.percentile_ns(99))
            .map(|(median, high)| {
                let [total, median, high, most] =
                    [row.all.total_ns, median, high, row.all.max_ns].map(span);
                let calls = counted(row.all.calls as usize, "call");
                format!("{calls} in {total}; median {median}, 99% within {high}, slowest {most}")
            });
        let unfinished =
            (row.unfinished > 0).then(|| format!("{} unfinished", count(row.unfinished)));
        let text = format!("{name}: {}", chain(returned, unfinished).join("; "));
        page.field(label, &text, Tone::Strong.when(!label.is_empty()));
        label = "";
    }
    if !label.is_empty() {
        page.paragraph("Nothing that was timed was called.", Tone::Warm);
    }
    if let Some(call) = rows.first().and_then(|row| row.slowest.first()) {
        page.field("Slowest", &describe(catalog, call), Tone::Plain);
    }
}

/// `300.1 ms (99.9% blocked) in main > serve`.
pub fn describe(catalog: &Catalog, call: &SlowCall) -> String {
    let parts = call
        .states_ns
        .into_iter()
        .flat_map(|parts| parts.into_iter().zip(ThreadState::ALL));
    let major = parts
        .filter(|part| part.0 >= call.length_ns / 20)
        .sorted()
        .rev();
    let states = major
        .map(|(ns, state)| format!("{} {}", percent(ns, call.length_ns), state.name()))
        .join(", ");
    let states = if states.is_empty() {
        states
    } else {
        format!(" ({states})")
    };
    format!(
        "{}{states} in {}",
        span(call.length_ns),
        path(catalog, call, PATH_FUNCTIONS)
    )
}

/// The innermost functions, from the outermost of them.
fn path(catalog: &Catalog, call: &SlowCall, most: usize) -> String {
    let functions = Vec::from_iter(catalog.path(call.stack));
    let is_shown = |&(index, id): &(usize, &_)| {
        let callee = index
            .checked_sub(1)
            .map_or("", |callee| catalog.name_of(functions[callee]));
        !is_boilerplate(
            catalog.module_of(*id).language,
            catalog.name_of(*id),
            callee,
        )
    };
    let names = functions.iter().enumerate().filter(is_shown);
    let mut names =
        Vec::from_iter(names.map(|(_, &id)| shorten::function(catalog.name_of(id), 60)));
    if names.len() > most {
        names.truncate(most);
        names.push("...".into());
    }
    names.iter().rev().join(" > ")
}

pub fn print_tables(page: &mut Page, style: &Style, profile: &Profile, rows: &[Latency]) {
    if rows.is_empty() {
        return;
    }
    let (catalog, is_brief) = (&profile.catalog, style.cutoff.is_auto);
    let whole = (rows.iter().map(|row| row.all.total_ns)).fold(0, u64::saturating_add);
    let mut shown = Vec::from_iter(rows);
    let rest = if is_brief {
        shown.split_off(BRIEF_ROWS.min(rows.len()))
    } else {
        style
            .cutoff
            .split_off(&mut shown, |row| row.all.total_ns, whole)
    };
    page.heading("Latency Summary");
    let figures = titled(
        Kind::Number,
        ["Total", "Calls", "p50", "p90", "p99", "Max", "Unfinished"],
    );
    let mut grid = Grid::new(chain(
        figures,
        [("Module", Kind::Text), ("Function", Kind::Function)],
    ));
    for row in &shown {
        let function = row.position.function;
        let lengths = chain([50, 90, 99].map(|at| row.percentile_ns(at)), [row.max_ns()]);
        let cells = chain!(
            [span(row.all.total_ns), count(row.all.calls)],
            lengths.map(|ns| ns.map(span).unwrap_or_default()),
            [if row.unfinished > 0 {
                count(row.unfinished)
            } else {
                String::new()
            }],
            [&catalog.module_of(function).name, catalog.name_of(function)].map(str::to_owned)
        );
        grid.row(cells.map(Cell::from));
    }
    if !rest.is_empty() {
        let tally = |row: &&Latency| Tally {
            samples: row.all.calls,
            weight: row.all.total_ns,
        };
        let sum: Tally = rest.iter().map(tally).sum();
        let blanks = std::iter::repeat_n(String::new(), 6);
        grid.row(
            chain!(
                [span(sum.weight), count(sum.samples)],
                blanks,
                [others(rest.len())]
            )
            .map(Cell::faint),
        );
    }
    grid.print(page);
    if rows.iter().any(|row| row.unfinished > 0) {
        let text = "An unfinished call has no time. It was under way at the end, its thread ended, an exception or longjmp left it, or it jumped into another file and its caller is unknown.";
        page.paragraph(text, Tone::Faint);
    }
    let is_detailed = |&(index, row): &(usize, &&Latency)| {
        row.all.calls > 0
            && (!is_brief
                || index < OPENING_FUNCTIONS
                || row.all.total_ns >= whole / DETAILED_PARTS)
    };
    for (_, row) in shown.iter().enumerate().filter(is_detailed).take(style.top) {
        print_details(
            page,
            catalog,
            row,
            if is_brief { BRIEF_CALLS } else { usize::MAX },
        );
    }
}

fn print_details(page: &mut Page, catalog: &Catalog, row: &Latency, most_calls: usize) {
    page.heading(&format!(
        "Calls of {}",
        shorten::function(catalog.name_of(row.position.function), 80)
    ));
    let mut bars: BTreeMap<Lengths, Tally> = BTreeMap::new();
    for bar in row.bars.values().filter(|bar| bar.calls > 0) {
        let (samples, weight) = (bar.calls, bar.total_ns);
        *bars.entry(Lengths::of(weight / samples)).or_default() += Tally { samples, weight };
    }
    histogram::print(
        page,
        &bars,
        titled(Kind::Number, ["Share", "Calls"]),
        |tally| {
            [
                percent(tally.weight, row.all.total_ns),
                count(tally.samples),
            ]
            .map(Cell::from)
        },
    );
    page.gap();
    let figures = titled(
        Kind::Number,
        ["Slowest", "Running", "Runnable", "Blocked", "Began", "TID"],
    );
    let mut grid = Grid::new(chain(
        figures,
        [("Thread", Kind::Text), ("Stack", Kind::Path)],
    ));
    for call in row.slowest.iter().take(most_calls) {
        let (thread, run) = (
            &catalog.threads[call.thread],
            catalog.process_of(call.thread).run,
        );
        let began = call.time.saturating_sub(catalog.runs[run].run.start) as f64 / 1e6;
        let cells = chain!(
            [span(call.length_ns)],
            call.states_ns
                .map_or_else(Default::default, |parts| parts.map(span)),
            [
                format!("{began:+.3} s"),
                thread.tid.to_string(),
                thread.name.clone(),
                path(catalog, call, 2 * PATH_FUNCTIONS)
            ]
        );
        grid.row(cells.map(Cell::from));
    }
    grid.print(page);
}
