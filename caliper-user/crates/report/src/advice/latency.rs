//! The rule on calls that take far longer than their function's others.

use caliper_model::ThreadState;

use super::subject::{FEW_SAMPLES, Finding, Subject, fraction};
use crate::latency::describe;
use crate::numbers::{count, span};

/// How many times the median a slow call takes, and how long at least.
const FACTOR: u64 = 5;
const LEAST_NS: u64 = 1_000_000;

/// System calls are left out, as many are meant to wait for as long as there is nothing to do.
pub fn finding(subject: &Subject) -> Option<Finding> {
    let (catalog, rows) = (&subject.profile.catalog, subject.profile.latencies());
    let mut functions = rows.iter().filter(|row| !row.is_system_call(catalog));
    functions.find_map(|row| {
        let (median, call) = (row.percentile_ns(50)?, row.slowest.first()?);
        let limit = median.saturating_mul(FACTOR).max(LEAST_NS);
        if row.all.calls < FEW_SAMPLES || call.length_ns < limit {
            return None;
        }
        let slow = row.bars.values().filter(|bar| bar.max_ns >= limit);
        let (calls, slow_ns) = slow.fold((0u64, 0u64), |sum, bar| (sum.0.saturating_add(bar.calls), sum.1.saturating_add(bar.total_ns)));
        let is_running = (call.states_ns).is_some_and(|parts| parts[ThreadState::Running as usize] > call.length_ns / 2);
        let (measurement, advice) = if is_running {
            ("scgprof", "The slowest call did more work than the others. A CPU profile of that moment shows which.")
        } else {
            ("offcpu", "The slowest call may have waited. Find out for what, and for whom.")
        };
        Some(Finding {
            rule: "slow-calls",
            title: "A few calls are far slower than the rest",
            share: fraction(slow_ns, row.all.total_ns),
            evidence: vec![
                format!(
                    "{} of the {} calls of {} took about {} or more, where the median is {}",
                    count(calls),
                    count(row.all.calls),
                    subject.name(row.position.function),
                    span(limit),
                    span(median)
                ),
                format!("the slowest took {}", describe(catalog, call)),
            ],
            advice,
            next: subject.measure(Some(measurement), &[]),
        })
    })
}
