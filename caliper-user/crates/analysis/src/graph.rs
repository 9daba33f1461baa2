//! Totals that take in callers: functions with all that they call, and the calls between them.
//!
//! A sample counts once for a function or a call, however often recursion puts it on the stack.

use std::cmp::Reverse;

use caliper_model::Tally;
use rustc_hash::FxHashMap;

use super::totals::Context;
use super::view::View;

#[derive(Clone, Copy, Debug)]
pub struct FunctionTotal {
    pub function: u32,
    /// Samples taken in the function itself.
    pub own: Tally,
    /// Samples with the function anywhere on the stack.
    pub total: Tally,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub caller: u32,
    pub callee: u32,
    pub tally: Tally,
}

/// A sum that takes each stack once.
#[derive(Clone, Copy, Default)]
struct OncePerStack {
    tally: Tally,
    last: Option<u32>,
}

impl OncePerStack {
    fn add(&mut self, stack: u32, tally: Tally) {
        if self.last.replace(stack) != Some(stack) {
            self.tally += tally;
        }
    }
}

impl View<'_> {
    /// Every function on any stack, by falling own weight, then total weight.
    pub fn functions(&self) -> Vec<FunctionTotal> {
        self.functions_owning(std::iter::empty())
    }

    /// The same, but time off the CPU is the own time of its call site.
    pub fn functions_by_call_site(&self) -> Vec<FunctionTotal> {
        self.functions_owning(self.pairs())
    }

    fn functions_owning<'c>(
        &self,
        pairs: impl Iterator<Item = (u32, &'c Context, Tally)>,
    ) -> Vec<FunctionTotal> {
        let mut sums: FxHashMap<u32, (Tally, OncePerStack)> = FxHashMap::default();
        for (stack, context, tally) in pairs {
            sums.entry(self.catalog.own_position(stack, context).function)
                .or_default()
                .0 += tally;
        }
        let paired = !sums.is_empty();
        for &(stack, tally) in &self.stacks {
            if !paired {
                sums.entry(self.catalog.leaf_position(stack).function)
                    .or_default()
                    .0 += tally;
            }
            for position in self.catalog.positions(stack) {
                sums.entry(position.function)
                    .or_default()
                    .1
                    .add(stack, tally);
            }
        }
        let rows = sums
            .into_iter()
            .map(|(function, (own, total))| FunctionTotal {
                function,
                own,
                total: total.tally,
            });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by_key(|row| {
            let name = &self.catalog.functions[row.function].name;
            (
                Reverse((row.own.weight, row.total.weight)),
                name,
                row.function,
            )
        });
        rows
    }

    /// The calls from or to a function that is `wanted`, heaviest first.
    pub fn calls(&self, wanted: impl Fn(u32) -> bool) -> Vec<Call> {
        let mut sums: FxHashMap<(u32, u32), OncePerStack> = FxHashMap::default();
        for &(stack, tally) in &self.stacks {
            let mut inner = None;
            for position in self.catalog.positions(stack) {
                let caller = position.function;
                if let Some(callee) = inner.replace(caller)
                    && (wanted(caller) || wanted(callee))
                {
                    sums.entry((caller, callee)).or_default().add(stack, tally);
                }
            }
        }
        let calls = sums.into_iter().map(|((caller, callee), sum)| Call {
            caller,
            callee,
            tally: sum.tally,
        });
        let mut calls: Vec<_> = calls.collect();
        calls.sort_unstable_by_key(|call| (Reverse(call.tally.weight), call.caller, call.callee));
        calls
    }
}
