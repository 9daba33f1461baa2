//! x86, in AT&T syntax.

use caliper_model::Code;
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Mnemonic, OpKind, Register};

use super::instruction::{Instruction, Namer};

pub fn disassemble(bits: u32, code: &Code, name_of: Namer) -> Vec<Instruction> {
    let mut formatter = formatter();
    let decoder = Decoder::with_ip(bits, &code.bytes, code.start, DecoderOptions::NONE);
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let offset = decoded.ip().wrapping_sub(code.start) as usize;
        let bytes = code.bytes.get(offset..).unwrap_or_default();
        let mut text = as_objdump(&text, &decoded, bytes);
        let branches = [OpKind::NearBranch32, OpKind::NearBranch64];
        let target = if branches.contains(&decoded.op0_kind()) {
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
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_always_show_scale(true);
    options.set_show_zero_displacements(true);
    options.set_show_useless_prefixes(true);
    formatter
}

/// Respells the few things that the formatter's options cannot.
fn as_objdump(text: &str, decoded: &iced_x86::Instruction, bytes: &[u8]) -> String {
    if decoded.is_invalid() {
        return "(bad)".to_owned();
    }
    let text = text.replace(",)", ")");
    let (head, operands) = match text.rsplit_once(' ') {
        Some(split) if !split.1.starts_with(char::is_alphabetic) => split,
        _ => (text.as_str(), ""),
    };
    let (mut head, mut operands) = (head.to_owned(), operands.to_owned());
    let last_is = |kind| decoded.op_count() > 0 && decoded.op_kind(decoded.op_count() - 1) == kind;
    let sizes = bytes.iter().take_while(|&&byte| byte == 0x66).count();
    match decoded.mnemonic() {
        Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Push | Mnemonic::Pop => {
            // The call in a thread-local access is padded with prefixes.
            let padding = if bytes.starts_with(&[0x66, 0x66, 0x48, 0xe8]) {
                "data16 data16 rex.W "
            } else {
                ""
            };
            head = format!("{padding}{}", head.trim_end_matches('q'));
        }
        Mnemonic::Lea if sizes == 1 && decoded.op0_register().is_gpr64() => {
            head.insert_str(0, "data16 ")
        }
        Mnemonic::Imul
            if decoded.op_count() == 3 && decoded.op0_register() == decoded.op1_register() =>
        {
            operands += &format!(",{}", operands.rsplit(',').next().unwrap_or_default());
        }
        Mnemonic::Ret => head = head.replace("rep ", "repz "),
        Mnemonic::Nop if decoded.segment_prefix() == Register::CS => {
            head = format!("{}cs {head}", "data16 ".repeat(sizes.saturating_sub(1)));
            operands = operands.replace("%cs:", "");
        }
        Mnemonic::Shl
        | Mnemonic::Shr
        | Mnemonic::Sar
        | Mnemonic::Rol
        | Mnemonic::Ror
        | Mnemonic::Rcl
        | Mnemonic::Rcr
            if last_is(OpKind::Immediate8) && matches!(opcode(bytes), Some(0xd0 | 0xd1)) =>
        {
            operands = operands.replace("$0x1,", "");
        }
        _ if decoded.is_string_instruction() => {
            head = head.replace("repe ", "repz ").replace("repne ", "repnz ");
            operands = operands.replace("(%rdi)", "%es:(%rdi)");
            if decoded.segment_prefix() == Register::None {
                operands = operands.replace("(%rsi)", "%ds:(%rsi)");
            }
        }
        // The x87 forms on %st(1) are given without their operands.
        _ if operands.is_empty() && last_is(OpKind::Register) && head.starts_with('f') => {
            operands = if decoded.op0_register() == Register::ST1 && decoded.op_count() == 2 {
                "%st,%st(1)"
            } else {
                "%st(1)"
            }
            .to_owned();
        }
        _ => {}
    }
    format!("{head:6} {operands}").trim_end().to_owned()
}

/// The first byte after the prefixes for size, segment and registers.
fn opcode(bytes: &[u8]) -> Option<u8> {
    let is_prefix = |byte: &u8| matches!(byte, 0x40..=0x4f | 0x64..=0x67);
    bytes.iter().copied().find(|byte| !is_prefix(byte))
}
