//! The routes that read one profile: its facts, its report, its advice and its flame graph.

use axum::Json;
use axum::response::{IntoResponse, Response};

use caliper_base::text::shell_words;
use caliper_export::flamegraph::slice::{Children, Graph, Sampled, Zoom, slice};
use caliper_export::flamegraph::tree::Flames;
use caliper_profile::group::GroupBy;
use caliper_report::advice::{self, Subject};

use caliper_report::style::Style;
use caliper_report::{Report, Topic, quality};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Parameters, Reply, invalid};
use super::server::{Loaded, Server};

/// A box of this share is about a pixel wide.
const LEAST_SHARE: f64 = 1.0 / 2000.0;

pub fn profile(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let Loaded { profile, .. } = server.load(parameters)?;
    let events = profile.catalog.events.iter().map(|(id, event)| {
        let view = profile.view(id);
        json!({
            "name": event.name,
            "unit": event.unit,
            "noun": quality::noun(event),
            "samples": view.total.samples,
            "weight": view.total.weight,
        })
    });
    Ok(Json(json!({
        "events": events.collect::<Vec<_>>(),
        "notes": profile.notes,
        "runtimes": profile.catalog.has_runtime_frames(),
    })))
}

pub fn report(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let name = parameters.get("topic").unwrap_or("whole");
    let topic = Topic::deserialize(Value::from(name)).map_err(|_| invalid("topic", name))?;
    let Loaded { profile, .. } = server.load(parameters)?;
    let style = Style::plain(server.path_maps.clone());
    let blocks = Report::new(&*profile, &style).outline(topic)?;
    Ok(Json(json!({ "blocks": blocks })))
}

pub fn advice(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let Loaded { profile, .. } = server.load(parameters)?;
    let words = parameters.all("db").map(str::to_owned);
    let words = words.chain(parameters.filters());
    let subject = Subject::new(&*profile, words.map(|word| shell_words(&[word])).collect())?;
    Ok(Json(json!({ "findings": advice::findings(&subject)? })))
}

pub fn flame(server: &Server, parameters: &Parameters) -> Reply<Response> {
    let Loaded { profile, key } = server.load(parameters)?;
    let (catalog, event) = (&profile.catalog, profile.event(parameters.get("event"))?);
    let group_by = match parameters.get("group-by") {
        Some("auto") => GroupBy::for_flames(&profile.view(event)),
        _ => parameters.choice("group-by")?.unwrap_or(GroupBy::None),
    };
    let inverted = parameters.parsed("inverted")?.unwrap_or(false);
    let key = format!("{key} {event:?} {group_by:?} {inverted}");
    let made = server.caches.flames.get(&key, || {
        let flames = Flames::new(catalog, &group_by.split(&profile, event), inverted);
        let children = Children::of(&flames.tree);
        Ok((flames, children))
    })?;
    Ok(zoomed(&Sampled(&made.0, catalog), &made.1, parameters))
}

/// The slice that `zoom` and `search` ask for.
pub fn zoomed(graph: &impl Graph, children: &Children, parameters: &Parameters) -> Response {
    let path = parameters.get("zoom").into_iter();
    let path: Vec<&str> = path.flat_map(|path| path.split('.')).collect();
    let zoom = Zoom {
        path: &path,
        least_share: LEAST_SHARE,
        search: parameters.get("search").unwrap_or_default(),
    };
    Json(slice(graph, children, &zoom)).into_response()
}
