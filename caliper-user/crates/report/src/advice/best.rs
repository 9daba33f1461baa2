//! The one finding that a report opens with.

use super::code::HOT_SPOT_RULE;
use super::subject::Finding;
use crate::page::{Page, Tone};

/// The rules on how far the data can be trusted.
const DATA_RULES: [&str; 5] = [
    "lost-samples",
    "few-samples",
    "broken-stacks",
    "missing-runtime-frames",
    "missing-symbols",
];

impl Finding {
    /// The first about the target, or else the first about the data.
    pub fn best(findings: &[Self]) -> Option<&Self> {
        let about_target = |finding: &&Self| !DATA_RULES.contains(&finding.rule);
        findings.iter().find(about_target).or(findings.first())
    }

    pub fn next(&self) -> &str {
        &self.next
    }

    pub fn rule(&self) -> &str {
        self.rule
    }

    pub fn print_briefly(&self, page: &mut Page) {
        let text = match self.evidence.first() {
            // The opening has just named the hottest function.
            Some(evidence) if self.rule != HOT_SPOT_RULE => format!("{}: {evidence}", self.title),
            _ => format!("{}. {}", self.title, self.advice),
        };
        page.field("Finding", &text, Tone::Warm);
    }
}
