//! Follows the branches of functions that have no unwind data, tracking the stack on the way.
//!
//! A function whose paths contradict each other gets no rules: the walk then tries the frame pointer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use caliper_binary::Binary;
use caliper_common::rule::Rule;
use rustc_hash::FxHashMap;

use super::arch::{Decoder, Frame};
use super::effect::{Control, Effect};
use super::{Span, covering, push_span};

/// The most instructions followed in one file: about 4 MiB of code.
const MAX_INSTRUCTIONS: usize = 1 << 20;

pub type Read<'a> = &'a dyn Fn(&Range<u64>) -> Option<Vec<u8>>;

/// The rules that `decode` finds for those of the linker's `sections` that lie in `gaps`.
pub fn plt_spans(
    binary: &Binary,
    gaps: &[Range<u64>],
    sections: &[&str],
    decode: fn(u64, &[u8]) -> Vec<Span>,
) -> Vec<Span> {
    let spans = |name: &&str| {
        let gap = covering(gaps, binary.section(name)?.address, |gap| gap)?;
        let code = binary.read(gap.start, gap.end - gap.start)?;
        Some(decode(gap.start, &code))
    };
    sections.iter().filter_map(spans).flatten().collect()
}

/// The starts of a file's functions, but for the entry point, which nothing called.
pub fn called_functions(binary: &Binary) -> BTreeSet<u64> {
    let starts = binary.function_starts().into_iter();
    starts.filter(|&start| start != binary.entry()).collect()
}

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
        decoder: Decoder::new(),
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
    decoder: Decoder,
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
            let Some(effect) = self.effect(address, frame) else {
                continue;
            };
            let next = address + effect.length;
            seen.insert(address, (next, rule));
            let Some(after) = effect.frame else { continue };
            let (target, goes_on) = match effect.control {
                Control::Return if frame.is_open() => return None,
                Control::Call(target) => {
                    if self.entries.insert(target) {
                        self.waiting.push(target);
                    }
                    (None, true)
                }
                Control::Next => (None, true),
                Control::Branch(target) => (Some(target), true),
                Control::Jump(target) => (Some(target), false),
                Control::Return | Control::Elsewhere => (None, false),
            };
            if let Some(target) = target {
                if target == entry || !self.entries.contains(&target) {
                    paths.push((target, after));
                } else if after != Frame::AT_ENTRY {
                    self.fragments.insert(target);
                }
            }
            // After a call that never returns comes the next function.
            if goes_on && !self.entries.contains(&next) {
                paths.push((next, after));
            }
        }
        let mut spans: Vec<Span> = Vec::new();
        for (start, (end, rule)) in seen {
            push_span(&mut spans, start..end, rule);
        }
        Some(spans)
    }

    fn effect(&mut self, address: u64, frame: Frame) -> Option<Effect> {
        let gap = covering(self.gaps, address, |gap| gap)?;
        let code = self.code.entry(gap.start);
        let code = code.or_insert_with(|| (self.read)(gap).unwrap_or_default());
        let bytes = code.get((address - gap.start) as usize..)?;
        self.decoder.effect(bytes, address, frame)
    }
}
