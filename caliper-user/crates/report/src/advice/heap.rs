//! Rules on a heap profile.

use anyhow::Result;
use caliper_model::{Note, Tally};
use caliper_plan::quantity::format_bytes;
use caliper_profile::ids::StackId;
use caliper_profile::leaks::{Leak, Trend};

use super::subject::{FEW_SAMPLES, Finding, Subject, fraction};
use crate::heap::{HeapProfile, explained};
use crate::numbers::{percent, span};

pub const LEAK_RULE: &str = "memory-leak";
/// No smaller leak is worth a finding.
const LEAST_LEAK_BYTES: u64 = 64 << 10;
const LEAST_CHURN_BYTES: u64 = 100_000_000;
const LEAST_CHURN_SHARE: f64 = 0.3;

pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let Some(heap) = HeapProfile::of(subject.profile)? else {
        return Ok(Vec::new());
    };
    let growing = growing(&heap);
    let mut found = [
        leak(subject, &heap, &growing),
        unexplained(subject, &heap),
        churn(subject, &heap),
    ];
    // A leak is not the answer while ten times as much went elsewhere.
    let leaked: u64 = growing.iter().map(|leak| leak.old.weight).sum();
    if heap.largest().is_some_and(|of| leaked < of.growth() / 10) {
        found.swap(0, 1);
    }
    Ok(found.into_iter().flatten().collect())
}

/// `parse (parse.c:12, under load)`.
fn site(subject: &Subject, heap: &HeapProfile, stack: StackId) -> String {
    format!(
        "{} ({})",
        subject.name(heap.owner(stack).function),
        heap.place_and_caller(stack)
    )
}

fn narrowed(subject: &Subject, heap: &HeapProfile, stack: StackId) -> String {
    subject.report(&["--where", &subject.on_stack(heap.owner(stack).function)])
}

fn growing<'a>(heap: &HeapProfile<'a>) -> Vec<Leak<'a>> {
    let is_leak =
        |leak: &Leak| leak.trend() == Trend::Growing && leak.old.weight >= LEAST_LEAK_BYTES;
    heap.by_owner().into_iter().filter(is_leak).collect()
}

fn leak(subject: &Subject, heap: &HeapProfile, growing: &[Leak]) -> Option<Finding> {
    let first = growing
        .first()
        .filter(|_| !heap.has_note(Note::FREES_UNSEEN))?;
    let evidence = growing.iter().take(3).map(|leak| {
        format!(
            "{} still holds {}, made all through the run at {} a second, and {} old on average",
            site(subject, heap, leak.stack),
            format_bytes(leak.old.weight),
            format_bytes(leak.bytes_per_second()),
            span(leak.age_ns())
        )
    });
    let leaked: Tally = growing.iter().map(|leak| leak.old).sum();
    Some(Finding {
        rule: LEAK_RULE,
        title: "Memory grows and is not freed",
        share: fraction(leaked.weight, heap.sum(|leak| leak.old).weight),
        evidence: evidence.collect(),
        advice: "Find who should free it, or give what keeps it a limit. A cache that is still filling looks the same, and a longer run tells the two apart.",
        next: narrowed(subject, heap, first.stack),
    })
}

fn unexplained(subject: &Subject, heap: &HeapProfile) -> Option<Finding> {
    let largest = heap.largest().filter(|of| of.is_mostly_unexplained())?;
    let &(stack, faults) = heap.rank_owners(&heap.faults).first()?;
    let share = percent(faults.weight, heap.faults.total.weight);
    Some(Finding {
        rule: "unexplained-memory",
        title: "Most resident memory is not in live blocks",
        share: 1.0 - fraction(largest.live, largest.resident),
        evidence: vec![
            format!(
                "{} took {share} of the page faults",
                site(subject, heap, stack)
            ),
            explained(largest),
        ],
        advice: "The rest is a runtime's own heap, mapped files, stacks, or freed memory that the allocator keeps. The page faults show who touched it first.",
        next: narrowed(subject, heap, stack),
    })
}

fn churn(subject: &Subject, heap: &HeapProfile) -> Option<Finding> {
    let (&(stack, tally), whole) = (
        heap.rank_owners(&heap.allocated).first()?,
        heap.allocated.total.weight,
    );
    let function = heap.owner(stack).function;
    let own = heap
        .leaks
        .iter()
        .filter(|leak| heap.owner(leak.stack).function == function);
    let live: u64 = own.map(|leak| leak.old.weight + leak.recent.weight).sum();
    let share = fraction(tally.weight, whole);
    let is_much = tally.samples >= FEW_SAMPLES
        && tally.weight >= LEAST_CHURN_BYTES
        && share >= LEAST_CHURN_SHARE;
    (is_much && live < tally.weight / 10).then(|| Finding {
        rule: "allocation-hot-spot",
        title: "One function allocates much of the memory",
        share,
        evidence: vec![format!(
            "{} asks for {} of all bytes, {}",
            site(subject, heap, stack),
            percent(tally.weight, whole),
            format_bytes(tally.weight)
        )],
        advice: "Reuse its buffers, or reserve their full size at once. A CPU profile tells whether the allocator takes enough time to matter.",
        next: subject.measure(Some("scgprof"), &[]),
    })
}
