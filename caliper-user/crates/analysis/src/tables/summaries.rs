//! The tables that sum samples, each for one event.

use std::iter::repeat_n;

use anyhow::Result;
use caliper_database::columns::{integers, maybe_texts, texts};
use caliper_model::Tally;
use polars::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::probes::caveats;
use super::samples::{cgroup_column, data_column, position_column, thread_column};
use crate::View;
use crate::catalog::Position;
use crate::disassembly::disassemble;
use crate::graph::{Call, FunctionTotal};
use crate::probes::Counts;

pub const POSITION: [&str; 5] = ["module", "build_id", "function", "file", "line"];

pub fn cgroups(view: &View) -> Result<DataFrame> {
    let rows = view.by_context(|context| context.cgroup)?;
    let keys = ["cgroup", "container", "pod", "namespace"]
        .map(|name| cgroup_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn threads(view: &View) -> Result<DataFrame> {
    let rows = view.by_context(|context| context.thread)?;
    let keys = ["process_id", "pid", "tid", "process", "thread"]
        .map(|name| thread_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn data(view: &View) -> Result<DataFrame> {
    let mut rows = view.by_context(|context| context.data)?;
    rows.retain(|row| row.0.is_some());
    let keys = ["data", "data_kind", "data_module"]
        .map(|name| data_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn modules(view: &View) -> Result<DataFrame> {
    let rows = view.by_stack(|stack| view.catalog.leaf(stack).module)?;
    let modules = || rows.iter().map(|row| &view.catalog.modules[row.0]);
    let keys = [
        texts("module", modules().map(|module| &module.name)),
        maybe_texts("build_id", modules().map(|module| module.build_id.as_ref())),
        maybe_texts("path", modules().map(|module| module.path.as_ref())),
    ];
    flat(view, keys, &rows)
}

/// The sampled functions, and then those that were only counted.
pub fn functions(view: &View, counts: &Counts) -> Result<DataFrame> {
    let (mut rows, counted) = (view.functions(), counts.calls_by_name());
    let sampled: FxHashSet<_> = rows.iter().map(|row| row.function).collect();
    let unsampled = counted.iter().filter(|it| !sampled.contains(&it.0));
    rows.extend(unsampled.map(|it| FunctionTotal {
        function: it.0,
        own: Tally::default(),
        total: Tally::default(),
    }));
    let counted: FxHashMap<_, _> = counted.into_iter().map(|it| (it.0, it)).collect();
    let counted = rows.iter().map(|row| counted.get(&row.function));
    let positions = rows.iter().map(|row| Position {
        function: row.function,
        file: None,
        line: None,
    });
    let keys = POSITION[..3]
        .iter()
        .map(|name| position_column(view.catalog, name, positions.clone()));
    let columns = (keys.chain(event(view, rows.len())))
        .chain(tallies("self_", rows.iter().map(|row| row.own)))
        .chain(tallies("total_", rows.iter().map(|row| row.total)))
        .chain([
            integers("calls", counted.clone().map(|it| Some(it?.1))),
            caveats(counted.map(|it| it?.2)),
        ]);
    Ok(DataFrame::new_infer_height(columns.collect())?)
}

pub fn statements(view: &View) -> Result<DataFrame> {
    let rows = view.by_stack(|stack| view.catalog.leaf_position(stack))?;
    let keys =
        POSITION.map(|name| position_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn instructions(view: &View) -> Result<DataFrame> {
    let catalog = view.catalog;
    let rows = view.by_stack(|stack| catalog.stacks[stack].frames[0])?;
    let frames = rows.iter().map(|row| &catalog.frames[row.0]);
    let mut listings = FxHashMap::default();
    let instructions = frames.clone().map(|frame| {
        let (code, address) = (frame.code?, frame.address?);
        let name = &catalog.functions[frame.outermost().function].name;
        let listing = listings
            .entry(code)
            .or_insert_with(|| disassemble(&catalog.code[code], name));
        let index = listing
            .binary_search_by_key(&address, |instruction| instruction.address)
            .ok()?;
        Some(listing[index].text.clone())
    });
    let keys = POSITION.map(|name| {
        position_column(
            catalog,
            name,
            frames.clone().map(|frame| frame.positions[0]),
        )
    });
    let keys = keys.into_iter().chain([
        integers("address", frames.clone().map(|frame| frame.address)),
        maybe_texts("instruction", instructions),
    ]);
    flat(view, keys, &rows)
}

/// The sampled calls, and then those that were only counted.
pub fn calls(view: &View, counts: &Counts) -> Result<DataFrame> {
    let (catalog, mut rows) = (view.catalog, view.calls(|_| true));
    let arcs = counts
        .arcs()
        .into_iter()
        .filter_map(|it| Some(((it.caller?, it.callee), it.calls)));
    let sampled: FxHashSet<_> = rows.iter().map(|row| (row.caller, row.callee)).collect();
    let unsampled = arcs.clone().filter(|it| !sampled.contains(&it.0));
    rows.extend(unsampled.map(|((caller, callee), _)| Call {
        caller,
        callee,
        tally: Tally::default(),
    }));
    let counted: FxHashMap<_, _> = arcs.collect();
    let keys = [
        texts(
            "caller",
            rows.iter().map(|call| &catalog.functions[call.caller].name),
        ),
        texts(
            "callee",
            rows.iter().map(|call| &catalog.functions[call.callee].name),
        ),
        texts(
            "caller_module",
            rows.iter().map(|call| &catalog.module_of(call.caller).name),
        ),
        texts(
            "callee_module",
            rows.iter().map(|call| &catalog.module_of(call.callee).name),
        ),
    ];
    let columns = (keys.into_iter().chain(event(view, rows.len())))
        .chain(tallies("", rows.iter().map(|call| call.tally)))
        .chain([integers(
            "calls",
            rows.iter()
                .map(|it| counted.get(&(it.caller, it.callee)).copied()),
        )]);
    Ok(DataFrame::new_infer_height(columns.collect())?)
}

fn flat<K>(
    view: &View,
    keys: impl IntoIterator<Item = Column>,
    rows: &[(K, Tally)],
) -> Result<DataFrame> {
    let columns = (keys.into_iter().chain(event(view, rows.len())))
        .chain(tallies("self_", rows.iter().map(|row| row.1)));
    Ok(DataFrame::new_infer_height(columns.collect())?)
}

fn event(view: &View, height: usize) -> [Column; 2] {
    [
        texts("event", repeat_n(&view.event.name, height)),
        texts("unit", repeat_n(view.event.unit.name(), height)),
    ]
}

fn tallies(prefix: &str, tallies: impl Iterator<Item = Tally> + Clone) -> [Column; 2] {
    [
        integers(
            &format!("{prefix}samples"),
            tallies.clone().map(|tally| tally.samples),
        ),
        integers(
            &format!("{prefix}weight"),
            tallies.map(|tally| tally.weight),
        ),
    ]
}
