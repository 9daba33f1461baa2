//! Finds eBPF instructions that may read a register with no value. The compiler takes that to be
//! harmless, but the verifier refuses it, and CI loads no arm64 object into a kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::shell::{Result, Run, command};

/// Sets of registers have a bit for each.
const ARGUMENTS: u16 = 0b11_1110;
const EMPTY_AT_ENTRY: u16 = 0b11_1100_0001;

type Instruction = [u8; 8];

pub fn check(object: &Path) -> Result {
    let listing = command("llvm-objdump --disassemble").arg(object).read()?;
    for section in listing.split("Disassembly of section ").skip(1) {
        let mut code = BTreeMap::new();
        let (mut functions, mut name) = (BTreeMap::new(), None);
        for line in section.lines() {
            if let Some((index, instruction)) = parse(line) {
                code.insert(index, instruction);
                functions.extend(name.take().map(|name| (index, name)));
            } else {
                name = line
                    .strip_suffix(">:")
                    .and_then(|label| label.split('<').nth(1));
            }
        }
        if functions.is_empty() {
            return Err(format!("cannot read the listing of {}", object.display()).into());
        }
        // Only there does a call hold its target before the object is loaded.
        let follows_calls = section.starts_with(".text:");
        if let Some(index) = first_empty_read(&code, functions.keys().copied(), follows_calls) {
            let function = functions
                .range(..=index)
                .next_back()
                .map_or("", |start| start.1);
            return Err(format!(
                "instruction {index} of {}, in {function}, may read a register that has no value; \
                 look for an empty `Option` that outlives a branch or a call",
                object.display()
            )
            .into());
        }
    }
    Ok(())
}

/// `INDEX: BYTES TEXT`
fn parse(line: &str) -> Option<(i64, Instruction)> {
    let (index, rest) = line.trim_start().split_once(":\t")?;
    let bytes = rest.split_whitespace().take(8);
    let bytes: Vec<u8> = bytes
        .flat_map(|digits| u8::from_str_radix(digits, 16))
        .collect();
    Some((index.parse().ok()?, bytes.try_into().ok()?))
}

fn first_empty_read(
    code: &BTreeMap<i64, Instruction>,
    entries: impl Iterator<Item = i64>,
    follows_calls: bool,
) -> Option<i64> {
    let mut work: Vec<(i64, u16)> = entries.map(|index| (index, EMPTY_AT_ENTRY)).collect();
    let mut seen = BTreeSet::new();
    while let Some((index, empty)) = work.pop() {
        let Some(&[opcode, registers, a, b, c, d, e, f]) = code.get(&index) else {
            continue;
        };
        if !seen.insert((index, empty)) {
            continue;
        }
        let (target, source) = (1u16 << (registers & 15), 1u16 << (registers >> 4));
        let operand = if opcode & 8 == 0 { 0 } else { source };
        let (next, filled) = (index + 1, empty & !target);
        let jump = next + i64::from(i16::from_le_bytes([a, b]));
        let (read, after) = match (opcode & 7, opcode >> 4) {
            // A wide constant, a load, and the two kinds of store.
            (0, _) => (0, vec![(next + 1, filled)]),
            (1, _) => (source, vec![(next, filled)]),
            (2, _) => (target, vec![(next, empty)]),
            (3, _) => (target | source, vec![(next, empty)]),
            // A move, a swap of bytes, and other arithmetic.
            (4 | 7, 11) => (operand, vec![(next, filled)]),
            (4 | 7, 13) => (target, vec![(next, empty)]),
            (4 | 7, _) => (target | operand, vec![(next, empty)]),
            // A jump, a call, an exit, and a branch.
            (_, 0) => (0, vec![(jump, empty)]),
            (_, 8) => {
                let mut after = vec![(next, (empty | ARGUMENTS) & !1)];
                let callee = next + i64::from(i32::from_le_bytes([c, d, e, f]));
                if follows_calls && registers >> 4 == 1 && callee != index {
                    after.push((callee, empty & ARGUMENTS | EMPTY_AT_ENTRY));
                }
                (0, after)
            }
            (_, 9) => (0, Vec::new()),
            _ => (target | operand, vec![(next, empty), (jump, empty)]),
        };
        if read & empty != 0 {
            return Some(index);
        }
        work.extend(after);
    }
    None
}
