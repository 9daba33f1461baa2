//! The tables that sum samples, each for one event: the rows of a summary, with their names.

use std::iter::repeat_n;

use anyhow::Result;
use caliper_database::columns::{integers, maybe_texts, texts};
use caliper_model::Tally;
use caliper_profile::View;
use caliper_profile::catalog::Position;
use caliper_profile::disassembly::disassemble;
use caliper_profile::graph::{Call, FunctionTotal};
use caliper_profile::probes::HitCounts;
use caliper_profile::queries::{Summarized, Summary};
use itertools::{Itertools, chain};
use polars::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::probes::caveats;
use crate::sample_columns::*;

pub fn cgroups(view: &Summarized) -> Result<DataFrame> {
    let rows = view.summary_by(Summary::Cgroups, |key| key.context.cgroup)?;
    let keys = ["cgroup", "container", "pod", "namespace"]
        .map(|name| cgroup_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn threads(view: &Summarized) -> Result<DataFrame> {
    let rows = view.summary_by(Summary::Threads, |key| key.context.thread)?;
    let keys = ["process_id", "pid", "tid", "process", "thread"]
        .map(|name| thread_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn data(view: &Summarized) -> Result<DataFrame> {
    let mut rows = view.summary_by(Summary::Data, |key| key.context.data)?;
    rows.retain(|row| row.0.is_some());
    let keys = ["data", "data_kind", "data_module"]
        .map(|name| data_column(view.catalog, name, rows.iter().map(|row| row.0)));
    flat(view, keys, &rows)
}

pub fn modules(view: &Summarized) -> Result<DataFrame> {
    let rows = view.summary_by(Summary::Modules, |key| view.frame_of(key).module)?;
    let modules = || rows.iter().map(|row| &view.catalog.modules[row.0]);
    let keys = [
        texts("module", modules().map(|module| &module.name)),
        maybe_texts("build_id", modules().map(|module| module.build_id.as_ref())),
        maybe_texts("path", modules().map(|module| module.path.as_ref())),
    ];
    flat(view, keys, &rows)
}

/// The sampled functions, and then those that were only counted.
pub fn functions(view: &Summarized, counts: &HitCounts) -> Result<DataFrame> {
    let (mut rows, counted) = (view.functions()?, counts.calls_by_name());
    let sampled: FxHashSet<_> = rows.iter().map(|row| row.function).collect();
    for &(function, ..) in counted.iter().filter(|row| !sampled.contains(&row.0)) {
        let (own, total) = Default::default();
        rows.push(FunctionTotal {
            function,
            own,
            total,
        });
    }
    let counted: FxHashMap<_, _> = counted.into_iter().map(|row| (row.0, row)).collect();
    let counted = rows.iter().map(|row| counted.get(&row.function));
    let positions = rows.iter().map(|row| Position {
        function: row.function,
        file: None,
        line: None,
    });
    let key = |name| position_column(view.catalog, name, positions.clone());
    let defined_in = |id| {
        let is_runtime = view.catalog.module_of(id).language.is_runtime();
        Some(&view.catalog.functions[id].definition).filter(|place| is_runtime && !place.is_empty())
    };
    let columns = chain!(
        ["module", "build_id", "function"].map(key),
        event(view, rows.len()),
        tallies("self_", rows.iter().map(|row| row.own)),
        tallies("total_", rows.iter().map(|row| row.total)),
        [integers("calls", counted.clone().map(|row| Some(row?.1)))],
        [caveats(counted.map(|row| row?.2)), key("language")],
        [maybe_texts(
            "defined_in",
            rows.iter().map(|row| defined_in(row.function))
        )],
    );
    Ok(DataFrame::new_infer_height(columns.collect())?)
}

pub fn statements(view: &Summarized) -> Result<DataFrame> {
    let catalog = view.catalog;
    let rows = view.statements()?;
    let key = |name| position_column(catalog, name, rows.iter().map(|row| row.0));
    flat(view, POSITION_COLUMNS.map(key), &rows)
}

pub fn instructions(view: &Summarized) -> Result<DataFrame> {
    let (catalog, rows) = (view.catalog, view.instructions()?);
    let frames = || rows.iter().map(|row| row.0);
    let mut listings = FxHashMap::default();
    let instructions = frames().map(|frame| {
        let (code, address) = (frame.code?, frame.address?);
        let list = || {
            disassemble(
                &catalog.code[code],
                catalog.name_of(frame.outermost().function),
            )
        };
        let listing = listings.entry(code).or_insert_with(list);
        let index = listing.binary_search_by_key(&address, |instruction| instruction.address);
        Some(listing[index.ok()?].text.clone())
    });
    let key = |name| position_column(catalog, name, frames().map(|frame| frame.positions[0]));
    let keys = POSITION_COLUMNS.map(key).into_iter().chain([
        integers("address", frames().map(|frame| frame.address)),
        maybe_texts("instruction", instructions),
    ]);
    flat(view, keys, &rows)
}

/// The sampled calls, and then those that were only counted.
pub fn calls(view: &View, counts: &HitCounts) -> Result<DataFrame> {
    let (catalog, mut rows) = (view.catalog, view.calls(&|_| true));
    let mut sampled: FxHashSet<_> = rows.iter().map(|row| row.0).collect();
    let mut counted = FxHashMap::default();
    for arc in counts.arcs() {
        if let (Some(caller), callee) = (arc.caller, arc.callee) {
            let call = Call { caller, callee };
            rows.extend(sampled.insert(call).then_some((call, Tally::default())));
            counted.insert(call, arc.calls);
        }
    }
    let callers = || rows.iter().map(|row| row.0.caller);
    let callees = || rows.iter().map(|row| row.0.callee);
    let columns = chain!(
        [texts("caller", callers().map(|id| catalog.name_of(id)))],
        [texts("callee", callees().map(|id| catalog.name_of(id)))],
        [texts(
            "caller_module",
            callers().map(|id| &catalog.module_of(id).name)
        )],
        [texts(
            "callee_module",
            callees().map(|id| &catalog.module_of(id).name)
        )],
        event(view, rows.len()),
        tallies("", rows.iter().map(|row| row.1)),
        [integers(
            "calls",
            rows.iter().map(|row| counted.get(&row.0).copied())
        )],
    );
    Ok(DataFrame::new_infer_height(columns.collect())?)
}

fn flat<K>(
    view: &View,
    keys: impl IntoIterator<Item = Column>,
    rows: &[(K, Tally)],
) -> Result<DataFrame> {
    let own = tallies("self_", rows.iter().map(|row| row.1));
    let columns = chain!(keys, event(view, rows.len()), own);
    Ok(DataFrame::new_infer_height(columns.collect_vec())?)
}

fn event(view: &View, height: usize) -> [Column; 2] {
    let texts = |name, value: &str| texts(name, repeat_n(value, height));
    [
        texts("event", &view.event.name),
        texts("unit", view.event.unit.name()),
    ]
}

fn tallies(prefix: &str, tallies: impl Iterator<Item = Tally> + Clone) -> [Column; 2] {
    let column =
        |name, of: fn(Tally) -> u64| integers(&format!("{prefix}{name}"), tallies.clone().map(of));
    [
        column("samples", |tally| tally.samples),
        column("weight", |tally| tally.weight),
    ]
}
