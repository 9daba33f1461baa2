//! Saved machine code as text, in the AT&T syntax of `objdump -d`.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, OpKind};

use super::catalog::CodeEntry;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: usize,
    pub text: String,
}

/// Decodes a function called `name`. Code for an architecture other than x86 gives nothing.
pub fn disassemble(entry: &CodeEntry, name: &str) -> Vec<Instruction> {
    let (code, Some(bits)) = (&entry.code, entry.x86_bits) else {
        return Vec::new();
    };
    let mut formatter = formatter();
    let name_of = |target: u64| match target.wrapping_sub(code.start) {
        0 => Some(name.to_owned()),
        offset if offset < code.bytes.len() as u64 => Some(format!("{name}+{offset:#x}")),
        _ => code
            .targets
            .iter()
            .find(|known| known.0 == target)
            .map(|known| known.1.clone()),
    };
    let decoder = Decoder::with_ip(bits, &code.bytes, code.start, DecoderOptions::NONE);
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let target = if matches!(
            decoded.op0_kind(),
            OpKind::NearBranch32 | OpKind::NearBranch64
        ) {
            text = text.replacen("0x", "", 1);
            Some(decoded.near_branch_target())
        } else if decoded.is_ip_rel_memory_operand() {
            text += &format!("  # {:x}", decoded.ip_rel_memory_address());
            Some(decoded.ip_rel_memory_address())
        } else {
            None
        };
        if let Some(name) = target.and_then(name_of) {
            text += &format!(" <{name}>");
        }
        Instruction {
            address: decoded.ip(),
            length: decoded.len(),
            text,
        }
    };
    decoder.into_iter().map(describe).collect()
}

fn formatter() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_always_show_scale(true);
    options.set_show_zero_displacements(true);
    options.set_show_useless_prefixes(true);
    formatter
}
