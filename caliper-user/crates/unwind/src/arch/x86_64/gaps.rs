//! Rules for the code that has no unwind data.

use std::ops::Range;

use caliper_binary::Binary;

use super::plt;
use crate::Span;
use crate::flow::{called_functions, follow_code, plt_spans};

/// glibc ends the unwind data of `clone` just before its system call, where the child has no caller.
/// What follows is `syscall; test; jl; je; ret`.
const CLONE_TAIL_BYTES: Range<u64> = 9..11;

const SYSCALL: &[u8] = b"\x0f\x05";

/// Works out rules from the machine code in `gaps`, which have no unwind data: the linker's stubs,
/// the C runtime's start files, and assembly.
pub fn rules_from_code(binary: &Binary, gaps: &[Range<u64>]) -> Vec<Span> {
    let read = |range: &Range<u64>| binary.read(range.start, range.end - range.start);
    let mut spans = plt_spans(
        binary,
        gaps,
        &[".plt", ".plt.got", ".plt.sec", ".iplt"],
        plt::spans,
    );
    let mut entries = called_functions(binary);
    let tails = gaps.iter().filter(|gap| {
        CLONE_TAIL_BYTES.contains(&(gap.end - gap.start))
            && read(gap).is_some_and(|code| code.starts_with(SYSCALL))
    });
    entries.extend(tails.map(|gap| gap.start));
    spans.extend(follow_code(&read, gaps, entries));
    spans
}

/// The rules that replace some of a function's stated ones. Compilers get x86-64's right.
pub fn corrections(_stated: &[Span], _read: impl FnOnce() -> Option<Vec<u8>>) -> Vec<Span> {
    Vec::new()
}
