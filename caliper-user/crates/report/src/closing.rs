//! The end of a report: where its data is, and what to run next.

use itertools::{Itertools, chain};

use super::page::{Page, Tone};

/// The data that a report was made from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Of its databases and stores.
    pub paths: Vec<String>,
    /// Those and the filters, as a shell would take them.
    pub words: Vec<String>,
}

/// What a report leaves for other commands to show.
pub struct Leads<'a> {
    /// The command of its finding.
    pub finding: Option<&'a str>,
    pub has_more_findings: bool,
    pub has_stacks: bool,
    pub is_folded: bool,
}

pub fn print(page: &mut Page, source: &Source, leads: &Leads) {
    let command = |name: &str, options: &str| {
        let words = source.words.iter().map(String::as_str);
        let words = chain!(["caliper", name], words, [options]);
        words.filter(|word| !word.is_empty()).join(" ")
    };
    let more = [
        (leads.has_more_findings, "advise", "", "all findings"),
        (leads.has_stacks, "export", "-o flame.svg", "a flame graph"),
        (
            leads.is_folded,
            "report",
            "--summary-cutoff 0",
            "the folded rows",
        ),
    ];
    let more = more.into_iter().filter(|lead| lead.0);
    let mut next = Vec::from_iter(chain(
        leads
            .finding
            .map(|next| (next.to_owned(), "to follow up the finding")),
        more.map(|(_, name, options, what)| (command(name, options), what)),
    ));
    if next.is_empty() {
        next.push((command("export", "-o run.html"), "this report as a page"));
    }
    page.gap();
    for (index, path) in source.paths.iter().enumerate() {
        page.unbroken_field(if index == 0 { "Saved in" } else { "" }, path, Tone::Plain);
    }
    for (index, (command, what)) in next.into_iter().enumerate() {
        let fits = command.len() + what.len() + 4 <= page.field_width();
        let remark = fits.then(|| (format!("  # {what}"), Tone::Faint));
        let label = if index == 0 { "Next" } else { "" };
        page.aligned_field(label, chain([(command, Tone::Strong)], remark));
    }
}
