//! The one finding that a report opens with.

use itertools::Itertools;

use super::code::HOT_SPOT_RULE;
use super::heap::LEAK_RULE;
use super::subject::Finding;
use crate::page::{Page, Tone};
use crate::shorten;

const MAX_COLUMNS: usize = 240;
/// The rules on how far the data can be trusted.
const DATA_RULES: [&str; 5] = [
    "lost-samples",
    "few-samples",
    "broken-stacks",
    "missing-runtime-frames",
    "missing-symbols",
];

/// The rules whose evidence the opening has just given, in its lines on the host, leaks, calls and the hottest function.
const EVIDENT_RULES: [&str; 9] = [
    HOT_SPOT_RULE,
    LEAK_RULE,
    "slow-calls",
    "cpu-throttled",
    "noisy-neighbour",
    "steal-time",
    "cpu-pressure",
    "memory-pressure",
    "io-pressure",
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
        let more = if EVIDENT_RULES.contains(&self.rule) {
            format!(". {}", self.advice)
        } else {
            format!(": {}", self.evidence.iter().take(2).join("; "))
        };
        let text = self.title.to_owned() + &shorten::end_cut(&more, MAX_COLUMNS);
        page.field("Finding", &text, Tone::Warm);
    }
}
