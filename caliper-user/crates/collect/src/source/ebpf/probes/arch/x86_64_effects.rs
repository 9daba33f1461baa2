//! The calling convention of x86-64, and what its instructions do to the registers.

use iced_x86::{
    Code, Decoder, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::instruction::{Effect, Value};

/// As in the kernel's `pt_regs`.
const REGISTERS: [Register; 20] = {
    use Register::*;
    [
        R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI, None, RIP, CS,
        None, RSP,
    ]
};
const FRAME_POINTER: u8 = 4;
/// From `r11` to `rdi`.
const CALLER_SAVED: u64 = 0x7fc0;
pub const STACK_POINTER: u8 = 19;
pub const RESULT: u8 = 10;
pub const ARGUMENTS: [u8; 4] = [14, 13, 12, 11];

/// Of a whole 64-bit register.
fn index(register: Register) -> Option<u8> {
    let index = REGISTERS.iter().position(|&known| known == register);
    index
        .filter(|_| register.is_gpr64())
        .map(|index| index as u8)
}

/// Of the first instruction of `code`.
pub fn effect(code: &[u8]) -> Effect {
    use OpAccess::*;
    let op = Decoder::new(64, code, 0).decode();
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&op);
    let is_write = |access| matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite);
    let written = info
        .used_registers()
        .iter()
        .filter(|used| is_write(used.access()));
    let written = written.filter_map(|used| index(used.register().full_register()));
    let is_call = matches!(
        op.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    );
    Effect {
        assigns: assignment(&op),
        writes: if is_call {
            CALLER_SAVED
        } else {
            written.fold(0, |all, index| all | 1 << index)
        },
        may_store: is_call
            || info
                .used_memory()
                .iter()
                .any(|used| is_write(used.access())),
        is_return: op.code() == Code::Retnq,
        is_emulated: op.is_jcc_short_or_near()
            || op.is_jmp_short_or_near()
            || op.is_call_near()
            || op.code() == Code::Push_r64
            || (op.mnemonic() == Mnemonic::Nop && op.len() == 1),
    }
}

fn assignment(op: &iced_x86::Instruction) -> Option<(u8, Value)> {
    let number = || Some(op.try_immediate(1).ok()?.cast_signed());
    let constant = |addend| {
        let to = op.op0_register();
        let register = None;
        Some((
            index(to.full_register()).filter(|_| to.size() >= 4)?,
            Value { register, addend },
        ))
    };
    let sum = |from, addend| Some((index(op.op0_register())?, Value::of(index(from)?, addend)));
    let moves_stack = |from, addend| Some((STACK_POINTER, Value::of(from, addend)));
    match op.mnemonic() {
        Mnemonic::Pop if op.op0_register() == Register::RSP => None,
        Mnemonic::Push | Mnemonic::Pop => {
            moves_stack(STACK_POINTER, op.stack_pointer_increment().into())
        }
        Mnemonic::Leave => moves_stack(FRAME_POINTER, 8),
        Mnemonic::Mov if op.op1_kind() == OpKind::Register => sum(op.op1_register(), 0),
        Mnemonic::Mov => constant(number()?),
        Mnemonic::Xor if op.op0_register() == op.op1_register() => constant(0),
        Mnemonic::Add => sum(op.op0_register(), number()?),
        Mnemonic::Sub => sum(op.op0_register(), number()?.wrapping_neg()),
        Mnemonic::Lea if op.memory_index() == Register::None => {
            sum(op.memory_base(), op.memory_displacement64().cast_signed())
        }
        _ => None,
    }
}
