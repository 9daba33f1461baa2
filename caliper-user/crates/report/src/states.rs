//! Time on and off the CPU: by state for the wall clock, and by reason for waits.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use caliper_model::{EventKind, Tally, ThreadState};
use caliper_profile::View;
use caliper_profile::queries::{Summarized, Summary};
use caliper_profile::totals::Context;
use itertools::{Itertools, chain};

use super::folding::Folding;
use super::functions::{Chosen, Names};
use super::grid::{Cell, Grid, Kind, titled};
use super::numbers::percent;
use super::page::{Page, Tone};
use super::summaries::{THREAD_COLUMNS, flat, remainder, tally_cells, tally_columns, thread_cells};

/// How the weight of each row divides among states or reasons.
struct Splits<K> {
    rows: HashMap<K, HashMap<&'static str, u64>>,
    of_waits: bool,
}

impl<K: Hash + Eq> Splits<K> {
    fn new(view: &View) -> Self {
        Self {
            rows: HashMap::new(),
            of_waits: view.event.kind == EventKind::Waits,
        }
    }

    fn add(&mut self, key: K, context: &Context, tally: Tally) {
        let split = self.rows.entry(key).or_default();
        *split.entry(context.activity()).or_default() += tally.weight;
    }

    /// Under [`COLUMNS`]: three shares for the wall clock, and the main reasons for waits.
    fn cells(&self, key: &K) -> [String; 4] {
        let Some(split) = self.rows.get(key) else {
            return Default::default();
        };
        let whole = split.values().sum();
        let share = |name: &str| percent(split.get(name).copied().unwrap_or(0), whole);
        if !self.of_waits {
            let [running, runnable, blocked] = [
                ThreadState::Running,
                ThreadState::Runnable,
                ThreadState::Blocked,
            ]
            .map(|state| share(state.name()));
            return [running, runnable, blocked, String::new()];
        }
        let names = split
            .keys()
            .sorted_by_key(|&name| (Reverse(split[name]), name));
        let mut reasons = names.take(2).map(|name| match split.len() {
            1 => name.to_string(),
            _ => format!("{name} {}", share(name)),
        });
        ["", "", "", &reasons.join(", ")].map(Into::into)
    }
}

const COLUMNS: [(&str, Kind); 4] = [
    ("Running", Kind::Number),
    ("Runnable", Kind::Number),
    ("Blocked", Kind::Number),
    ("Reason", Kind::Text),
];

pub fn summary(page: &mut Page, view: &View) {
    page.heading("State Summary");
    let more = titled(Kind::Text, ["State", ""]);
    let mut grid = Grid::new(chain(tally_columns(view, "Share"), more));
    let meanings = ["on a CPU", "waiting for a CPU", "waiting for anything else"];
    for (&state, meaning) in ThreadState::ALL.iter().zip(meanings) {
        let cells = tally_cells(view, view.sum(|context| context.state == state));
        grid.row(chain(cells, [state.name().into(), Cell::faint(meaning)]));
    }
    grid.print(page);
}

/// Threads of one name share a row, but a main thread has its own: an idle pool, which often has
/// the same name, would hide it.
pub fn threads(page: &mut Page, folding: &Folding, view: &Summarized) -> Result<()> {
    let (catalog, rows) = (view.catalog, view.summary(Summary::ThreadRoles)?);
    if rows.iter().map(|(key, _)| key.members).sum::<usize>() < 2 {
        return Ok(());
    }
    let role = |context: &Context| {
        let thread = &catalog.threads[context.thread];
        let image = &catalog.processes[thread.process].image;
        (&image.name, &thread.name, thread.tid == image.pid)
    };
    let mut splits = Splits::new(view);
    for (context, tally) in view.contexts() {
        splits.add(role(context), context, tally);
    }
    let ([a, b, c, d], [tid, process, thread]) = (COLUMNS, THREAD_COLUMNS);
    let columns = [a, b, c, d, tid, process, thread];
    flat(page, folding, view, "Thread", columns, rows, |key| {
        let role @ (_, _, is_main) = role(&key.context);
        let ([a, b, c, d], [tid, process, thread]) = (splits.cells(&role), thread_cells(view, key));
        let thread = thread + if is_main { " (main)" } else { "" };
        [a, b, c, d, tid, process, thread]
    });
    Ok(())
}

pub fn functions(page: &mut Page, view: &View, Chosen { rows, rest, names }: Chosen) {
    let catalog = view.catalog;
    let mut shown = catalog.functions.map(|_| false);
    rows.iter().for_each(|row| shown[row.function] = true);
    let mut splits = Splits::new(view);
    for (stack, context, tally) in view.pairs() {
        let on_stack = catalog.path(stack).filter(|&function| shown[function]);
        for function in on_stack.sorted_unstable().dedup() {
            splits.add(function, context, tally);
        }
    }
    page.heading("Function Summary");
    let parts = if splits.of_waits { "reasons" } else { "states" };
    let text = format!(
        "A wait counts as Self time of the program's function that made the blocking call. The {parts} divide each function's Total."
    );
    page.paragraph(&text, Tone::Faint);
    page.gap();
    let (own, total) = (tally_columns(view, "Self"), [("Total", Kind::Number)]);
    let mut grid = Grid::new(chain!(own, total, COLUMNS, Names::COLUMNS));
    grid.spare("Time");
    for row in &rows {
        let total = percent(row.total.weight, view.total.weight);
        let figures = chain([total], splits.cells(&row.function)).map(Cell::from);
        let names = names.cells(row.function);
        grid.row(chain!(tally_cells(view, row.own), figures, names));
    }
    remainder(&mut grid, view, 7, rest.into_iter());
    grid.print(page);
}
