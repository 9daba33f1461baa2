//! The `latencies`, `histograms` and `slowest` tables.

use anyhow::Result;
use caliper_database::columns::{integers, texts, times};
use caliper_model::ThreadState;
use caliper_profile::Profile;
use caliper_profile::probes::Latency;
use polars::prelude::*;

use crate::sample_columns::{position_column, thread_column};

fn names<'a>(profile: &Profile, rows: impl Iterator<Item = &'a Latency> + Clone) -> Vec<Column> {
    let column =
        |name| position_column(&profile.catalog, name, rows.clone().map(|row| row.position));
    ["module", "function"].map(column).into()
}

pub fn latencies(profile: &Profile) -> Result<DataFrame> {
    let rows = profile.latencies();
    let figure =
        |name: &str, of: &dyn Fn(&Latency) -> Option<u64>| integers(name, rows.iter().map(of));
    let mut columns = names(profile, rows.iter());
    columns.extend([
        figure("calls", &|row| Some(row.all.calls)),
        figure("total_ns", &|row| Some(row.all.total_ns)),
        figure("p50_ns", &|row| row.percentile_ns(50)),
        figure("p90_ns", &|row| row.percentile_ns(90)),
        figure("p99_ns", &|row| row.percentile_ns(99)),
        figure("max_ns", &Latency::max_ns),
        figure("unfinished", &|row| Some(row.unfinished)),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

pub fn histograms(profile: &Profile) -> Result<DataFrame> {
    let functions = profile.latencies();
    let rows = || {
        (functions.iter()).flat_map(|function| function.bars.iter().map(move |bar| (function, bar)))
    };
    let mut columns = names(profile, rows().map(|row| row.0));
    columns.extend([
        integers("from_ns", rows().map(|(_, (from_ns, _))| *from_ns)),
        integers("calls", rows().map(|(_, (_, bar))| bar.calls)),
        integers("total_ns", rows().map(|(_, (_, bar))| bar.total_ns)),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

pub fn slowest(profile: &Profile) -> Result<DataFrame> {
    let (catalog, functions) = (&profile.catalog, profile.latencies());
    let calls = || functions.iter().flat_map(|function| &function.slowest);
    let owners = functions
        .iter()
        .flat_map(|function| function.slowest.iter().map(move |_| function));
    let mut columns = names(profile, owners);
    columns.extend([
        times("time", calls().map(|call| call.time)),
        integers("duration_ns", calls().map(|call| call.length_ns)),
    ]);
    columns.extend(ThreadState::ALL.iter().map(|&state| {
        let parts = calls().map(|call| Some(call.states_ns?[state as usize]));
        integers(&format!("{}_ns", state.name()), parts)
    }));
    let of_thread = |name| thread_column(catalog, name, calls().map(|call| call.thread));
    columns.extend(["host", "process_id", "pid", "tid", "process", "thread"].map(of_thread));
    columns.extend([
        texts(
            "stack",
            calls().map(|call| catalog.stack_text(catalog.path(call.stack).rev())),
        ),
        texts(
            "stack_status",
            calls().map(|call| catalog.stacks[call.stack].status.name()),
        ),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}
