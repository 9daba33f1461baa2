//! Time on and off the CPU: by state for the wall clock, and by reason for waits.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use caliper_analysis::graph::FunctionTotal;
use caliper_analysis::{Context, View};
use caliper_model::{EventKind, Tally, ThreadState};

use super::functions;
use super::grid::{Cell, Grid, Kind};
use super::numbers::percent;
use super::page::{Page, Tone};
use super::style::Style;
use super::summaries::{Ids, flat, one_or_many, remainder, tally_cells, tally_columns};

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
        *self
            .rows
            .entry(key)
            .or_default()
            .entry(context.activity())
            .or_default() += tally.weight;
    }

    /// Under [`COLUMNS`]: three shares for the wall clock, and the main reasons for waits.
    fn cells(&self, key: &K) -> [String; 4] {
        let Some(split) = self.rows.get(key) else {
            return Default::default();
        };
        let whole = split.values().sum();
        let share = |state: ThreadState| match self.of_waits {
            true => String::new(),
            false => percent(split.get(state.name()).copied().unwrap_or(0), whole),
        };
        let mut reasons: Vec<_> = split.iter().filter(|_| self.of_waits).collect();
        reasons.sort_by_key(|&(name, weight)| (std::cmp::Reverse(weight), name));
        let reasons: Vec<_> = match reasons[..] {
            [(name, _)] => vec![(*name).to_owned()],
            _ => (reasons.iter().take(2))
                .map(|(name, weight)| format!("{name} {}", percent(**weight, whole)))
                .collect(),
        };
        [
            share(ThreadState::Running),
            share(ThreadState::Runnable),
            share(ThreadState::Blocked),
            reasons.join(", "),
        ]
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
    let more = [("State", Kind::Text), ("", Kind::Text)];
    let mut grid = Grid::new(tally_columns(view, "Share").into_iter().chain(more));
    for (&state, meaning) in
        ThreadState::ALL
            .iter()
            .zip(["on a CPU", "waiting for a CPU", "waiting for anything else"])
    {
        let cells = tally_cells(view, view.sum(|context| context.state == state));
        grid.row(
            cells
                .into_iter()
                .chain([state.name().into(), Cell::toned(meaning, Tone::Faint)]),
        );
    }
    grid.print(page);
}

/// Threads of one name share a row, but a main thread has its own: an idle pool, which often has
/// the same name, would hide it.
pub fn threads(page: &mut Page, style: &Style, view: &View) -> Result<()> {
    let catalog = view.catalog;
    let names = |context: &Context| {
        let (image, thread) = (
            &catalog.process_of(context.thread).image,
            &catalog.threads[context.thread],
        );
        (
            image.name.as_str(),
            thread.name.as_str(),
            thread.tid == image.pid,
        )
    };
    let (mut splits, mut tids) = (Splits::new(view), HashMap::<_, Ids>::new());
    for (context, tally) in &view.contexts {
        let id = (
            catalog.process_of(context.thread).run,
            catalog.threads[context.thread].tid,
        );
        splits.add(names(context), context, *tally);
        tids.entry(names(context)).or_default().insert(id);
    }
    if tids.values().map(Ids::len).sum::<usize>() < 2 {
        return Ok(());
    }
    let [a, b, c, d] = COLUMNS;
    let columns = [
        a,
        b,
        c,
        d,
        ("TID", Kind::Number),
        ("Process", Kind::Text),
        ("Thread", Kind::Text),
    ];
    flat(
        page,
        style,
        view,
        "Thread",
        columns,
        view.by_context(names)?,
        |names| {
            let [a, b, c, d] = splits.cells(names);
            [
                a,
                b,
                c,
                d,
                one_or_many(&tids[names], "TID"),
                names.0.to_owned(),
                format!("{}{}", names.1, if names.2 { " (main)" } else { "" }),
            ]
        },
    );
    Ok(())
}

pub fn functions(page: &mut Page, style: &Style, view: &View, functions: &[FunctionTotal]) {
    let catalog = view.catalog;
    let (rows, rest) = functions::chosen(style, view, functions);
    let mut shown = vec![false; catalog.functions.len()];
    rows.iter()
        .for_each(|row| shown[row.function as usize] = true);
    let mut splits = Splits::new(view);
    for (stack, context, tally) in view.pairs() {
        let on_stack = catalog.positions(stack).map(|at| at.function);
        let mut on_stack: Vec<_> = on_stack.filter(|&it| shown[it as usize]).collect();
        on_stack.sort_unstable();
        on_stack.dedup();
        on_stack
            .into_iter()
            .for_each(|function| splits.add(function, context, tally));
    }
    page.heading("Function Summary");
    let parts = if splits.of_waits { "reasons" } else { "states" };
    let text = format!(
        "Time off the CPU is the Self of the function that called the system's libraries. The {parts} are those of Total."
    );
    page.paragraph(&text, Tone::Faint);
    page.gap();
    let columns = tally_columns(view, "Self")
        .into_iter()
        .chain([("Total", Kind::Number)])
        .chain(COLUMNS);
    let mut grid = Grid::new(columns.chain([("Module", Kind::Text), ("Function", Kind::Function)]));
    for row in &rows {
        let total = percent(row.total.weight, view.total.weight);
        let figures = [total]
            .into_iter()
            .chain(splits.cells(&row.function))
            .map(Cell::from);
        let module = Cell::toned(&catalog.module_of(row.function).name, Tone::Faint);
        let names = [module, (&catalog.functions[row.function].name).into()];
        grid.row(
            tally_cells(view, row.own)
                .into_iter()
                .chain(figures)
                .chain(names),
        );
    }
    remainder(
        &mut grid,
        view,
        6,
        rest.iter().map(|row| row.own).filter(|own| own.samples > 0),
    );
    grid.print(page);
}
