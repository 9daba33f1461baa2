//! Rules for the code that has no unwind data.

use std::ops::Range;

use caliper_binary::Binary;
use caliper_common::arch::SIGNAL_RETURN;
use caliper_common::rule::Rule;

use super::plt;
use crate::Span;
use crate::flow::{called_functions, follow_code, plt_spans};

/// The vDSO's signal trampoline has no unwind data, and lies in a gap of less than this.
const TRAMPOLINE_GAP_BYTES: Range<u64> = 8..1024;

/// Works out rules from the machine code in `gaps`, which have no unwind data: the linker's stubs,
/// the C runtime's start files, and assembly.
pub fn rules_from_code(binary: &Binary, gaps: &[Range<u64>]) -> Vec<Span> {
    let read = |range: &Range<u64>| binary.read(range.start, range.end - range.start);
    let mut spans = plt_spans(binary, gaps, &[".plt", ".iplt"], plt::spans);
    let mut entries = called_functions(binary);
    for gap in gaps {
        if TRAMPOLINE_GAP_BYTES.contains(&(gap.end - gap.start))
            && let Some(at) = read(gap).and_then(|code| trampoline_in(&code))
        {
            // A thread inside the system call stands just past it.
            let range = gap.start + at..(gap.start + at).saturating_add(12);
            entries.remove(&range.start);
            spans.push(Span {
                range,
                rule: Rule::SIGNAL,
            });
        }
    }
    spans.extend(follow_code(&read, gaps, entries));
    spans
}

fn trampoline_in(code: &[u8]) -> Option<u64> {
    let at = memchr::memmem::find(code, &SIGNAL_RETURN.to_le_bytes())?;
    (at % 4 == 0).then_some(at as u64)
}
