//! The full rules for leaving one frame, which recover every register.

use std::sync::{Arc, Weak};

use caliper_common::arch::RED_ZONE;
use caliper_common::status::StackStatus;
use gimli::{CfaRule, Encoding, EvaluationResult, Register, RegisterRule, UnwindExpression, Value};

use super::Part;
use super::arch::{self, RegisterFile};
use super::cfi::{Row, expression};
use super::stack_copy::StackCopy;

const MAX_EXPRESSION_STEPS: u32 = 256;
const RECENT_BITS: u32 = 11;

pub struct FullRules {
    cfa: CfaRule<usize>,
    registers: Vec<(Register, RegisterRule<usize>)>,
    return_register: Register,
    /// `None` in the outermost frame.
    return_rule: Option<RegisterRule<usize>>,
    encoding: Encoding,
    pub is_signal_frame: bool,
}

/// Those of the latest addresses. Reading them again means running a function's rows from its start.
#[derive(Default)]
pub struct RecentRules(Vec<Option<(Weak<Part>, u64, FullRules)>>);

impl RecentRules {
    pub fn get(
        &mut self,
        part: &Arc<Part>,
        address: u64,
        read: impl FnOnce() -> Option<FullRules>,
    ) -> Option<&FullRules> {
        self.0.resize_with(1 << RECENT_BITS, || None);
        let slot = &mut self.0
            [(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize];
        // A weak pointer keeps any other part from getting that place in memory.
        if !matches!(slot, Some((of, at, _)) if *at == address && of.as_ptr() == Arc::as_ptr(part))
        {
            *slot = Some((Arc::downgrade(part), address, read()?));
        }
        slot.as_ref().map(|(.., rules)| rules)
    }
}

impl FullRules {
    pub fn of(row: &Row) -> Self {
        Self {
            cfa: row.rules.cfa().clone(),
            registers: row.rules.registers().cloned().collect(),
            return_register: row.return_register,
            return_rule: arch::return_address_rule(row),
            encoding: row.encoding,
            is_signal_frame: row.is_signal_frame,
        }
    }

    /// The caller's registers. `section` has the expressions.
    pub fn evaluate(
        &self,
        section: &[u8],
        registers: &RegisterFile,
        stack: &StackCopy,
    ) -> Result<RegisterFile, StackStatus> {
        const BAD: StackStatus = StackStatus::BadUnwindInfo;
        let load = |address| stack.word(address).ok_or(StackStatus::UnreadableStack);
        let own = |register| registers.get(register).ok_or(BAD);
        let compute = |place: &UnwindExpression<usize>, initial: Option<u64>| {
            let mut evaluation = expression(section, place)
                .ok_or(BAD)?
                .evaluation(self.encoding);
            evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
            if let Some(value) = initial {
                evaluation.set_initial_value(value);
            }
            let mut state = evaluation.evaluate();
            loop {
                state = match state.or(Err(BAD))? {
                    EvaluationResult::Complete => break,
                    EvaluationResult::RequiresRegister { register, .. } => {
                        evaluation.resume_with_register(Value::Generic(own(register)?))
                    }
                    EvaluationResult::RequiresMemory {
                        address,
                        size: size @ 1..=8,
                        ..
                    } => {
                        let value = load(address)? & u64::MAX >> (64 - 8 * size);
                        evaluation.resume_with_memory(Value::Generic(value))
                    }
                    _ => return Err(BAD),
                };
            }
            let value = evaluation.value_result().ok_or(BAD)?;
            value.to_u64(u64::MAX).or(Err(BAD))
        };

        let Some(return_rule) = &self.return_rule else {
            return Err(StackStatus::Complete);
        };
        let cfa = match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                own(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(place) => compute(place, None)?,
        };
        let recover = |register, rule: &RegisterRule<usize>| match rule {
            RegisterRule::SameValue => own(register),
            RegisterRule::Offset(offset) => {
                let place = cfa.wrapping_add_signed(*offset);
                // The rule outlasts an epilogue's `pop`, and perf copies nothing below the stack pointer.
                let is_popped =
                    own(arch::SP).is_ok_and(|sp| (1..=RED_ZONE).contains(&sp.wrapping_sub(place)));
                load(place).or_else(|error| own(register).ok().filter(|_| is_popped).ok_or(error))
            }
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => own(*other),
            RegisterRule::Expression(place) => load(compute(place, Some(cfa))?),
            RegisterRule::ValExpression(place) => compute(place, Some(cfa)),
            _ => Err(BAD),
        };
        // A register with no rule keeps its value.
        let mut caller = registers.clone();
        caller.set(arch::SP, Some(cfa));
        for (register, rule) in &self.registers {
            caller.set(*register, recover(*register, rule).ok());
        }
        caller.set(arch::PC, Some(recover(self.return_register, return_rule)?));
        if !self.is_signal_frame {
            caller.forget_link();
        }
        // A stack only grows one way, unless the rules say outright where the caller's is.
        let switches = self.is_signal_frame || self.registers.iter().any(|rule| rule.0 == arch::SP);
        let stands_still = cfa == own(arch::SP)? && matches!(return_rule, RegisterRule::Offset(_));
        if !switches && (cfa < own(arch::SP)? || stands_still) {
            return Err(BAD);
        }
        Ok(caller)
    }
}
