//! Rules with the addresses for which they hold.

use std::ops::Range;

use caliper_common::rule::Rule;

/// A rule and the addresses in a file for which it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub range: Range<u64>,
    pub rule: Rule,
}

/// Adds a span at the end, joined to the last if that leads up to it with the same rule.
pub fn push_span(spans: &mut Vec<Span>, range: Range<u64>, rule: Rule) {
    match spans.last_mut() {
        Some(last) if last.range.end == range.start && last.rule == rule => {
            last.range.end = range.end
        }
        _ => spans.push(Span { range, rule }),
    }
}

/// A distance on the stack, if it is whole words and not negative.
pub fn words(bytes: i64) -> Option<u32> {
    u32::try_from(bytes / 8).ok().filter(|_| bytes % 8 == 0)
}

/// The item whose range holds `address`, of items sorted by start.
pub fn covering<T>(items: &[T], address: u64, range: impl Fn(&T) -> &Range<u64>) -> Option<&T> {
    let after = items.partition_point(|item| range(item).start <= address);
    items[..after]
        .last()
        .filter(|item| range(item).contains(&address))
}
