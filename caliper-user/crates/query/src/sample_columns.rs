//! The `samples` table: stored samples, joined to all that they point to.

use std::ops::Range;

use anyhow::{Result, bail};
use caliper_database::SampleBatch;
use caliper_database::columns::{booleans, integers, lists, maybe_texts, structs, texts, times};
use caliper_database::store::rows::NO_CPU;
use caliper_model::Wait;
use caliper_profile::catalog::{Catalog, Position};
use caliper_profile::ids::*;
use polars::prelude::*;

const FIRST_COLUMNS: [&str; 29] = [
    "time",
    "host",
    "event",
    "count",
    "weight",
    "unit",
    "cpu_ns",
    "state",
    "cpu",
    "process_id",
    "pid",
    "tid",
    "process",
    "thread",
    "cgroup",
    "container",
    "pod",
    "namespace",
    "module",
    "build_id",
    "function",
    "file",
    "line",
    "address",
    "stack",
    "stack_status",
    "data",
    "data_kind",
    "frames",
];

/// What the `waits` table has besides.
const WAIT_COLUMNS: [&str; 5] = ["duration_ns", "reason", "waker_pid", "waker_tid", "clipped"];

/// In both tables these come next, so that no older column moves.
const LATER_COLUMNS: [&str; 2] = ["language", "lacks_runtime_frames"];

/// The last columns of `samples`, and those of `waits`.
const LAST_COLUMNS: [&[&str]; 2] = [
    &["reason", "object", "idle"],
    &[
        "object",
        "waker_process",
        "waker_stack",
        "idle",
        "object_kind",
    ],
];

pub const POSITION_COLUMNS: [&str; 5] = ["module", "build_id", "function", "file", "line"];

/// How many stack frames a piece of the table spells out, give or take a stack.
const FRAMES_IN_PIECE: usize = 400_000;

/// Those of `samples`, or of `waits`, which a condition may use.
pub fn sample_columns(of_waits: bool) -> impl Iterator<Item = &'static str> {
    let more = of_waits.then_some(WAIT_COLUMNS).into_iter().flatten();
    let last = LAST_COLUMNS[usize::from(of_waits)].iter().copied();
    FIRST_COLUMNS
        .into_iter()
        .chain(more)
        .chain(LATER_COLUMNS)
        .chain(last)
}

/// The given columns of a batch, in one piece or more.
pub fn sample_rows<'a>(
    catalog: &'a Catalog,
    batch: &'a SampleBatch,
    columns: &'a [&str],
) -> impl Iterator<Item = Result<DataFrame>> + 'a {
    let mut ends = Vec::new();
    if ["stack", "frames", "waker_stack"]
        .iter()
        .any(|name| columns.contains(name))
    {
        let mut frames = 0;
        for (index, &stack) in batch.stack.iter().enumerate() {
            if frames >= FRAMES_IN_PIECE {
                ends.push(index);
                frames = 0;
            }
            frames += catalog.stacks[StackId(stack)].frames.len();
        }
    }
    ends.push(batch.len());
    let mut start = 0;
    ends.into_iter().map(move |end| {
        let rows = std::mem::replace(&mut start, end)..end;
        let columns = (columns.iter()).map(|name| column(catalog, batch, rows.clone(), name));
        Ok(DataFrame::new(rows.len(), columns.collect::<Result<_>>()?)?)
    })
}

fn column(
    catalog: &Catalog,
    batch: &SampleBatch,
    rows: Range<usize>,
    name: &str,
) -> Result<Column> {
    let events = rows
        .clone()
        .map(|i| &catalog.events[EventId(batch.event[i])]);
    let threads = rows.clone().map(|i| ThreadId(batch.thread[i]));
    let stacks = rows.clone().map(|i| StackId(batch.stack[i]));
    let waits = rows.clone().map(|i| *batch.wait.get(i)?);
    let data = rows.clone().map(|i| batch.data.get(i)?.map(DataId));
    Ok(match name {
        "data" | "data_kind" => data_column(catalog, name, data),
        "duration_ns" => integers(
            name,
            rows.map(|i| {
                batch
                    .wait
                    .get(i)?
                    .map(|wait| wait.length_ns(batch.weight[i]))
            }),
        ),
        "reason" => maybe_texts(name, waits.map(|wait| Some(wait?.reason.name()))),
        "waker_pid" => integers(name, waits.map(|wait| Some(wait?.waker?.0))),
        "waker_tid" => integers(name, waits.map(|wait| Some(wait?.waker?.1))),
        "clipped" => booleans(
            name,
            waits.map(|wait| wait.is_some_and(|wait| wait.clipped)),
        ),
        "object" | "object_kind" | "waker_process" => {
            let id = |wait: Wait| {
                if name == "waker_process" {
                    wait.waker_process
                } else {
                    wait.object
                }
            };
            let part = if name == "object_kind" {
                "data_kind"
            } else {
                "data"
            };
            data_column(catalog, part, waits.map(|wait| id(wait?).map(DataId)))
                .with_name(name.into())
        }
        "waker_stack" => stack_column(
            catalog,
            name,
            waits.map(|wait| wait?.waker_stack.map(StackId)),
        )?,
        "idle" => {
            let idle = rows.map(|i| batch.wait.get(i)?.map(|_| batch.idle[i]));
            BooleanChunked::from_iter_options(name.into(), idle).into_column()
        }
        "time" => times(name, rows.map(|i| batch.time[i])),
        "event" => texts(name, events.map(|event| &event.name)),
        "count" => integers(name, rows.map(|i| batch.count[i])),
        "weight" => integers(name, rows.map(|i| batch.weight[i])),
        "unit" => texts(name, events.map(|event| event.unit.name())),
        "cpu_ns" => integers(name, rows.map(|i| batch.cpu_ns[i])),
        "state" => texts(name, rows.map(|i| batch.state[i].name())),
        "cpu" => integers(
            name,
            rows.map(|i| Some(batch.cpu[i]).filter(|&cpu| cpu != NO_CPU)),
        ),
        "host" | "process_id" | "pid" | "tid" | "process" | "thread" => {
            thread_column(catalog, name, threads)
        }
        "cgroup" | "container" | "pod" | "namespace" => {
            cgroup_column(catalog, name, rows.map(|i| batch.cgroup[i].map(CgroupId)))
        }
        "module" | "build_id" | "function" | "file" | "line" | "language" => {
            position_column(catalog, name, stacks.map(|id| catalog.leaf_position(id)))
        }
        "address" => integers(name, stacks.map(|id| catalog.leaf(id).address)),
        "stack_status" => texts(name, stacks.map(|id| catalog.stacks[id].status.name())),
        "lacks_runtime_frames" => booleans(
            name,
            stacks.map(|id| catalog.stacks[id].lacks_runtime_frames),
        ),
        "stack" => stack_column(catalog, name, stacks.map(Some))?,
        "frames" => {
            let positions = stacks.clone().flat_map(|id| catalog.positions(id).rev());
            let fields = ["module", "function", "file", "line", "language"]
                .map(|field| position_column(catalog, field, positions.clone()));
            let lengths = stacks.map(|id| catalog.positions(id).count());
            lists(name, lengths, &structs(fields.into())?)?
        }
        _ => bail!("the samples table has no column {name}"),
    })
}

/// Each distinct stack is spelt once, and its rows share the text.
fn stack_column(
    catalog: &Catalog,
    name: &str,
    stacks: impl Iterator<Item = Option<StackId>>,
) -> Result<Column> {
    let mut distinct = Interner::default();
    let indices = IdxCa::from_vec(name.into(), stacks.map(|id| distinct.intern(id)).collect());
    let spell = |id: Option<StackId>| Some(catalog.stack_text(catalog.path(id?).rev()));
    Ok(maybe_texts(name, distinct.into_iter().map(spell)).take(&indices)?)
}

/// `host`, `process_id`, `pid`, `tid`, `process` or `thread`.
pub fn thread_column(
    catalog: &Catalog,
    name: &str,
    threads: impl Iterator<Item = ThreadId>,
) -> Column {
    match name {
        "host" => texts(
            name,
            threads.map(|id| &catalog.runs[catalog.process_of(id).run].run.host),
        ),
        "process_id" => integers(name, threads.map(|id| catalog.process_of(id).public_id)),
        "pid" => integers(name, threads.map(|id| catalog.process_of(id).image.pid)),
        "tid" => integers(name, threads.map(|id| catalog.threads[id].tid)),
        "process" => texts(name, threads.map(|id| &catalog.process_of(id).image.name)),
        _ => texts(name, threads.map(|id| &catalog.threads[id].name)),
    }
}

/// `cgroup`, `container`, `pod` or `namespace`.
pub fn cgroup_column(
    catalog: &Catalog,
    name: &str,
    cgroups: impl Iterator<Item = Option<CgroupId>>,
) -> Column {
    let cgroups = cgroups.map(|id| id.map(|id| &catalog.cgroups[id]));
    match name {
        "cgroup" => maybe_texts(name, cgroups.map(|cgroup| Some(&cgroup?.path))),
        "container" => maybe_texts(name, cgroups.map(|cgroup| cgroup?.container.as_ref())),
        "pod" => maybe_texts(name, cgroups.map(|cgroup| cgroup?.pod.as_ref())),
        _ => maybe_texts(name, cgroups.map(|cgroup| cgroup?.namespace.as_ref())),
    }
}

/// `data`, `data_kind` or `data_module`.
pub fn data_column(
    catalog: &Catalog,
    name: &str,
    data: impl Iterator<Item = Option<DataId>>,
) -> Column {
    let data = data.map(|id| id.map(|id| &catalog.data[id]));
    match name {
        "data" => maybe_texts(name, data.map(|datum| Some(&datum?.name))),
        "data_kind" => maybe_texts(name, data.map(|datum| Some(datum?.kind.name()))),
        _ => maybe_texts(name, data.map(|datum| datum?.module.as_ref())),
    }
}

/// `module`, `build_id`, `language`, `function`, `file` or `line`.
pub fn position_column(
    catalog: &Catalog,
    name: &str,
    positions: impl Iterator<Item = Position>,
) -> Column {
    let module = |at: Position| catalog.module_of(at.function);
    match name {
        "module" => texts(name, positions.map(|at| &module(at).name)),
        "build_id" => maybe_texts(name, positions.map(|at| module(at).build_id.as_ref())),
        "language" => texts(name, positions.map(|at| module(at).language.name())),
        "function" => texts(name, positions.map(|at| catalog.name_of(at.function))),
        "file" => maybe_texts(name, positions.map(|at| catalog.file_of(at))),
        _ => integers(name, positions.map(|at| at.line)),
    }
}
