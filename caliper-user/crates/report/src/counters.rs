//! Exact counts: of all the processes together, and of each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use caliper_model::Unit;
use caliper_profile::catalog::{Count, MeasuredEvent};
use caliper_profile::counters::{self, CounterTotals, Ratio, RatioKind, Series, Spread};
use caliper_profile::group::{Group, GroupBy};
use caliper_profile::ids::CounterId;
use caliper_profile::{Profile, Queries};
use itertools::{Itertools, chain};

use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::{self, counted, others, time};
use super::page::{Page, Tone};
use super::style::{SortBy, Style};
use super::summaries::one_or_many;

/// Goes before a count that is not exact.
const ESTIMATE: &str = "~";
/// What the names and PIDs of a table of processes take of the page.
const NAME_ROOM: usize = 34;

/// Of one program, or else of all.
pub fn summary(page: &mut Page, profile: &dyn Queries, program: Option<&str>) -> Result<()> {
    let catalog = &profile.catalog;
    if catalog.counters.is_empty() {
        return Ok(());
    }
    let name = |row: &Count| &catalog.processes[row.process].image.name;
    let rows = (profile.counts()).filter(|row| program.is_none_or(|wanted| wanted == name(row)));
    let series = profile.sum_counts(&[rows.collect()])?.remove(0);
    let several = series.values().any(|own| own.by_run.len() > 1);
    page.heading("Counter Summary");
    let first = if several { "Mean" } else { "Count" };
    let figures = titled(Kind::Number, [first, "Spread", "Least", "Most", "Sum"]);
    let mut grid = Grid::new(chain(figures, titled(Kind::Text, ["Event", ""])));
    for (id, event) in catalog.counters.iter() {
        let own = &series[id];
        let tone = if own.all.is_exact() {
            Tone::Faint
        } else {
            Tone::Warm
        };
        let remarks = Cell::toned(remarks(profile, &series, id).join("; "), tone);
        let spread = own.spread().filter(|_| !own.all.is_unknown());
        let spread = spread_cells(event.unit, spread, own.all.count);
        let figures = chain([mean(event, own, own.mean() as u64)], spread).map(Cell::from);
        grid.row(chain(figures, [Cell::from(&event.name), remarks]));
    }
    let counting = profile.run_entries().filter(|run| !run.counters.is_empty());
    let lengths = counting.map(|entry| entry.length_ns());
    let sum = lengths.clone().fold(0, u64::saturating_add);
    let elapsed = sum / lengths.clone().count().max(1) as u64;
    let spread = spread_cells(Unit::Ns, Spread::of(lengths), sum);
    grid.row(chain!([time(elapsed, elapsed)], spread, ["(elapsed)".into()]).map(Cell::from));
    grid.print(page);
    if several {
        let text = "Spread is the standard deviation between runs, as a share of the mean.";
        page.paragraph(text, Tone::Faint);
    }
    if series.values().any(|own| !own.all.is_exact()) {
        let text = format!(
            "{ESTIMATE} marks an estimate: events took turns on the hardware's counters. Count fewer at once."
        );
        page.paragraph(&text, Tone::Warm);
    }
    Ok(())
}

/// The name of each row, its PIDs, and a series for each counter.
fn process_rows(
    style: &Style,
    profile: &dyn Queries,
    group_by: GroupBy,
    totals: &CounterTotals,
) -> Result<Vec<(String, String, CounterTotals)>> {
    let catalog = &profile.catalog;
    let mut groups = BTreeMap::<Group, Vec<&Count>>::new();
    for row in profile.counts() {
        let group = group_by.group(catalog, row.process, catalog.processes[row.process].cgroup);
        groups.entry(group).or_default().push(row);
    }
    let images = profile.counts().unique_by(|row| row.process).count();
    if images <= profile.runs().count() && groups.len() < 2 {
        return Ok(Vec::new());
    }
    let (groups, counts): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
    let first = counters::clock(catalog).unwrap_or_default();
    let mut rows = Vec::from_iter(itertools::izip!(
        groups,
        &counts,
        profile.sum_counts(&counts)?
    ));
    let weight = |row: &(_, _, CounterTotals)| row.2[first].all.count;
    rows.sort_by_key(|row| Reverse(weight(row)));
    let rest = (style.cutoff).split_off(&mut rows, weight, totals[first].all.count);
    let mut rows = Vec::from_iter(rows.into_iter().map(|(group, counts, series)| {
        let processes = counts.iter().map(|row| &catalog.processes[row.process]);
        let pids = processes.unique_by(|of| (of.run, of.image.pid)).count();
        let image = &catalog.processes[counts[0].process].image;
        let name = match group {
            Group::Cgroup(_) => group.title(catalog).unwrap_or_default(),
            _ => image.name.clone(),
        };
        (name, one_or_many(pids, image.pid, "PID"), series)
    }));
    if style.sort_by == SortBy::Name {
        rows.sort_by(|a, b| a.0.cmp(&b.0));
    }
    if !rest.is_empty() {
        let hidden = rest.iter().flat_map(|row| row.1).copied().collect();
        let series = profile.sum_counts(&[hidden])?.remove(0);
        rows.push((others(rest.len()), String::new(), series));
    }
    Ok(rows)
}

/// Processes of one name share a row, unless the report is by process or cgroup.
pub fn by_process(page: &mut Page, style: &Style, profile: &dyn Queries) -> Result<()> {
    let (group_by, subject) = match style.group_by {
        Some(GroupBy::Cgroup) => (GroupBy::Cgroup, "Cgroup"),
        Some(GroupBy::Process) => (GroupBy::Process, "Process"),
        _ => (GroupBy::Executable, "Process"),
    };
    let (catalog, totals) = (&profile.catalog, profile.sum_all_counts()?);
    let rows = process_rows(style, profile, group_by, &totals)?;
    if rows.is_empty() {
        return Ok(());
    }
    let mut columns: Vec<(&str, Vec<String>)> = Vec::new();
    for (id, event) in catalog.counters.iter() {
        let largest = totals[id].mean() as u64;
        let cells = rows.iter().map(|row| mean(event, &row.2[id], largest));
        columns.push((&event.name, cells.collect()));
        if let Some(ratio) = Ratio::of(catalog, id) {
            let cells = rows.iter().map(|row| ratio_text(ratio, &row.2));
            let title = match ratio.kind {
                RatioKind::InstructionsPerCycle => "IPC",
                RatioKind::Share => "Rate",
                RatioKind::PerThousandInstructions => "MPKI",
            };
            columns.push((title, cells.map(Option::unwrap_or_default).collect()));
        }
    }
    page.heading(&format!("Counters by {subject}"));
    if totals.values().any(|own| own.by_run.len() > 1) {
        page.paragraph("Each figure is the mean of all the runs.", Tone::Faint);
    }
    for columns in fitting(&columns, page.layout.width - NAME_ROOM) {
        let titles = columns.iter().map(|(title, _)| (*title, Kind::Number));
        let mut grid = Grid::new(titles.chain([("PID", Kind::Number), (subject, Kind::Text)]));
        for (index, (name, pids, _)) in rows.iter().enumerate() {
            let figures = columns.iter().map(|(_, cells)| &cells[index]);
            grid.row(figures.chain([pids, name]).map(Cell::from));
        }
        grid.print(page);
        page.gap();
    }
    Ok(())
}

/// As many columns at a time as there is room for. A ratio stays beside its counter.
fn fitting<'a>(
    columns: &'a [(&str, Vec<String>)],
    room: usize,
) -> Vec<&'a [(&'a str, Vec<String>)]> {
    let (mut parts, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, (title, cells)) in columns.iter().enumerate() {
        let width = 2 + cells.iter().map(String::len).fold(title.len(), usize::max);
        if used + width > room && index > start && !["IPC", "Rate", "MPKI"].contains(title) {
            parts.push(&columns[start..index]);
            start = index;
            used = 0;
        }
        used += width;
    }
    parts.push(&columns[start..]);
    parts
}

fn mean(event: &MeasuredEvent, series: &Series, largest: u64) -> String {
    let mark = if series.all.is_exact() { "" } else { ESTIMATE };
    match series.by_run.len() {
        _ if series.all.is_unknown() => "not counted".to_owned(),
        2.. if event.unit == Unit::Events && largest < 100 => format!("{mark}{:.1}", series.mean()),
        runs => {
            let runs = runs.max(1) as u64;
            let mean = series.all.count.saturating_add(runs / 2) / runs;
            format!("{mark}{}", numbers::weight(event.unit, mean, largest))
        }
    }
}

fn spread_cells(unit: Unit, spread: Option<Spread>, sum: u64) -> [String; 4] {
    spread.map_or_else(Default::default, |spread| {
        let [least, most, sum] = [spread.least, spread.most, sum]
            .map(|figure| numbers::weight(unit, figure, spread.mean as u64));
        [format!("+-{:.1}%", spread.percent()), least, most, sum]
    })
}

fn ratio_text(ratio: Ratio, series: &CounterTotals) -> Option<String> {
    let value = ratio.value(series)?;
    let exact = series[ratio.of].all.is_exact() && series[ratio.to].all.is_exact();
    let mark = if exact { "" } else { ESTIMATE };
    Some(match ratio.kind {
        RatioKind::InstructionsPerCycle => format!("{mark}{value:.2}"),
        RatioKind::Share => format!("{mark}{:.2}%", value * 100.0),
        RatioKind::PerThousandInstructions => format!("{mark}{:.2}", value * 1000.0),
    })
}

fn remarks(profile: &Profile, series: &CounterTotals, id: CounterId) -> Vec<String> {
    let (catalog, own) = (&profile.catalog, &series[id]);
    let mut remarks = Vec::new();
    if counters::clock(catalog) == Some(id) {
        let runs = own.by_run.keys().map(|&run| &catalog.runs[run]);
        let elapsed: f64 = runs.map(|run| run.length_ns() as f64).sum();
        let busy = own.all.count as f64 / elapsed;
        remarks.extend((elapsed > 0.0).then(|| format!("{busy:.2} CPUs busy")));
    }
    if let Some(ratio) = Ratio::of(catalog, id) {
        remarks.extend(ratio_text(ratio, series).map(|text| match ratio.kind {
            RatioKind::InstructionsPerCycle => format!("{text} per cycle (IPC)"),
            RatioKind::Share => format!("{text} of {}", catalog.counters[ratio.to].name),
            RatioKind::PerThousandInstructions => format!("{text} per 1,000 instructions (MPKI)"),
        }));
    }
    if let Some(share) = own.all.running_share().filter(|_| own.all.scaled > 0) {
        remarks.push(format!("scaled from {:.1}% of the time", share * 100.0));
    }
    if own.all.uncounted > 0 && !own.all.is_unknown() {
        let processes = counted(own.all.uncounted, "process");
        remarks.push(format!("not counted in {processes}"));
    }
    if own.by_run.len() < profile.runs().count() {
        remarks.push(format!("in {}", counted(own.by_run.len(), "run")));
    }
    remarks
}
