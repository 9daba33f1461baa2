//! arm64's machine code, read on whatever host this is, against the cross `objdump`.

use std::collections::BTreeMap;
use std::path::Path;

use caliper_analysis::catalog::CodeEntry;
use caliper_analysis::disassembly::{Instruction, disassemble};
use caliper_binary::InstructionSet;
use caliper_model::Code;

use crate::support::{Scratch, args, in_guest, skip, tool};
use crate::synthetic::{Recording, lines_under};

/// Our name and objdump's for the same instruction.
const ALIASES: [(&str, &str); 3] = [("mov", "dup"), ("sshll", "sxtl"), ("ushll", "uxtl")];

fn code(start: u64, bytes: Vec<u8>) -> Code {
    Code {
        module: 0,
        start,
        bytes,
        lines: Vec::new(),
        targets: Vec::new(),
    }
}

fn listing(code: Code) -> Vec<Instruction> {
    let instruction_set = Some(InstructionSet::Arm64);
    disassemble(
        &CodeEntry {
            code,
            instruction_set,
        },
        "text",
    )
}

/// The word and text of each instruction, by address.
fn objdump(file: &Path) -> BTreeMap<u64, (u32, String)> {
    let parse = |line: &str| {
        let (address, rest) = line.split_once(":\t")?;
        let (word, text) = rest.split_once(" \t")?;
        let word = u32::from_str_radix(word, 16).ok()?;
        Some((
            u64::from_str_radix(address.trim(), 16).ok()?,
            (word, text.to_owned()),
        ))
    };
    let text = tool(
        "aarch64-linux-gnu-objdump",
        args!["-dz", "-j", ".text", file],
    );
    text.lines().filter_map(parse).collect()
}

/// Without comments and names of addresses, with immediates as plain numbers, and one name for
/// each condition.
fn words(instruction: &str) -> Vec<String> {
    let text = instruction.split(['<', '/']).next().unwrap();
    let plain = |word: &str| {
        match word {
            "cc" | "b.cc" => return Some(word.replace("cc", "lo")),
            "cs" | "b.cs" => return Some(word.replace("cs", "hs")),
            _ => {}
        }
        let word = word.strip_prefix('#')?;
        let (sign, digits) = word.strip_prefix('-').map_or(("", word), |it| ("-", it));
        let value = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok()?.to_string(),
            None => digits.parse::<f64>().ok()?.to_string(),
        };
        Some(format!("{sign}{value}"))
    };
    let words = text.split(|c: char| c.is_whitespace() || ",[]".contains(c));
    let words = words.filter(|word| !word.is_empty());
    words
        .map(|word| plain(word).unwrap_or(word.to_owned()))
        .collect()
}

#[test]
fn libc_disassembles_as_objdump_has_it() {
    if in_guest() {
        skip!("a guest has no objdump");
    }
    let expected = objdump(Path::new("/usr/aarch64-linux-gnu/lib/libc.so.6"));
    let bytes = expected.values().flat_map(|it| it.0.to_le_bytes());
    let found = listing(code(*expected.keys().next().unwrap(), bytes.collect()));
    let mut differences = BTreeMap::new();
    for ours in &found {
        let (word, theirs) = &expected[&ours.address];
        let is_sve = word >> 25 & 0xf == 2;
        let wanted = match is_sve {
            true => words(&format!(".inst {word:#010x}")),
            false => words(theirs),
        };
        let found = words(&ours.text);
        let is_alias = ALIASES.contains(&(&found[0], &wanted[0]));
        if found != wanted && !(is_alias && found[1..3] == wanted[1..3]) {
            differences.insert(wanted[0].clone(), (&ours.text, theirs));
        }
    }
    assert!(
        found.len() > 100_000 && differences.is_empty(),
        "{differences:#?}"
    );
}

#[test]
fn any_bytes_give_a_line_for_each_word() {
    let count = if in_guest() { 2_000 } else { 200_000 };
    let words = (0..count as u32).map(|index| index.wrapping_mul(0x9e37_79b1));
    let bytes = words.flat_map(u32::to_le_bytes).chain([1, 2]).collect();
    let found = listing(code(u64::MAX - 4000, bytes));
    assert_eq!(
        (found.len(), found[count].text.as_str()),
        (count + 1, "(bad)")
    );
    assert!(found.iter().all(|it| !it.text.is_empty()));
}

#[test]
fn a_database_of_either_processor_is_disassembled_here() {
    let arm64 = [0x9100_0400u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes);
    for (arch, bytes, expected) in [
        (
            "aarch64",
            arm64.as_flattened(),
            ["1000 add x0, x0, #0x1", "1004 b.ne 1000 <work>", "1008 ret"],
        ),
        (
            "x86_64",
            b"\xff\xc0\x75\xfc\xc3",
            ["1000 inc %eax", "1002 jne 1000 <work>", "1004 ret"],
        ),
    ] {
        let (scratch, mut recording) = (Scratch::new(), Recording::of(&[("work", 10)]));
        recording.run.arch = arch.into();
        recording.rows.frames[0].function_start = Some(0x1000);
        recording.rows.code.push(code(0x1000, bytes.to_vec()));
        recording.save(&scratch.join("db"));
        let report = scratch.ok(args!["report", "-r", "all", "db"]).stdout;
        let lines = lines_under(&report, "Instruction Details");
        for wanted in expected {
            assert!(lines.iter().any(|line| line.ends_with(wanted)), "{report}");
        }
    }
}
