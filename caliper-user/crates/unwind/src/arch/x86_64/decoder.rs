//! Reads one instruction, for code that has no unwind data.

use iced_x86::{DecoderOptions, FlowControl, InstructionInfoFactory};

use super::Frame;
use crate::effect::{Control, Effect};

pub struct Decoder(InstructionInfoFactory);

impl Decoder {
    pub fn new() -> Self {
        Self(InstructionInfoFactory::new())
    }

    /// `None` if `code` does not begin with an instruction.
    pub fn effect(&mut self, code: &[u8], address: u64, frame: Frame) -> Option<Effect> {
        let op = iced_x86::Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
        let target = op.near_branch_target();
        (!op.is_invalid()).then(|| Effect {
            length: op.len() as u64,
            control: match op.flow_control() {
                FlowControl::Next | FlowControl::IndirectCall => Control::Next,
                FlowControl::Call => Control::Call(target),
                FlowControl::ConditionalBranch => Control::Branch(target),
                FlowControl::UnconditionalBranch => Control::Jump(target),
                FlowControl::Return => Control::Return,
                _ => Control::Elsewhere,
            },
            frame: frame.after(&op, &mut self.0),
        })
    }
}
