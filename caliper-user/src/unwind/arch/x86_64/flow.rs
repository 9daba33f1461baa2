//! Follows the branches of functions that have no unwind data, tracking the stack on the way.
//!
//! A function whose paths contradict each other gets no rules: the walk then tries the frame pointer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use caliper_common::rule::Rule;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory};
use rustc_hash::FxHashMap;

use super::frame::Frame;
use crate::unwind::{Span, covering};

/// The most instructions followed in one file: about 4 MiB of code.
const MAX_INSTRUCTIONS: usize = 1 << 20;

type Read<'a> = &'a dyn Fn(&Range<u64>) -> Option<Vec<u8>>;

/// Rules for the code in `gaps` that can be reached from `entries`, by address.
pub fn follow_code(read: Read, gaps: &[Range<u64>], mut entries: BTreeSet<u64>) -> Vec<Span> {
    entries.retain(|&entry| covering(gaps, entry, |gap| gap).is_some());
    let mut flow = Flow {
        read,
        gaps,
        code: FxHashMap::default(),
        waiting: entries.iter().rev().copied().collect(),
        entries,
        fragments: BTreeSet::new(),
        budget: MAX_INSTRUCTIONS,
        factory: InstructionInfoFactory::new(),
    };
    let mut functions = Vec::new();
    while let Some(entry) = flow.waiting.pop() {
        functions.extend(flow.function(entry).map(|spans| (entry, spans)));
    }
    let mut spans: Vec<Span> = functions
        .into_iter()
        .filter(|(entry, _)| !flow.fragments.contains(entry))
        .flat_map(|(_, spans)| spans)
        .collect();
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    spans
}

struct Flow<'a> {
    read: Read<'a>,
    gaps: &'a [Range<u64>],
    /// By the start of the gap.
    code: FxHashMap<u64, Vec<u8>>,
    entries: BTreeSet<u64>,
    waiting: Vec<u64>,
    /// Entries that are jumped to with a frame open: the cold parts of other functions.
    fragments: BTreeSet<u64>,
    budget: usize,
    factory: InstructionInfoFactory,
}

impl Flow<'_> {
    fn function(&mut self, entry: u64) -> Option<Vec<Span>> {
        let mut seen: BTreeMap<u64, (u64, Rule)> = BTreeMap::new();
        let mut paths = vec![(entry, Frame::AT_ENTRY)];
        while let Some((address, frame)) = paths.pop() {
            let Some(rule) = frame.rule() else { continue };
            if let Some(&(_, known)) = seen.get(&address) {
                (known == rule).then_some(())?;
                continue;
            }
            self.budget = self.budget.checked_sub(1)?;
            let Some(op) = self.decode(address) else {
                continue;
            };
            seen.insert(address, (op.next_ip(), rule));
            let Some(after) = frame.after(&op, &mut self.factory) else {
                continue;
            };
            let target = op.near_branch_target();
            let (jumps, goes_on) = match op.flow_control() {
                FlowControl::Return if frame.is_open() => return None,
                FlowControl::Call => {
                    if self.entries.insert(target) {
                        self.waiting.push(target);
                    }
                    (false, true)
                }
                FlowControl::Next | FlowControl::IndirectCall => (false, true),
                FlowControl::ConditionalBranch => (true, true),
                FlowControl::UnconditionalBranch => (true, false),
                _ => (false, false),
            };
            if jumps && (target == entry || !self.entries.contains(&target)) {
                paths.push((target, after));
            } else if jumps && after != Frame::AT_ENTRY {
                self.fragments.insert(target);
            }
            // After a call that never returns comes the next function.
            if goes_on && !self.entries.contains(&op.next_ip()) {
                paths.push((op.next_ip(), after));
            }
        }
        let mut spans: Vec<Span> = Vec::new();
        for (start, (end, rule)) in seen {
            match spans.last_mut() {
                Some(last) if last.range.end == start && last.rule == rule => last.range.end = end,
                _ => spans.push(Span {
                    range: start..end,
                    rule,
                }),
            }
        }
        Some(spans)
    }

    fn decode(&mut self, address: u64) -> Option<Instruction> {
        let gap = covering(self.gaps, address, |gap| gap)?;
        let code = self.code.entry(gap.start);
        let code = code.or_insert_with(|| (self.read)(gap).unwrap_or_default());
        let bytes = code.get((address - gap.start) as usize..)?;
        let op = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!op.is_invalid()).then_some(op)
    }
}
