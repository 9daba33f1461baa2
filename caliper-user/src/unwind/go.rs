//! Rules from Go's function table, which gives the depth of the stack at every address.

use caliper_common::rule::Rule;

use super::Span;
use crate::binary::GoFunction;

pub fn spans(functions: &[GoFunction]) -> Vec<Span> {
    let mut spans = Vec::new();
    for function in functions {
        let ends = function.sp_deltas.iter().skip(1).map(|&(from, _)| from);
        let ends = ends.chain([function.range.end]);
        for (&(start, depth), end) in function.sp_deltas.iter().zip(ends) {
            spans.push(Span {
                range: start..end,
                rule: rule(function, depth),
            });
        }
    }
    spans
}

fn rule(function: &GoFunction, depth: u32) -> Rule {
    // The signal handler is marked as a first frame, but returns to a trampoline like any other.
    if function.is_thread_start && !function.name_is_sigtramp {
        Rule::END
    } else if function.switches_stack {
        Rule::SWITCH
    } else {
        // A function with a frame keeps its caller's frame pointer right below the return address.
        Rule::on_sp(depth / 8 + 1, if depth == 0 { 0 } else { 2 })
    }
}
