//! arm64. Immediates are hexadecimal, also where objdump has them in decimal.

use caliper_model::Code;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use super::instruction::{Instruction, Namer};

pub fn disassemble(code: &Code, name_of: Namer) -> Vec<Instruction> {
    let describe = |(bytes, offset): (&[u8], u64)| {
        let address = code.start.wrapping_add(offset);
        let text = match bytes.try_into() {
            Ok(word) => decode(word, address, name_of).unwrap_or_else(|| {
                // The decoder lacks SVE and SME. This is what an assembler would take.
                format!(".inst {:#010x}", u32::from_le_bytes(word))
            }),
            Err(_) => "(bad)".to_owned(),
        };
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        Instruction {
            address,
            length: bytes.len(),
            text: format!("{mnemonic:6} {operands}").trim_end().to_owned(),
        }
    };
    code.bytes
        .chunks(4)
        .zip((0..).step_by(4))
        .map(describe)
        .collect()
}

fn decode(word: [u8; 4], address: u64, name_of: Namer) -> Option<String> {
    let op = InstDecoder::default()
        .decode(&mut U8Reader::new(&word))
        .ok()?;
    let text = respell(op.to_string(), u32::from_le_bytes(word));
    let Some(&relative @ Operand::PCOffset(offset)) =
        (op.operands.iter()).find(|operand| matches!(operand, Operand::PCOffset(_)))
    else {
        return Some(text);
    };
    // A page is no place in a function, even where it happens to begin in one.
    let (target, name) = if op.opcode == Opcode::ADRP {
        ((address & !0xfff).wrapping_add_signed(offset), None)
    } else {
        let target = address.wrapping_add_signed(offset);
        (target, name_of(target))
    };
    let name = name.map_or(String::new(), |name| format!(" <{name}>"));
    Some(text.replace(&relative.to_string(), &format!("{target:x}{name}")))
}

/// Mends what the decoder prints wrongly, or only as a number.
fn respell(text: String, word: u32) -> String {
    // A 64-bit add or sub of a zero-extended word, which the decoder takes for a plain shift.
    if word & 0x9fe0_e000 == 0x8b20_4000 && !text.contains("uxtw") {
        return match text.split_once("lsl") {
            Some((operands, amount)) => format!("{operands}uxtw{amount}"),
            None => text + ", uxtw",
        };
    }
    const SPELLINGS: [(&str, &str); 12] = [
        ("sys #0x3, c7, c4, #0x1,", "dc zva,"),
        ("sys #0x3, c7, c4, #0x3,", "dc gva,"),
        ("sys #0x3, c7, c4, #0x4,", "dc gzva,"),
        ("hint #0x20", "bti"),
        ("hint #0x22", "bti c"),
        ("hint #0x24", "bti j"),
        ("hint #0x26", "bti jc"),
        ("s3_3_c4_c4_0", "fpcr"),
        ("s3_3_c4_c4_1", "fpsr"),
        ("s3_3_c0_c0_1", "ctr_el0"),
        ("s3_3_c0_c0_7", "dczid_el0"),
        ("xtw #0]", "xtw]"),
    ];
    match SPELLINGS.iter().find(|(from, _)| text.contains(from)) {
        Some((from, to)) => text.replace(from, to),
        None => text,
    }
}
