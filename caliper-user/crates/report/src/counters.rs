//! Exact counts: of all the processes together, and of each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_analysis::Profile;
use caliper_analysis::catalog::{Count, Event};
use caliper_analysis::counters::{self, Ratio, RatioKind, Series, Spread};
use caliper_analysis::group::{Group, GroupBy};
use caliper_model::Unit;

use super::grid::{Cell, Grid, Kind};
use super::numbers::{self, counted, others, time};
use super::page::{Page, Tone};
use super::style::{SortBy, Style};
use super::summaries::{Ids, one_or_many};

/// Goes before a count that is not exact.
const ESTIMATE: &str = "~";
/// What the names and PIDs of a table of processes take of the page.
const NAME_ROOM: usize = 34;

/// Of one program, or else of all.
pub fn summary(page: &mut Page, profile: &Profile, program: Option<&str>) {
    let catalog = &profile.catalog;
    if catalog.counters.is_empty() {
        return;
    }
    let rows = profile
        .counts()
        .filter(|row| program.is_none_or(|name| catalog.processes[row.process].image.name == name));
    let series = counters::sum(profile, rows);
    let several = series.iter().any(|it| it.by_run.len() > 1);
    page.heading("Counter Summary");
    let figures = [
        if several { "Mean" } else { "Count" },
        "Spread",
        "Least",
        "Most",
        "Sum",
    ];
    let figures = figures.map(|title| (title, Kind::Number)).into_iter();
    let mut grid = Grid::new(figures.chain([("Event", Kind::Text), ("", Kind::Text)]));
    for ((id, event), own) in catalog.counters.iter().zip(&series) {
        let remarks = Cell::toned(
            remarks(profile, &series, id).join("; "),
            if own.all.is_exact() {
                Tone::Faint
            } else {
                Tone::Warm
            },
        );
        let spread = own.spread().filter(|_| !own.all.is_unknown());
        let figures = [mean(event, own, own.mean() as u64)]
            .into_iter()
            .chain(spread_cells(event.unit, spread, own.all.count));
        grid.row(
            figures
                .chain([event.name.clone()])
                .map(Cell::from)
                .chain([remarks]),
        );
    }
    let counting = profile.runs().filter(|entry| !entry.counters.is_empty());
    let lengths = counting.map(|entry| entry.length_ns());
    let sum = lengths.clone().fold(0, u64::saturating_add);
    let elapsed = sum / lengths.clone().count().max(1) as u64;
    let figures = [time(elapsed, elapsed)].into_iter().chain(spread_cells(
        Unit::Ns,
        Spread::of(lengths),
        sum,
    ));
    grid.row(figures.chain(["(elapsed)".to_owned()]).map(Cell::from));
    grid.print(page);
    if several {
        page.paragraph(
            "Spread is the standard deviation between runs, as a share of the mean.",
            Tone::Faint,
        );
    }
    if series.iter().any(|it| !it.all.is_exact()) {
        let text = format!(
            "{ESTIMATE} marks an estimate: events took turns on the hardware's counters. Count fewer at once."
        );
        page.paragraph(&text, Tone::Warm);
    }
}

/// Processes of one name share a row, unless the report is by process or cgroup.
pub fn by_process(page: &mut Page, style: &Style, profile: &Profile) {
    let catalog = &profile.catalog;
    let group_by = style
        .group_by
        .filter(|&it| it != GroupBy::None)
        .unwrap_or(GroupBy::Executable);
    let (mut groups, mut all) = (BTreeMap::<Group, (Ids, Vec<&Count>)>::new(), Ids::new());
    for row in profile.counts() {
        let process = &catalog.processes[row.process];
        let group = groups
            .entry(group_by.group_of_process(catalog, row.process, process.image.cgroup))
            .or_default();
        group.0.insert((process.run, process.image.pid));
        group.1.push(row);
        all.insert((0, row.process));
    }
    if all.len() <= profile.runs().count() && groups.len() < 2 {
        return;
    }
    // Each row has its name, its PIDs and a series for each counter.
    let row = |(group, (pids, rows)): (&Group, &(Ids, Vec<&Count>))| {
        let name = match group {
            Group::Process(id) => catalog.processes[*id].image.name.clone(),
            _ => group.title(catalog).unwrap_or_default(),
        };
        (
            name,
            one_or_many(pids, "PID"),
            counters::sum(profile, rows.iter().copied()),
        )
    };
    let first = counters::clock(catalog).unwrap_or(0);
    let weight = |rows: &[&Count]| {
        (rows.iter().filter(|it| it.counter == first))
            .fold(0, |sum: u64, it| sum.saturating_add(it.count))
    };
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_cached_key(|(_, (_, rows))| Reverse(weight(rows)));
    let totals = counters::sum(profile, profile.counts());
    let weights = groups.iter().map(|(_, (_, rows))| weight(rows));
    let rest = groups.split_off(style.cutoff.rows(weights, totals[first as usize].all.count));
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    if style.sort_by == SortBy::Name {
        rows.sort_by(|a, b| a.0.cmp(&b.0));
    }
    if !rest.is_empty() {
        let hidden = rest.iter().flat_map(|(_, (_, rows))| rows.iter().copied());
        rows.push((
            others(rest.len()),
            String::new(),
            counters::sum(profile, hidden),
        ));
    }

    let mut columns: Vec<(String, Vec<String>)> = Vec::new();
    for ((id, event), total) in catalog.counters.iter().zip(&totals) {
        let cells = rows
            .iter()
            .map(|row| mean(event, &row.2[id as usize], total.mean() as u64));
        columns.push((event.name.clone(), cells.collect()));
        if let Some(ratio) = Ratio::of(catalog, id) {
            let cells = rows
                .iter()
                .map(|row| ratio_text(ratio, &row.2).unwrap_or_default());
            let title = match ratio.kind {
                RatioKind::InstructionsPerCycle => "IPC",
                RatioKind::Share => "Rate",
                RatioKind::PerThousandInstructions => "MPKI",
            };
            columns.push((title.to_owned(), cells.collect()));
        }
    }
    let subject = if group_by == GroupBy::Cgroup {
        "Cgroup"
    } else {
        "Process"
    };
    page.heading(&format!("Counters by {subject}"));
    if totals.iter().any(|it| it.by_run.len() > 1) {
        page.paragraph("Each figure is the mean of all the runs.", Tone::Faint);
    }
    for columns in fitting(&columns, page.layout.width - NAME_ROOM) {
        let titles = columns.iter().map(|it| (it.0.as_str(), Kind::Number));
        let mut grid = Grid::new(titles.chain([("PID", Kind::Number), (subject, Kind::Text)]));
        for (index, (name, pids, _)) in rows.iter().enumerate() {
            grid.row(
                columns
                    .iter()
                    .map(|it| &it.1[index])
                    .chain([pids, name])
                    .map(Cell::from),
            );
        }
        grid.print(page);
        page.gap();
    }
}

/// As many columns at a time as there is room for. A ratio stays beside its counter.
fn fitting(columns: &[(String, Vec<String>)], room: usize) -> Vec<&[(String, Vec<String>)]> {
    let (mut parts, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, (title, cells)) in columns.iter().enumerate() {
        let width = 2 + cells
            .iter()
            .chain([title])
            .map(String::len)
            .max()
            .unwrap_or(0);
        if used + width > room
            && index > start
            && !["IPC", "Rate", "MPKI"].contains(&title.as_str())
        {
            parts.push(&columns[start..index]);
            (start, used) = (index, 0);
        }
        used += width;
    }
    parts.push(&columns[start..]);
    parts
}

fn mean(event: &Event, series: &Series, largest: u64) -> String {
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
            .map(|it| numbers::weight(unit, it, spread.mean as u64));
        [format!("+-{:.1}%", spread.percent()), least, most, sum]
    })
}

fn ratio_text(ratio: Ratio, series: &[Series]) -> Option<String> {
    let value = ratio.value(series)?;
    let exact = [ratio.of, ratio.to]
        .iter()
        .all(|&id| series[id as usize].all.is_exact());
    let mark = if exact { "" } else { ESTIMATE };
    Some(match ratio.kind {
        RatioKind::InstructionsPerCycle => format!("{mark}{value:.2}"),
        RatioKind::Share => format!("{mark}{:.2}%", value * 100.0),
        RatioKind::PerThousandInstructions => format!("{mark}{:.2}", value * 1000.0),
    })
}

fn remarks(profile: &Profile, series: &[Series], id: u32) -> Vec<String> {
    let (catalog, own) = (&profile.catalog, &series[id as usize]);
    let mut remarks = Vec::new();
    if counters::clock(catalog) == Some(id) {
        let elapsed: f64 = own
            .by_run
            .keys()
            .map(|&run| catalog.runs[run].length_ns() as f64)
            .sum();
        remarks.extend(
            (elapsed > 0.0).then(|| format!("{:.2} CPUs busy", own.all.count as f64 / elapsed)),
        );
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
        remarks.push(format!(
            "not counted in {}",
            counted(own.all.uncounted, "process")
        ));
    }
    if own.by_run.len() < profile.runs().count() {
        remarks.push(format!("in {}", counted(own.by_run.len(), "run")));
    }
    remarks
}
