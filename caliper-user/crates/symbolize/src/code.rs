//! The machine code of a hot function, so that a report needs no binary.

use std::collections::BTreeSet;

use caliper_binary::Binary;
use caliper_model::{Code, ModuleId, Symbol};

use super::arch;
use super::names::{FileStatus, Names};
use super::warnings::Warnings;

/// A longer function is not stored.
const LONGEST_FUNCTION: u64 = 256 << 10;

pub(super) fn capture(
    binary: &Binary,
    names: &mut Names,
    status: &mut FileStatus,
    warnings: &mut Warnings,
    module: ModuleId,
    start: u64,
) -> Option<Code> {
    let (range, _) = names.function_at(binary, start)?;
    let size = range.end - range.start;
    if range.start != start || size > LONGEST_FUNCTION {
        return None;
    }
    let bytes = binary.read(start, size)?;
    let instructions = arch::instructions(binary, start, &bytes)?;
    let addresses: Vec<u64> = instructions.iter().map(|(address, _)| *address).collect();
    let targets = instructions.iter().filter_map(|(_, target)| *target);
    let outside: BTreeSet<u64> = targets.filter(|to| !range.contains(to)).collect();

    let mut lines: Vec<(u64, Symbol)> = Vec::new();
    if names.has_lines() {
        let resolved = names
            .resolve(binary, &addresses, status, warnings)
            .into_iter();
        lines.extend(
            resolved.filter_map(|frame| Some((frame.address, frame.symbols.into_iter().next()?))),
        );
        lines.dedup_by(|next, last| next.1 == last.1);
    }
    let targets = outside.into_iter().filter_map(|target| {
        let (range, name) = names.function_at(binary, target)?;
        let name = name.unwrap_or_else(|| format!("{}+{:#x}", status.name, range.start));
        Some(match target - range.start {
            0 => (target, name),
            offset => (target, format!("{name}+{offset:#x}")),
        })
    });
    Some(Code {
        module,
        start,
        targets: targets.collect(),
        bytes,
        lines,
    })
}

/// Roughly what a row takes in the database before compression, in bytes.
pub(super) fn size_of(code: &Code) -> usize {
    let lines = code
        .lines
        .iter()
        .map(|(_, line)| line.function.len() + line.file.as_ref().map_or(0, String::len));
    code.bytes.len()
        + lines
            .chain(code.targets.iter().map(|(_, name)| name.len()))
            .sum::<usize>()
}
