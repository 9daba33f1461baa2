//! The tables of host context. Each is printed only if it has more to say than the summary does.

use std::cmp::Reverse;

use caliper_model::Holder;
use caliper_profile::Profile;
use itertools::{Itertools, chain};

use super::troubles::{Resource, Troubles, Waiting, cpus, holder_name};
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, others, time};
use crate::page::{Page, Tone};

const MOST_ROWS: usize = 10;

pub fn details(page: &mut Page, profile: &Profile) {
    let troubles = Troubles::of(&profile.host);
    throttling(page, &troubles);
    if let Some(waiting) = &troubles.waiting {
        delays(page, profile, waiting);
        holders(page, waiting);
    }
    pressure(page, profile, &troubles);
}

fn print<const N: usize>(page: &mut Page, title: &str, mut grid: Grid, rows: Vec<[Cell; N]>) {
    let more = rows.len().saturating_sub(MOST_ROWS);
    rows.into_iter()
        .take(MOST_ROWS)
        .for_each(|row| grid.row(row));
    if more > 0 {
        grid.remark(Cell::faint(others(more)));
    }
    page.heading(title);
    grid.print(page);
}

fn throttling(page: &mut Page, troubles: &Troubles) {
    let [worst, _, ..] = &troubles.limits[..] else {
        return;
    };
    let numbers = titled(Kind::Number, ["Held back", "Throttled", "Periods", "Limit"]);
    let rows = troubles.limits.iter().map(|of| {
        [
            time(of.limit.throttled_ns, worst.limit.throttled_ns).into(),
            Cell::share(
                of.limit.throttled_periods.min(of.limit.periods),
                of.limit.periods,
            ),
            count(of.limit.periods).into(),
            cpus(of.limit.cpus).into(),
            of.cgroup.into(),
        ]
    });
    let grid = Grid::new(chain(numbers, [("Cgroup", Kind::Path)]));
    print(page, "Throttling", grid, rows.collect());
}

fn delays(page: &mut Page, profile: &Profile, waiting: &Waiting) {
    let all = waiting.delay;
    let cgroups = profile.host.delays.iter();
    let cgroups = cgroups.filter(|(_, delays)| delays.wait_ns >= all.wait_ns / 50);
    let cgroups = cgroups.sorted_by_key(|(_, delays)| Reverse(delays.wait_ns));
    let rows = Vec::from_iter(cgroups.map(|(path, delays)| {
        [
            time(delays.wait_ns, all.runnable_ns()).into(),
            Cell::share(delays.wait_ns, delays.runnable_ns()),
            time(delays.run_ns, all.runnable_ns()).into(),
            path.as_deref().unwrap_or("[unknown]").into(),
        ]
    }));
    if rows.len() > 1 {
        let numbers = titled(Kind::Number, ["Waited", "Of runnable", "Ran"]);
        let grid = Grid::new(chain(numbers, [("Cgroup", Kind::Path)]));
        print(page, "Who Waited for a CPU", grid, rows);
    }
}

fn holders(page: &mut Page, waiting: &Waiting) {
    let neighbours = waiting
        .holders
        .iter()
        .filter(|(key, _)| key.holder != Holder::Target);
    if neighbours.count() <= 2 {
        return;
    }
    let rows = waiting.holders.iter().map(|(key, held)| {
        [
            Cell::share(held.wait_ns, waiting.whole_ns),
            time(held.wait_ns, waiting.whole_ns).into(),
            held.pid.iter().join("").into(),
            key.holder.name().into(),
            holder_name(key).into(),
            key.cgroup.as_deref().unwrap_or_default().into(),
        ]
    });
    let grid = Grid::new(chain!(
        titled(Kind::Number, ["Share", "Waited", "PID"]),
        titled(Kind::Text, ["Whose", "Program"]),
        [("Cgroup", Kind::Path)]
    ));
    print(page, "Who Had the CPU", grid, rows.collect());
    let text =
        "Sampled: each row had a CPU while a thread of the target was in that CPU's run queue.";
    page.paragraph(text, Tone::Faint);
}

fn pressure(page: &mut Page, profile: &Profile, troubles: &Troubles) {
    if troubles
        .stalls
        .iter()
        .map(|stall| stall.resource)
        .all_unique()
    {
        return;
    }
    let paths = troubles
        .stalls
        .iter()
        .map(|stall| stall.cgroup.unwrap_or("/"))
        .unique();
    let rows = paths.filter_map(|path| {
        let stalls = profile.host.cgroups.get(path)?;
        let [cpu, memory, io] = [Resource::Cpu, Resource::Memory, Resource::Io].map(|resource| {
            let ns = resource.stalled_ns(stalls.pressure);
            let share = |ns: u64| Cell::share(ns.min(stalls.length_ns), stalls.length_ns);
            ns.map(share).unwrap_or_default()
        });
        Some([cpu, memory, io, path.into()])
    });
    let numbers = titled(Kind::Number, ["CPU", "Memory", "I/O"]);
    let grid = Grid::new(chain(numbers, [("Cgroup", Kind::Path)]));
    print(page, "Pressure", grid, rows.collect());
    let text = "The share of the time in which some task of the cgroup waited for each.";
    page.paragraph(text, Tone::Faint);
}
