//! Reads one instruction, for code that has no unwind data.

use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use super::Frame;
use crate::effect::{Control, Effect};

pub struct Decoder(InstDecoder);

impl Decoder {
    pub fn new() -> Self {
        Self(InstDecoder::default())
    }

    /// `None` if `code` does not begin with an instruction that the decoder knows.
    pub fn effect(&mut self, code: &[u8], address: u64, frame: Frame) -> Option<Effect> {
        use Opcode::*;
        let op = self.0.decode(&mut U8Reader::new(code)).ok()?;
        let target = op.operands.iter().find_map(|operand| match operand {
            Operand::PCOffset(offset) => Some(address.wrapping_add_signed(*offset)),
            _ => None,
        });
        let control = match op.opcode {
            BL => Control::Call(target?),
            B => Control::Jump(target?),
            Bcc(_) | CBZ | CBNZ | TBZ | TBNZ => Control::Branch(target?),
            RET | RETAA | RETAB => Control::Return,
            BR | BRAA | BRAAZ | BRAB | BRABZ | BRK | HLT | UDF => Control::Elsewhere,
            _ => Control::Next,
        };
        Some(Effect {
            length: 4,
            control,
            frame: frame.after(&op),
        })
    }
}
