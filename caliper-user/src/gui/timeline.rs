//! The route that spreads a profile over time, in a lane for each process or thread.

use axum::Json;
use caliper_model::EventKind;
use caliper_profile::group::Group;
use caliper_profile::ids::ThreadId;
use caliper_profile::queries::{Summarized, Summary};
use caliper_profile::{Catalog, Queries};
use itertools::Itertools;
use serde_json::{Value, json};

use super::reply::{Parameters, Reply};
use super::server::{Loaded, Server};

const MOST_BINS: usize = 2000;
/// The rest share one more.
const MOST_LANES: usize = 8;

/// What a lane holds: the finest of these that tells the samples apart.
#[derive(Clone, Copy, PartialEq)]
enum Lane<'a> {
    Processes(Group<'a>),
    Thread(ThreadId),
}

impl Lane<'_> {
    fn title(self, catalog: &Catalog) -> String {
        match self {
            Self::Processes(group) => group.title(catalog).unwrap_or_default(),
            Self::Thread(id) => {
                let thread = &catalog.threads[id];
                format!("{} (TID {})", thread.name, thread.tid)
            }
        }
    }
}

pub fn timeline(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let Loaded { profile, .. } = server.load(parameters)?;
    let (catalog, event) = (&profile.catalog, profile.event(parameters.get("event"))?);
    let covered = (profile.runs()).map(|run| profile.selection.time.covered(run));
    let start = covered.clone().map(|time| time.start).min().unwrap_or(0);
    let end = covered.map(|time| time.end).fold(start + 1, i64::max);
    let view = Summarized::new(&*profile, profile.view(event));
    let spreads = view.event.kind == EventKind::Waits;
    let asked = parameters.parsed("bins")?.unwrap_or(200usize);
    // Bins with a sample or two each would show only the rhythm of the sampling.
    let filled = (view.total.samples as usize / 4).max(20);
    let bins = (if spreads { asked } else { asked.min(filled) }).clamp(1, MOST_BINS);

    let processes = || view.contexts().map(|(of, _)| catalog.process_of(of.thread));
    let summary = if !processes().map(|process| &process.image.name).all_equal() {
        Summary::Programs
    } else if !processes().map(|process| process.id).all_equal() {
        Summary::Processes
    } else {
        Summary::Threads
    };
    let lane_of = |thread| match (summary, catalog.process_of(thread)) {
        (Summary::Programs, process) => Lane::Processes(Group::Executable(&process.image.name)),
        (Summary::Processes, process) => Lane::Processes(Group::Process(process.id)),
        _ => Lane::Thread(thread),
    };
    let ranked = view.summary_by(summary, |key| lane_of(key.context.thread))?;
    let named = &ranked[..ranked.len().min(MOST_LANES)];
    let index = |(thread, _)| named.iter().position(|row| row.0 == lane_of(thread));
    let indices = catalog.threads.iter().map(index).collect_vec();

    let mut weights = vec![vec![0.0; bins]; named.len() + 1];
    let width = (end - start) as f64 / bins as f64;
    profile.each_sample(event, &mut |sample| {
        let lane = &mut weights[indices[sample.thread.0 as usize].unwrap_or(named.len())];
        let from = (sample.time - start) as f64 / width;
        let weight = sample.tally.weight as f64;
        if spreads {
            spread(lane, from, from + weight / 1e3 / width, width * 1e3);
        } else {
            lane[(from as usize).min(bins - 1)] += weight;
        }
    })?;
    let others = ranked.len() - named.len();
    let titles = named.iter().map(|(lane, _)| lane.title(catalog));
    let titles = titles.chain((others > 0).then(|| format!("{others} more")));
    let lanes = titles.zip(weights).map(|(title, weights)| {
        let weights = weights.iter().map(|weight| weight.round() as u64);
        json!({"title": title, "weights": weights.collect_vec()})
    });
    let only_run = catalog.runs.values().exactly_one().ok();
    Ok(Json(json!({
        "start": start,
        "end": end,
        "origin": only_run.map(|entry| entry.run.start),
        "lanes": lanes.collect_vec(),
    })))
}

/// Gives each bin its part of a wait. `from` and `to` count bins, and `full` is one bin's time.
fn spread(bins: &mut [f64], from: f64, to: f64, full: f64) {
    let touched = bins.iter_mut().enumerate().take(to.ceil() as usize);
    for (index, bin) in touched.skip(from as usize) {
        *bin += (to.min(index as f64 + 1.0) - from.max(index as f64)) * full;
    }
}
