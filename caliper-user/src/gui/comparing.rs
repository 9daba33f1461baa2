//! The routes that compare two profiles.

use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::response::Response;

use caliper_base::error::failure;
use caliper_export::flamegraph::slice::{Children, Compared};
use caliper_profile::diff::{Comparison, Per};
use caliper_report::diff::{DiffReport, Figures};
use caliper_report::page::Page;
use caliper_report::style::Style;
use serde_json::{Value, json};

use super::cache::Difference;
use super::exploring::zoomed;
use super::reply::{Parameters, Reply};
use super::server::Server;

/// The parameters mean what the options of `caliper diff` do.
fn difference(server: &Server, parameters: &Parameters) -> Reply<Arc<Difference>> {
    parameters.required("base")?;
    let own_range = (parameters
        .get("base-since")
        .or(parameters.get("base-until")))
    .is_some();
    let of_base = parameters.0.iter().filter_map(|(key, value)| {
        let key = match key.as_str() {
            "db" => return None,
            "since" | "until" if own_range => return None,
            "base" => "db",
            key => key.trim_start_matches("base-"),
        };
        Some((key.to_owned(), value.clone()))
    });
    let base = server.load(&Parameters(of_base.collect()))?;
    let new = server.load(parameters)?;
    let metric = parameters.get("metric");
    let per = parameters.choice("per")?;
    let per = per.or(own_range.then_some(Per::Second));
    let key = format!("{} {} {metric:?} {per:?}", base.key, new.key);
    server.caches.differences.get(&key, || {
        let mut comparison = Comparison::new([&*base.profile, &*new.profile], metric, per)?;
        let notes = base.profile.notes.iter().chain(&new.profile.notes);
        comparison.remarks.notes.extend(notes.cloned());
        let samples = comparison.samples.as_ref();
        Ok(Difference {
            profiles: [base.profile, new.profile],
            graph: samples.map(|both| (both.subtrees(), Children::of(&both.tree))),
            comparison,
        })
    })
}

pub fn report(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let difference = difference(server, parameters)?;
    let Difference {
        profiles,
        comparison,
        graph,
    } = &*difference;
    let names = ["base", "db"].map(|key| parameters.all(key).collect::<Vec<_>>().join(" + "));
    let style = Style::plain(Vec::new());
    let report = DiffReport {
        comparison,
        sides: [0, 1].map(|side| (Path::new(&names[side]), &**profiles[side])),
        sort_by: style.sort_by,
        cutoff: style.cutoff,
        gate: None,
    };
    let mut page = Page::outlined();
    report.print(&mut page, style.top);
    let total = &comparison.total;
    Ok(Json(json!({
        "metric": Figures::metric(comparison),
        "total": Figures::new(comparison).sentence(total),
        "change": if total.is_real() { total.amount() } else { 0.0 },
        "graph": graph.is_some(),
        "blocks": page.into_blocks(),
    })))
}

pub fn flame(server: &Server, parameters: &Parameters) -> Reply<Response> {
    let difference = difference(server, parameters)?;
    let parts = (difference.comparison.samples.as_ref()).zip(difference.graph.as_ref());
    let (samples, (changes, children)) = parts.ok_or_else(|| {
        failure(
            "a flame graph needs samples, and these runs have only counts of the metric",
            "measure with scgprof",
        )
    })?;
    let graph = Compared {
        samples,
        changes,
        figures: Figures::new(&difference.comparison),
    };
    Ok(zoomed(&graph, children, parameters))
}
