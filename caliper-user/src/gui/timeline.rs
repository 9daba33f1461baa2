//! The route that spreads a profile over time, in a lane for each process or thread.

use std::collections::HashSet;

use axum::Json;
use caliper_analysis::Catalog;
use caliper_model::EventKind;
use serde_json::{Value, json};

use super::Server;
use super::exploring::Loaded;
use super::reply::{Parameters, Reply};

const MOST_BINS: usize = 2000;
/// The rest share one more.
const MOST_LANES: usize = 8;

/// What a lane holds: the finest of these that tells the samples apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane<'a> {
    Program(&'a str),
    Process(u32),
    Thread(u32),
}

impl Lane<'_> {
    fn title(self, catalog: &Catalog) -> String {
        match self {
            Self::Program(name) => name.to_owned(),
            Self::Process(id) => {
                let image = &catalog.processes[id].image;
                format!("{} (PID {})", image.name, image.pid)
            }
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
    let covered = (profile.runs()).map(|entry| profile.selection.time.covered(&entry.run));
    let start = covered.clone().map(|it| it.start).min().unwrap_or(0);
    let end = covered.map(|it| it.end).max().unwrap_or(0).max(start + 1);
    let view = profile.view(event);
    let spreads = view.event.kind == EventKind::Waits;
    let asked = parameters.parsed("bins")?.unwrap_or(200usize);
    // Bins with a sample or two each would show only the rhythm of the sampling.
    let filled = if spreads {
        u64::MAX
    } else {
        view.total.samples / 4
    };
    let bins = asked
        .min(filled.max(20).try_into().unwrap_or(usize::MAX))
        .clamp(1, MOST_BINS);

    let threads = || view.contexts.iter().map(|(context, _)| context.thread);
    let name = |thread| catalog.process_of(thread).image.name.as_str();
    let process = |thread: u32| catalog.threads[thread].process;
    let programs = threads().map(name).collect::<HashSet<_>>().len();
    let processes = threads().map(process).collect::<HashSet<_>>().len();
    let lane_of = |thread| match (programs, processes) {
        (2.., _) => Lane::Program(name(thread)),
        (_, 2..) => Lane::Process(process(thread)),
        _ => Lane::Thread(thread),
    };
    let ranked = view.by_context(|context| lane_of(context.thread))?;
    let named = &ranked[..ranked.len().min(MOST_LANES)];
    let place = |(thread, _)| {
        let lane = lane_of(thread);
        named
            .iter()
            .position(|it| it.0 == lane)
            .unwrap_or(named.len())
    };
    let places: Vec<usize> = catalog.threads.iter().map(place).collect();

    let mut weights = vec![vec![0.0; bins]; named.len() + 1];
    let width = (end - start) as f64 / bins as f64;
    profile.each_batch(|batch| {
        for i in (0..batch.len()).filter(|&i| batch.event[i] == event) {
            let lane = &mut weights[places[batch.thread[i] as usize]];
            let (from, weight) = (
                (batch.time[i] - start) as f64 / width,
                batch.weight[i] as f64,
            );
            match spreads {
                true => spread(lane, from, from + weight / 1e3 / width, width * 1e3),
                false => lane[(from as usize).min(bins - 1)] += weight,
            }
        }
        Ok(())
    })?;
    let others = ranked.len() - named.len();
    let titles = named.iter().map(|(lane, _)| lane.title(catalog));
    let titles = titles.chain((others > 0).then(|| format!("{others} more")));
    let lanes = titles.zip(weights).map(|(title, weights)| {
        let weights: Vec<u64> = weights.iter().map(|it| it.round() as u64).collect();
        json!({"title": title, "weights": weights})
    });
    let origin = match &catalog.runs.0[..] {
        [only] => Some(only.run.start),
        _ => None,
    };
    Ok(Json(json!({
        "start": start,
        "end": end,
        "origin": origin,
        "lanes": lanes.collect::<Vec<_>>(),
    })))
}

/// Gives each bin its part of a wait. `from` and `to` count bins, and `full` is one bin's time.
fn spread(bins: &mut [f64], from: f64, to: f64, full: f64) {
    let touched = bins.iter_mut().enumerate().take(to.ceil() as usize);
    for (index, bin) in touched.skip(from as usize) {
        *bin += (to.min(index as f64 + 1.0) - from.max(index as f64)) * full;
    }
}
