//! The first lines of a heap profile's report.

use caliper_model::{Note, RunHeap, Tally};
use caliper_plan::quantity::format_bytes;
use caliper_profile::ids::StackId;
use caliper_profile::leaks::{Leak, Trend};

use super::profile::{HeapProfile, MINOR, explained};
use crate::folding::FEW_SAMPLES;
use crate::lines::{self, Line};
use crate::numbers::{counted, percent, span};
use crate::page::{Page, Tone};
use crate::shorten;

const LINES: usize = 3;

const NO_ALLOCATIONS: &str = "none was sampled: the target asked for little, or was filtered out; -s 1 takes every allocation";

pub fn print(page: &mut Page, heap: &HeapProfile) {
    if heap.runs().any(|run| run.knows_live()) {
        print_live(page, heap);
    }
    let largest = heap.largest();
    if let Some(largest) = largest {
        page.field("Resident", &explained(largest), Tone::Plain);
    }
    if heap.has_note(Note::HEAP_UNSEEN) || largest.is_none_or(|of| of.is_mostly_unexplained()) {
        let line = |(stack, faults): (StackId, Tally)| Line {
            figure: (format_bytes(heap.faulted_bytes(faults)), Tone::Plain),
            program: String::new(),
            function: heap.owner(stack).function,
            place: heap.place(stack),
        };
        let rows = heap.rank_owners(&heap.faults).into_iter().take(LINES);
        let lines = rows.filter(|row| row.1.samples >= FEW_SAMPLES).map(line);
        lines::print(page, heap.catalog(), "Paged in", lines.collect());
    }
    page.gap();
    print_allocated(page, heap);
}

fn print_allocated(page: &mut Page, heap: &HeapProfile) {
    let whole = heap.allocated.total;
    if whole.samples == 0 {
        return page.field("Allocated", NO_ALLOCATIONS, Tone::Warm);
    }
    let scaled = heap.runs().any(|run| !run.knows_live()).then_some("about ");
    let text = format!(
        "{}{} in all",
        scaled.unwrap_or_default(),
        format_bytes(whole.weight)
    );
    page.field("Allocated", &text, Tone::Plain);
    let line = |(stack, tally): (StackId, Tally)| Line {
        figure: (
            percent(tally.weight, whole.weight),
            Tone::of_share(tally.weight, whole.weight),
        ),
        program: String::new(),
        function: heap.owner(stack).function,
        place: format!("{}, {}", format_bytes(tally.weight), heap.place(stack)),
    };
    let rows = heap.rank_owners(&heap.allocated).into_iter().take(LINES);
    let lines = rows
        .filter(|row| row.1.weight > whole.weight / MINOR)
        .map(line);
    lines::print(page, heap.catalog(), "", lines.collect());
}

fn print_live(page: &mut Page, heap: &HeapProfile) {
    let (old, recent) = (heap.sum(|leak| leak.old), heap.sum(|leak| leak.recent));
    let live = old.weight + recent.weight;
    if !heap.profile.runs().all(|run| run.finished) {
        return page.field("Live", "not known until the run has finished", Tone::Warm);
    } else if live == 0 {
        return page.field("Live", "no sampled block was left at the end", Tone::Plain);
    }
    let owners = heap.by_owner();
    let mut text = format!("{} at the end", format_bytes(live));
    if let Some(most) = owners
        .iter()
        .max_by_key(|leak| leak.recent.weight)
        .filter(|_| recent != Tally::default())
    {
        let (bytes, name) = (
            format_bytes(recent.weight),
            heap.catalog().name_of(heap.owner(most.stack).function),
        );
        let name = shorten::function(name, 40);
        text += &format!(
            "; {bytes} of it (most by {name}) is from the last tenth of the time, too young to call a leak"
        );
    }
    page.field("Live", &text, Tone::Plain);
    let has_several = heap.allocated.has_several_programs();
    let line = |leak: &Leak| Line {
        figure: (
            format_bytes(leak.old.weight),
            Tone::Warm.when(leak.trend() == Trend::Growing),
        ),
        program: if has_several { leak.program } else { "" }.to_owned(),
        function: heap.owner(leak.stack).function,
        place: format!(
            "{}, {}",
            HeapProfile::trend(leak),
            heap.place_and_caller(leak.stack)
        ),
    };
    let label = if heap.has_note(Note::FREES_UNSEEN) {
        "Maybe live"
    } else {
        "Leaks"
    };
    let major = owners
        .iter()
        .filter(|leak| leak.old.weight > old.weight / MINOR);
    lines::print(
        page,
        heap.catalog(),
        label,
        major.take(LINES).map(line).collect(),
    );
}

pub fn print_cost(page: &mut Page, heap: &HeapProfile) {
    let sum = |of: fn(&RunHeap) -> u64| heap.runs().map(of).fold(0, u64::saturating_add);
    let share = |fraction: f64| percent((fraction * 1e6) as u64, 1_000_000);
    let slowdown = heap.runs().map(|run| run.slowdown).fold(0.0, f64::max);
    if sum(|run| run.probe_ns) == 0 {
        return page.field("Cost", "no probe was hit", Tone::Plain);
    }
    let mut text = format!(
        "the probes took about {} for {}, and slowed the target by about {:.1}%",
        span(sum(|run| run.probe_ns)),
        counted(sum(|run| run.calls) as usize, "allocation"),
        100.0 * slowdown
    );
    if let Some(most) = heap.runs().find_map(|run| run.max_slowdown) {
        text += &format!(" of the {} allowed", share(most));
    }
    if let Some(least) = heap
        .runs()
        .filter_map(|run| run.measured_share)
        .reduce(f64::min)
    {
        text += &format!("; they were in place for {} of its work", share(least));
    }
    if let held @ 1.. = sum(|run| run.held_ns) {
        text += &format!("; new processes waited {} for theirs", span(held));
    }
    page.field("Cost", &text, Tone::Plain);
}
