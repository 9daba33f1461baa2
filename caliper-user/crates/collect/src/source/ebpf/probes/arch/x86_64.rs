use caliper_binary::InstructionSet;
use caliper_common::probe::condition;
use iced_x86::{Code, ConditionCode, Decoder, EncodingKind, FlowControl, Mnemonic};

use super::instruction::{Fitness, Flow, Instruction};

pub const INSTRUCTION_SET: InstructionSet = InstructionSet::X86_64;
/// What the kernel answers to an instruction that it will not probe. The first is its own `ENOTSUPP`.
pub const REFUSALS: &[i32] = &[524, libc::EOPNOTSUPP, libc::ENOEXEC];

pub fn decode(address: u64, code: &[u8]) -> Vec<Instruction> {
    let describe = |op: iced_x86::Instruction| Instruction {
        address: op.ip(),
        length: op.len() as u64,
        flow: flow(&op),
        fitness: fitness(&op, &code[op.ip().wrapping_sub(address) as usize..]),
        is_padding: is_long_nop(&op) || op.mnemonic() == Mnemonic::Int3,
        reads: (op.is_ip_rel_memory_operand() && op.mnemonic() != Mnemonic::Lea)
            .then(|| op.ip_rel_memory_address()),
    };
    let decoder = Decoder::with_ip(64, code, address, 0);
    decoder.into_iter().map(describe).collect()
}

fn flow(op: &iced_x86::Instruction) -> Flow {
    let target = op.near_branch_target();
    match op.flow_control() {
        _ if op.is_invalid() => Flow::Invalid,
        _ if op.mnemonic() == Mnemonic::Xbegin => Flow::Jump(target, None),
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::Call | FlowControl::IndirectCall => {
            Flow::Call(op.is_call_near().then_some(target))
        }
        _ if op.code() == Code::Retnq => Flow::Return,
        FlowControl::UnconditionalBranch => Flow::Jump(target, Some(condition::ALWAYS)),
        FlowControl::ConditionalBranch => {
            let code = (op.condition_code() as u8).wrapping_sub(ConditionCode::o as u8);
            Flow::Jump(target, op.is_jcc_short_or_near().then_some(code))
        }
        FlowControl::IndirectBranch if !op.is_ip_rel_memory_operand() => Flow::Computed,
        _ => Flow::Leave,
    }
}

fn is_long_nop(op: &iced_x86::Instruction) -> bool {
    op.mnemonic() == Mnemonic::Nop && op.len() > 1
}

fn fitness(op: &iced_x86::Instruction, bytes: &[u8]) -> Fitness {
    use Mnemonic::*;
    let is_prefix = |byte: &&u8| b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3".contains(byte);
    let mut prefixes = bytes.iter().take_while(is_prefix);
    let has_refused_prefix = prefixes.any(|byte| b"\x26\x2e\x36\x3e\xf0".contains(byte));
    // A repeated instruction would hit in each round. Some kernels take an AVX opcode for the jump
    // that has the same number, and some turn the probe of a long nop into a call, which writes
    // below the stack pointer.
    let is_unsafe = has_refused_prefix
        || (op.is_string_instruction() && (op.has_rep_prefix() || op.has_repne_prefix()))
        || op.encoding() != EncodingKind::Legacy
        || is_long_nop(op);
    match op.mnemonic() {
        Endbr64 => Fitness::LastResort,
        _ if is_unsafe && op.flow_control() == FlowControl::Next => Fitness::Skip,
        _ if is_unsafe || op.is_invalid() || op.is_privileged() => Fitness::Never,
        Syscall | Sysenter | Int | Int1 | Int3 | Pushf | Pushfq | Popf | Popfq | Iret | Iretd
        | Iretq | Retf | Xbegin | Xend | Xabort | Loop | Loope | Loopne | Jecxz | Jrcxz => {
            Fitness::Never
        }
        _ => Fitness::Good,
    }
}
