//! The machine code of both processors, against objdump.

use std::collections::BTreeMap;
use std::process::Command;

use caliper_base::testing::output_of;
use caliper_binary::InstructionSet;
use caliper_model::Code;
use caliper_profile::catalog::CodeEntry;
use caliper_profile::disassembly::{Instruction, disassemble};

/// Our name and objdump's for the same instruction of arm64.
const ALIASES: [(&str, &str); 3] = [("mov", "dup"), ("sshll", "sxtl"), ("ushll", "uxtl")];

fn listing(instruction_set: InstructionSet, start: u64, bytes: Vec<u8>) -> Vec<Instruction> {
    let code = Code {
        module: 0,
        start,
        bytes,
        lines: Vec::new(),
        targets: Vec::new(),
    };
    let instruction_set = Some(instruction_set);
    disassemble(
        &CodeEntry {
            code,
            instruction_set,
        },
        "text",
    )
}

/// The encoding and the text of each instruction of a C library, by address. The encoding is in
/// bytes for x86-64, and one word for arm64.
fn objdump_of_libc(processor: &str) -> BTreeMap<u64, (Vec<u32>, String)> {
    let tool = |name| Command::new(format!("{processor}-linux-gnu-{name}"));
    let libc = output_of(tool("gcc").arg("-print-file-name=libc.so.6"));
    let options = ["-dz", "--insn-width=16", "-j", ".text", libc.trim()];
    let parse = |line: &str| {
        let (address, rest) = line.split_once(":\t")?;
        let (encoding, text) = rest.split_once('\t')?;
        let units = encoding.split_whitespace();
        let units = units.map(|unit| u32::from_str_radix(unit, 16).unwrap());
        let address = u64::from_str_radix(address.trim(), 16).ok()?;
        Some((address, (units.collect(), text.to_owned())))
    };
    let text = output_of(tool("objdump").args(options));
    text.lines().filter_map(parse).collect()
}

/// Without the names of addresses, which depend on the symbols at hand.
fn bare(instruction: &str) -> String {
    let words = instruction
        .split(['<', '#'])
        .next()
        .unwrap()
        .split_whitespace();
    // Newer versions of objdump spell out the count of a shift by one.
    words.collect::<Vec<_>>().join(" ").replace(" $1,", " ")
}

#[test]
fn libc_for_x86_64_disassembles_as_objdump_has_it() {
    let expected = objdump_of_libc("x86_64");
    let start = *expected.keys().next().unwrap();
    let bytes = expected
        .values()
        .flat_map(|(bytes, _)| bytes)
        .map(|&byte| byte as u8);
    let found = listing(InstructionSet::X86_64, start, bytes.collect());
    let mut differences = BTreeMap::new();
    for instruction in &found {
        let ours = bare(&instruction.text);
        let theirs = expected
            .get(&instruction.address)
            .map_or(String::new(), |(_, text)| bare(text));
        if ours != theirs {
            let mnemonic = theirs.split(' ').next().unwrap().to_owned();
            differences.insert(mnemonic, (ours, theirs));
        }
    }
    assert!(
        found.len() > 100_000 && differences.is_empty(),
        "{differences:#?}"
    );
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
        let (sign, digits) = word
            .strip_prefix('-')
            .map_or(("", word), |digits| ("-", digits));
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
fn libc_for_arm64_disassembles_as_objdump_has_it() {
    let expected = objdump_of_libc("aarch64");
    let bytes = expected
        .values()
        .flat_map(|(words, _)| words[0].to_le_bytes());
    let found = listing(
        InstructionSet::Arm64,
        *expected.keys().next().unwrap(),
        bytes.collect(),
    );
    let mut differences = BTreeMap::new();
    for ours in &found {
        let (encoding, theirs) = &expected[&ours.address];
        let word = encoding[0];
        let is_sve = word >> 25 & 0xf == 2;
        let wanted = if is_sve {
            words(&format!(".inst {word:#010x}"))
        } else {
            words(theirs)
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
fn any_bytes_give_a_line_for_each_word_of_arm64() {
    let count = 200_000;
    let words = (0..count as u32).map(|index| index.wrapping_mul(0x9e37_79b1));
    let bytes = words.flat_map(u32::to_le_bytes).chain([1, 2]).collect();
    let found = listing(InstructionSet::Arm64, u64::MAX - 4000, bytes);
    assert_eq!(
        (found.len(), found[count].text.as_str()),
        (count + 1, "(bad)")
    );
    assert!(found.iter().all(|line| !line.text.is_empty()));
}
