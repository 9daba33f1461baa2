//! Rules from Go's function table, which gives the depth of the stack at every address.

use caliper_binary::GoFunction;
use caliper_common::rule::Rule;

use super::{Span, arch};

pub fn spans(functions: &[GoFunction]) -> Vec<Span> {
    let mut spans = Vec::new();
    for function in functions {
        let ends = function.sp_deltas.iter().skip(1).map(|&(from, _)| from);
        let ends = ends.chain([function.range.end]);
        let mut opening_bytes = arch::go::OPENING_BYTES;
        for (&(start, depth), end) in function.sp_deltas.iter().zip(ends) {
            let mut opened = start;
            if depth != 0 {
                opened = end.min(start.saturating_add(std::mem::take(&mut opening_bytes)));
            }
            for (range, is_opening) in [(start..opened, true), (opened..end, false)] {
                if !range.is_empty() {
                    let rule = rule(function, depth, is_opening);
                    spans.push(Span { range, rule });
                }
            }
        }
    }
    spans
}

fn rule(function: &GoFunction, depth: u32, is_opening: bool) -> Rule {
    // The signal handler is marked as a first frame, but returns to a trampoline like any other.
    if function.is_thread_start && !function.name_is_sigtramp {
        Rule::END
    } else if function.switches_stack {
        Rule::SWITCH
    } else {
        arch::go::rule(depth, is_opening)
    }
}
