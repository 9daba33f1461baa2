//! Generated code whose frames all have one size and no frame pointer: that of PHP, which runs in the
//! frame of its dispatch loop, and YJIT's.

use bytemuck::{Pod, Zeroable};

use super::state::Left;
use crate::arch;
use crate::rule::{Kind, Rule};
use crate::walk::{Cursor, Memory, Reached};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The runtime's own code, which is all that calls the generated code.
    pub callers_start: u64,
    pub callers_bytes: u64,
    pub rule: Rule,
    /// How many more words the code may have pushed. At most [`MAX_PUSHED`].
    pub pushed: u32,
}

pub const MAX_PUSHED: u32 = 12;

impl Layout {
    #[inline(always)]
    pub fn leave(&self, cursor: &mut Cursor, stack: &impl Memory) -> Left {
        let base = if self.rule.kind() == Kind::Fp {
            cursor.fp
        } else {
            cursor.sp
        };
        for pushed in 0..=MAX_PUSHED {
            let cfa = base.wrapping_add((self.rule.offset() + u64::from(pushed)) * 8);
            let pc = stack.stack_word(cfa.wrapping_sub(8)).unwrap_or(0);
            if pc.wrapping_sub(self.callers_start) < self.callers_bytes {
                if !arch::ends_in_call(stack.code_word(pc.wrapping_sub(8)).unwrap_or(0)) {
                    break;
                }
                if let Some(saved) = arch::saved_at(self.rule.saved(), base, cfa).fp {
                    cursor.fp = stack.stack_word(saved).unwrap_or(0);
                }
                cursor.pc = pc;
                cursor.sp = cfa;
                cursor.reached = Reached::RETURN;
                return Left::Caller;
            }
            if pushed >= self.pushed {
                break;
            }
        }
        Left::Declined
    }
}
