//! Where the calls of a function return.
//!
//! One that ends by jumping to another function returns when that does. If the jump leaves the file, or
//! its target is not fixed, only a caller can see the return.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use caliper_common::latency::role;
use caliper_symbolize::inventory::Listed;
use rustc_hash::FxHashMap;

use super::arch::{Fitness, Flow};
use super::sites::Body;

/// How many functions one call is followed through.
const MOST_FOLLOWED: usize = 32;

pub struct Returns<'a> {
    /// By address.
    pub functions: &'a [Listed],
    /// The file's stubs for its own functions, each with that function.
    pub stubs: FxHashMap<u64, u64>,
    pub decode: &'a dyn Fn(&Listed) -> Option<Body>,
    pub has_no_frame: &'a dyn Fn(u64) -> bool,
    /// It takes decoding the whole file.
    pub callers: OnceCell<Callers>,
}

/// Both are by the start of a function.
#[derive(Default)]
pub struct Callers {
    /// The instructions that run when a call of it has returned.
    returns: FxHashMap<u64, Vec<u64>>,
    /// The functions that jump to it.
    jumpers: FxHashMap<u64, Vec<u64>>,
}

impl Returns<'_> {
    /// Each address with its [`role`]. `None` if one of the function's own returns takes no probe.
    pub fn of(&self, function: &Listed) -> Option<Vec<(u64, u8)>> {
        let start = function.range.start;
        let (mut probes, mut escapes) = (Vec::new(), false);
        let (mut seen, mut waiting) = (BTreeSet::from([start]), vec![function]);
        while let Some(next) = waiting.pop() {
            let Some((returns, body)) =
                (self.decode)(next).and_then(|body| Some((own_returns(&body)?, body)))
            else {
                if next.range.start == start {
                    return None;
                }
                escapes = true;
                continue;
            };
            probes.extend(returns.into_iter().map(|address| (address, role::RETURN)));
            // A switch jumps through a register too, but as a rule from within a frame.
            let mut jumps = body
                .instructions()?
                .filter(|op| matches!(op.flow, Flow::Computed | Flow::Leave));
            escapes |= jumps.any(|op| (self.has_no_frame)(op.address));
            for target in body.exits() {
                match self
                    .function_at(target)
                    .filter(|_| seen.len() < MOST_FOLLOWED)
                {
                    Some(other) => waiting.extend(seen.insert(other.range.start).then_some(other)),
                    None => escapes = true,
                }
            }
        }
        if escapes {
            probes.extend(
                self.after_calls(start)
                    .map(|address| (address, role::RETURNED)),
            );
        }
        Some(probes)
    }

    fn function_at(&self, address: u64) -> Option<&Listed> {
        let address = *self.stubs.get(&address).unwrap_or(&address);
        let begun = self
            .functions
            .partition_point(|function| function.range.start <= address);
        (self.functions[..begun].last()).filter(|function| function.range.contains(&address))
    }

    /// Of the function, and of those that jump to it.
    fn after_calls(&self, start: u64) -> impl Iterator<Item = u64> {
        let callers = self.callers.get_or_init(|| self.find_callers());
        let (mut seen, mut waiting) = (BTreeSet::from([start]), vec![start]);
        while let Some(next) = waiting.pop().filter(|_| seen.len() < MOST_FOLLOWED) {
            let jumpers = callers.jumpers.get(&next).into_iter().flatten();
            waiting.extend(jumpers.filter(|&&jumper| seen.insert(jumper)));
        }
        (seen
            .into_iter()
            .filter_map(|start| callers.returns.get(&start)))
        .flatten()
        .copied()
    }

    fn find_callers(&self) -> Callers {
        let mut callers = Callers::default();
        let start_of = |target| Some(self.function_at(target)?.range.start);
        for (function, body) in
            (self.functions.iter()).filter_map(|of| Some((of, (self.decode)(of)?)))
        {
            for (callee, after) in body
                .calls()
                .filter_map(|(target, after)| Some((start_of(target)?, after)))
            {
                callers.returns.entry(callee).or_default().push(after);
            }
            for target in body.exits().filter_map(start_of) {
                callers
                    .jumpers
                    .entry(target)
                    .or_default()
                    .push(function.range.start);
            }
        }
        callers
    }
}

fn own_returns(body: &Body) -> Option<Vec<u64>> {
    let returns = body.instructions()?.filter(|op| op.flow == Flow::Return);
    returns
        .map(|op| (op.fitness == Fitness::Good).then_some(op.address))
        .collect()
}
