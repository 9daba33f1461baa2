//! What a runtime's machine code tells where its symbols do not.

use std::ops::Range;

use caliper_binary::{Binary, InstructionSet};
use caliper_common::rule::Rule;
use caliper_unwind::{Bounds, Cache};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

const LONGEST_FUNCTION: u64 = 1 << 20;
const RULES_BYTES: usize = 4 << 20;

/// There are none unless the file is for x86-64.
pub fn instructions(binary: &Binary, range: &Range<u64>) -> Vec<Instruction> {
    let length = range.end.saturating_sub(range.start).min(LONGEST_FUNCTION);
    let is_known = binary.instruction_set() == Some(InstructionSet::X86_64);
    let bytes = binary.read(range.start, length).filter(|_| is_known);
    let bytes = bytes.unwrap_or_default();
    Vec::from_iter(Decoder::with_ip(
        64,
        &bytes,
        range.start,
        DecoderOptions::NONE,
    ))
}

/// The function, and the part of it that the compiler has moved away as cold. That has no name in a
/// stripped file, but nothing else is the target of a conditional jump from the function.
pub fn with_cold_part(binary: &Binary, function: Range<u64>) -> Vec<Range<u64>> {
    let jumps = instructions(binary, &function).into_iter();
    let mut targets = jumps
        .filter(|jump| jump.flow_control() == FlowControl::ConditionalBranch)
        .map(|jump| jump.near_branch_target());
    let cold =
        targets
            .find(|target| !function.contains(target))
            .and_then(|target| {
                match Cache::new(RULES_BYTES)
                    .part(0, binary, target)?
                    .bounds(target)
                {
                    Bounds::Function(range) => Some(range),
                    Bounds::Gap(_) => None,
                }
            });
    [function].into_iter().chain(cold).collect()
}

/// The unwind rule that holds in most of a long function.
pub fn body_rule(binary: &Binary, function: &Range<u64>) -> Option<Rule> {
    const PLACES: u64 = 8;
    let (cache, step) = (
        Cache::new(RULES_BYTES),
        (function.end - function.start) / PLACES,
    );
    let places = (1..PLACES).map(|place| function.start + place * step);
    let rules = Vec::from_iter(places.filter_map(|at| cache.part(0, binary, at)?.stated_rule(at)));
    let count = |rule: &Rule| rules.iter().filter(|&other| other == rule).count();
    rules.iter().copied().max_by_key(count)
}

/// From the start of the file's code to its end.
pub fn extent(binary: &Binary) -> Option<Range<u64>> {
    let ranges = binary.code_ranges();
    Some(ranges.first()?.start..ranges.last()?.end)
}
