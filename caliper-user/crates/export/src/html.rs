//! One run as a page that needs no other file and no network. Its scripts and its style are
//! constants, which the GUI uses too: names reach them only as JSON.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_profile::Queries;
use caliper_profile::group::GroupBy;
use caliper_profile::ids::EventId;

use caliper_report::page::{Layout, Page};
use caliper_report::style::Style;
use caliper_report::{Report, Topic, header, quality};
use serde_json::json;

use super::flamegraph::slice::{Children, Sampled, Zoom, slice};
use super::flamegraph::tree::Flames;

/// Each needs only those before it.
const MODULES: [&str; 6] = [
    include_str!("../html/dom.js"),
    include_str!("../html/format.js"),
    include_str!("../html/blocks.js"),
    include_str!("../html/flame-boxes.js"),
    include_str!("../html/flame-chart.js"),
    include_str!("../html/offline.js"),
];
const STYLES: [&str; 2] = [
    include_str!("../html/base.css"),
    include_str!("../html/offline.css"),
];
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/// Each of `events` gets a flame graph.
pub fn write(
    out: &mut dyn Write,
    profile: &dyn Queries,
    events: &[EventId],
    group_by: Option<GroupBy>,
) -> Result<()> {
    let (catalog, style) = (&profile.catalog, Style::plain(Vec::new()));
    let zoom = Zoom {
        path: &[],
        least_share: 1e-4,
        search: "",
    };
    let graphs = events.iter().map(|&id| {
        let group_by = group_by.unwrap_or_else(|| GroupBy::for_flames(&profile.view(id)));
        let flames = Flames::new(catalog, &group_by.split(profile, id), false);
        let event = &catalog.events[id];
        json!({
            "event": event.name,
            "unit": event.unit,
            "noun": quality::noun(event),
            "slice": slice(&Sampled(&flames, catalog), &Children::of(&flames.tree), &zoom),
        })
    });
    let mut report = Report::new(profile, &style);
    let data = json!({
        "blocks": report.outline(Topic::Whole)?,
        "graphs": graphs.collect::<Vec<_>>(),
    });
    // With no `<` in it, nothing in the data can end its element.
    let data = data.to_string().replace('<', "\\u003c");
    let (mut page, mut text) = (Page::new(Layout::for_file(None)), Vec::new());
    report.whole(&mut page)?;
    page.write_to(&mut text)?;
    let target = profile.runs().next().map(header::target);
    Ok(writeln!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Caliper: {}</title>
<style>{}</style>
<body>
<noscript><pre>{}</pre></noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{}</script>"#,
        escaped(&format!("{:.200}", sanitize(&target.unwrap_or_default()))),
        STYLES.concat(),
        escaped(&String::from_utf8_lossy(&text)),
        script(),
    )?)
}

/// The modules as one. Each of their imports is a line of its own.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let lines = lines.filter(|line| !line.starts_with("import "));
    lines.collect::<Vec<_>>().join("\n")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
