//! The flat summaries: lazy queries over a frame of totals. Reports, the GUI and the public tables
//! all print their rows.

use anyhow::Result;
use caliper_database::columns::{Fields, Integer, fractions, integers, texts};
use caliper_model::{EventKind, Tally};
use caliper_profile::catalog::{Count, Position};
use caliper_profile::counters::{Counted, CounterTotals, Series};
use caliper_profile::ids::{CounterId, RunId, StackId};
use caliper_profile::queries::{Key, Rows, Summary};
use caliper_profile::totals::{Context, Total};
use caliper_profile::{Profile, View};
use itertools::{Itertools, izip};
use polars::prelude::*;

/// The totals of some views, each after the index of its view.
struct Totals<'a> {
    profile: &'a Profile,
    rows: Vec<(usize, &'a Total)>,
}

pub fn summarize(profile: &Profile, views: &[View], summary: Summary) -> Result<Vec<Rows>> {
    let parts = views.iter().map(|view| coarsest_totals(view, summary));
    let rows = (parts.enumerate()).flat_map(|(part, rows)| rows.iter().map(move |row| (part, row)));
    let rows = rows.collect_vec();
    let mut summaries = vec![Rows::new(); views.len()];
    if rows.is_empty() {
        return Ok(summaries);
    }
    let totals = Totals { profile, rows };
    let (mut columns, member) = totals.keys(&views[0], summary);
    columns.push(integers("part", totals.rows.iter().map(|row| row.0)));
    let keys = columns
        .iter()
        .map(|key| col(key.name().clone()))
        .collect_vec();
    let mut sums = vec![col("row").min(), col("samples").sum(), col("weight").sum()];
    sums.extend(
        member
            .is_some()
            .then(|| col("member").n_unique().cast(DataType::Int64)),
    );
    columns.extend(member.into_iter().chain([
        integers("row", 0..totals.rows.len()),
        integers("samples", totals.rows.iter().map(|row| row.1.tally.samples)),
        integers("weight", totals.rows.iter().map(|row| row.1.tally.weight)),
    ]));
    let order = SortMultipleOptions::new().with_order_descending_multi([true, false]);
    let frame = DataFrame::new_infer_height(columns)?.lazy();
    let sums = run(frame
        .group_by_stable(keys)
        .agg(sums)
        .sort(["weight", "row"], order))?;

    let members = if sums.0.schema().contains("member") {
        sums.integers("member")?
    } else {
        Vec::new()
    };
    let rows = izip!(
        sums.integers::<usize>("row")?,
        sums.integers("samples")?,
        sums.integers("weight")?
    );
    for (index, (row, samples, weight)) in rows.enumerate() {
        let (part, total) = totals.rows[row];
        let key = Key {
            stack: total.stack,
            context: profile.contexts[total.context],
            members: members.get(index).copied().unwrap_or(1),
        };
        summaries[part].push((key, Tally { samples, weight }));
    }
    Ok(summaries)
}

/// These plans leave nothing to optimize, and trying would be much of their cost.
fn run(query: LazyFrame) -> Result<Fields> {
    let answer = query
        .without_optimizations()
        .collect_with_engine(Engine::InMemory);
    Ok(Fields(answer?.unwrap_single()))
}

/// The fewest totals that still tell the summary's rows apart.
fn coarsest_totals<'a>(view: &'a View, summary: Summary) -> &'a [Total] {
    use Summary::*;
    match summary {
        DataAccesses => &view.by_pair,
        Modules | Functions | Statements | Instructions if view.event.kind != EventKind::Perf => {
            &view.by_pair
        }
        Modules | Functions | Statements | Instructions => &view.by_stack,
        Cgroups | Programs | Processes | Threads | ThreadNames | ThreadRoles => &view.by_context,
        Data | Activities | WaitLengths | Wakers => &view.by_context,
    }
}

impl<'a> Totals<'a> {
    fn each(&self) -> impl Iterator<Item = (StackId, &'a Context)> {
        (self.rows.iter()).map(|(_, total)| (total.stack, &self.profile.contexts[total.context]))
    }

    fn of_context<T: Integer>(&self, name: &str, of: impl Fn(&Context) -> T) -> Column {
        integers(name, self.each().map(|(_, context)| of(context)))
    }

    fn of_stack(&self, name: &str, of: impl Fn(StackId) -> u32) -> Column {
        integers(name, self.each().map(|(stack, _)| of(stack)))
    }

    /// The columns to group by, and one whose distinct values each row counts.
    fn keys(&self, view: &View, summary: Summary) -> (Vec<Column>, Option<Column>) {
        let catalog = &self.profile.catalog;
        let thread = |context: &Context| &catalog.threads[context.thread];
        let process = |context: &Context| catalog.process_of(context.thread);
        let text = |name, of: &dyn Fn(&Context) -> &'a str| {
            texts(name, self.each().map(|(_, context)| of(context)))
        };
        let program = || text("program", &|context| &process(context).image.name);
        let activity = || text("activity", &|context| context.activity());
        let data = || self.of_context("data", |context| Some(context.data?.0));
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        // Each run has PIDs and TIDs of its own.
        let members = |id: &dyn Fn(&Context) -> u32| {
            Some(self.of_context("member", |context| {
                pair(process(context).run.0, id(context))
            }))
        };
        let own = || {
            self.each()
                .map(|(stack, context)| view.own_place(stack, context))
        };
        let keys = match summary {
            Summary::Programs => {
                return (
                    vec![program()],
                    members(&|context| process(context).image.pid),
                );
            }
            Summary::ThreadNames | Summary::ThreadRoles => {
                let is_main = |context: &Context| thread(context).tid == process(context).image.pid;
                let apart = summary == Summary::ThreadRoles;
                let role = self.of_context("main", |context| u8::from(apart && is_main(context)));
                let name = text("thread", &|context| &thread(context).name);
                return (
                    vec![program(), name, role],
                    members(&|context| thread(context).tid),
                );
            }
            Summary::Cgroups => vec![self.of_context("cgroup", |context| Some(context.cgroup?.0))],
            Summary::Processes => vec![self.of_context("process", |context| process(context).id.0)],
            Summary::Threads => vec![self.of_context("thread", |context| context.thread.0)],
            Summary::Data => vec![data()],
            Summary::DataAccesses => vec![
                data(),
                self.of_stack("site", |id| catalog.call_site(id).function.0),
            ],
            Summary::Activities => vec![activity()],
            Summary::WaitLengths => {
                vec![self.of_context("bar", |context| Some(context.wait?.lengths.0))]
            }
            Summary::Wakers => {
                let waker =
                    |context: &Context| context.wait?.waker.map(|(pid, tid)| pair(pid, tid));
                let run = |context: &Context| waker(context).map(|_| process(context).run.0);
                vec![
                    activity(),
                    self.of_context("run", run),
                    self.of_context("waker", waker),
                    self.of_context("process", |context| Some(context.wait?.waker_process?.0)),
                ]
            }
            Summary::Modules => vec![integers(
                "module",
                own().map(|(id, _)| catalog.frames[id].module.0),
            )],
            Summary::Instructions => vec![integers("frame", own().map(|(id, _)| id.0))],
            Summary::Functions | Summary::Statements => {
                let places: Vec<Position> = own().map(|(_, at)| at).collect();
                let mut keys = vec![integers("function", places.iter().map(|at| at.function.0))];
                if summary == Summary::Statements {
                    keys.push(integers("file", places.iter().map(|at| Some(at.file?.0))));
                    keys.push(integers("line", places.iter().map(|at| at.line)));
                }
                keys
            }
        };
        (keys, None)
    }
}

/// A series for each of the catalog's counters, for each group of counts.
pub fn sum_counts(profile: &Profile, groups: &[Vec<&Count>]) -> Result<Vec<CounterTotals>> {
    let mut nothing = profile.catalog.counters.map(|_| Series::default());
    for (run, entry) in profile.numbered_runs() {
        for &counter in &entry.counters {
            nothing[counter].add(run, Counted::default());
        }
    }
    let mut totals = vec![nothing; groups.len()];
    let counts = || groups.iter().flatten();
    if counts().next().is_none() {
        return Ok(totals);
    }
    let figure = |name, of: &dyn Fn(&Count) -> u64| integers(name, counts().map(|count| of(count)));
    let parts = groups
        .iter()
        .enumerate()
        .flat_map(|(part, group)| group.iter().map(move |_| part));
    let frame = DataFrame::new_infer_height(vec![
        integers("part", parts),
        figure("counter", &|row| row.counter.0.into()),
        figure("run", &|row| {
            profile.catalog.processes[row.process].run.0.into()
        }),
        // Polars's sums wrap around, and stored counts can be of any size. Their halves cannot.
        figure("high", &|row| row.count >> 32),
        figure("low", &|row| row.count & 0xffff_ffff),
        figure("images", &|_| 1),
        figure("scaled", &|row| {
            (row.running_share > 0.0 && row.running_share < 1.0).into()
        }),
        figure("uncounted", &|row| (row.running_share == 0.0).into()),
        fractions(
            "seen",
            counts().map(|row| row.count as f64 * row.running_share),
        ),
    ])?;
    let groups = frame.lazy().group_by_stable(["part", "counter", "run"]);
    let figures = ["high", "low", "images", "scaled", "uncounted", "seen"];
    let sums = run(groups.agg(figures.map(|name| col(name).sum())))?;
    let column = |name| sums.integers::<u64>(name);
    let (high, low, seen) = (column("high")?, column("low")?, sums.fractions("seen")?);
    let (images, scaled, uncounted) = (column("images")?, column("scaled")?, column("uncounted")?);
    for (i, (part, counter, run)) in
        izip!(column("part")?, column("counter")?, column("run")?).enumerate()
    {
        let counted = Counted {
            count: high[i].saturating_mul(1 << 32).saturating_add(low[i]),
            seen: seen[i],
            images: images[i] as usize,
            scaled: scaled[i] as usize,
            uncounted: uncounted[i] as usize,
        };
        totals[part as usize][CounterId(counter as u32)].add(RunId(run as u32), counted);
    }
    Ok(totals)
}
