//! `caliper advise`: rules that each look for one common problem.

mod best;
mod change;
mod code;
mod commands;
mod counts;
mod heap;
mod host;
mod latency;
mod quality;
mod rerun;
mod runtimes;
mod subject;
mod time;
mod waits;

use std::io::Write;

use anyhow::Result;
use itertools::chain;
pub use subject::{Finding, Subject};

use super::json::write_document;
use super::numbers::counted;
use super::page::{Page, Tone};
use super::{header, shorten};

/// Doubts about the data come first, as they bear on all the rest. Those on a heap come next, in
/// their own order, and then a change, as the other rules see only the average over it. Then the
/// largest comes first.
pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let mut found = code::findings(subject)?;
    let has_hot_spot = found
        .iter()
        .any(|finding| finding.rule == code::HOT_SPOT_RULE);
    found.extend(runtimes::findings(subject, has_hot_spot)?);
    found.extend(latency::finding(subject));
    found.extend(waits::findings(subject));
    found.extend(time::findings(subject));
    found.extend(host::findings(subject));
    found.extend(counts::findings(subject)?);
    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(chain!(
        quality::findings(subject),
        heap::findings(subject)?,
        change::finding(subject)?,
        found
    )
    .collect())
}

pub fn print(page: &mut Page, subject: &Subject, findings: &[Finding]) {
    let profile = subject.profile;
    page.title("Caliper advice");
    if let Some(run) = profile.runs().next() {
        let target = shorten::end_cut(&header::target(run), 400);
        page.field("Target", &target, Tone::Plain);
    }
    let (runs, counters) = (profile.runs().count(), profile.catalog.counters.len());
    let data = Vec::from_iter(chain!(
        (runs > 1).then(|| counted(runs, "run")),
        (subject.views.iter()).map(|(_, view)| super::quality::total(view)),
        (counters > 0).then(|| counted(counters, "counter")),
    ));
    if !data.is_empty() {
        page.field("Data", &data.join("; "), Tone::Plain);
    }
    if !profile.selection.typed.is_empty() {
        let typed = profile.selection.typed.join(" ");
        page.field("Narrowed by", &typed, Tone::Plain);
    }
    header::frames(page, [profile]);
    super::notes::print(page, profile);
    if subject.cpu().is_some_and(|view| !view.has_stacks()) {
        let text = "without stacks the rules see only where each sample fell, and so less; scgprof takes stacks";
        page.field("Note", text, Tone::Plain);
    }
    if findings.is_empty() {
        page.gap();
        page.paragraph("No rule found anything that stands out.", Tone::Plain);
        page.unbroken_field("Next", &subject.report(&[]), Tone::Strong);
    }
    for (number, finding) in (1..).zip(findings) {
        page.heading(&format!("{number}. {} [{}]", finding.title, finding.rule));
        for (index, line) in finding.evidence.iter().enumerate() {
            page.field(if index == 0 { "Evidence" } else { "" }, line, Tone::Plain);
        }
        page.field("Advice", finding.advice, Tone::Plain);
        page.unbroken_field("Next", &finding.next, Tone::Strong);
    }
}

pub fn write_json(out: &mut dyn Write, findings: &[Finding]) -> Result<()> {
    write_document(out, &serde_json::json!({ "findings": findings }))
}
