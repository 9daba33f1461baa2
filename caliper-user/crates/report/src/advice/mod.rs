//! `caliper advise`: rules that each look for one common problem.

mod code;
mod counts;
mod quality;
mod subject;
mod time;

use std::io::Write;

use anyhow::Result;
use serde::Serialize;
pub use subject::Subject;

use super::json::write_document;
use super::numbers::counted;
use super::page::{Page, Tone};
use super::{header, shorten};

/// The keys of `advise --format json`, which are fixed for good: add, but never change.
#[derive(Debug, Serialize)]
pub struct Finding {
    rule: &'static str,
    title: &'static str,
    /// What the rule measured, from 0 to 1.
    share: f64,
    evidence: Vec<String>,
    advice: &'static str,
    /// A command for a shell.
    next: String,
}

/// Doubts about the data come first, as they bear on all the rest. Then the largest comes first.
pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let mut found = code::findings(subject)?;
    found.extend(time::findings(subject)?);
    found.extend(counts::findings(subject)?);
    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(quality::findings(subject)?
        .into_iter()
        .chain(found)
        .collect())
}

pub fn print(page: &mut Page, subject: &Subject, findings: &[Finding]) {
    let profile = subject.profile;
    page.title("Caliper advice");
    if let Some(entry) = profile.runs().next() {
        page.field(
            "Target",
            &shorten::end_cut(&header::target(&entry.run), 400),
            Tone::Plain,
        );
    }
    let runs = Some(profile.runs().count())
        .filter(|&runs| runs > 1)
        .map(|runs| counted(runs, "run"));
    let sampled = subject
        .views
        .iter()
        .map(|(_, view)| super::quality::total(view));
    let counters = Some(profile.catalog.counters.len())
        .filter(|&it| it > 0)
        .map(|it| counted(it, "counter"));
    let data: Vec<_> = runs.into_iter().chain(sampled).chain(counters).collect();
    if !data.is_empty() {
        page.field("Data", &data.join("; "), Tone::Plain);
    }
    if !profile.selection.typed.is_empty() {
        page.field(
            "Narrowed by",
            &profile.selection.typed.join(" "),
            Tone::Plain,
        );
    }
    super::quality::notes(page, profile);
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
