//! Packs a row of call frame information into a [`Rule`], where one can say the same.

use caliper_common::arch::ucontext;
use caliper_common::rule::{Kind, Rule};
use gimli::{CfaRule, Operation, Register, RegisterRule, UnwindExpression};

use super::registers::{FP, PC, SP};
use crate::cfi::{Row, expression};
use crate::words;

/// `None` marks the outermost frame.
pub fn return_address_rule(row: &Row) -> Option<RegisterRule<usize>> {
    match row.rules.register(PC) {
        Some(RegisterRule::Undefined) => None,
        // Every CIE has a rule for it. Without one there is no way on, which is not an end.
        rule => Some(rule.unwrap_or(RegisterRule::Architectural)),
    }
}

pub fn compact_rule(row: &Row) -> Rule {
    match return_address_rule(row) {
        None => Some(Rule::END),
        Some(_) if row.is_signal_frame => signal_rule(row),
        Some(RegisterRule::Offset(-8)) if row.rules.register(SP).is_none() => ordinary_rule(row),
        Some(_) => None,
    }
    .unwrap_or(Rule::FALLBACK)
}

fn ordinary_rule(row: &Row) -> Option<Rule> {
    let fp_slot = || match row.rules.register(FP) {
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(RegisterRule::Offset(offset @ ..0)) => words(offset.checked_neg()?),
        Some(_) => None,
    };
    let (kind, offset) = match *row.rules.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => match register {
            SP => (Kind::Sp, words(offset)?),
            FP => (Kind::Fp, words(offset)?),
            _ => return None,
        },
        CfaRule::Expression(place) => match split(row, &place)? {
            (SP, offset, [DEREF, PLUS_CONSTANT, 8]) => (Kind::SavedOnSp, words(offset)?),
            (FP, offset, [DEREF]) if saved_at(row, FP) == Some((FP, 0)) => {
                return Some(Rule::new(Kind::SavedOnFp, words(offset.checked_neg()?)?, 0));
            }
            // sp + 8 + ((pc & 15) >= N) << 3, where the literal N is the opcode 0x30 + N.
            (SP, 8, &[0x80, 0, 0x3f, 0x1a, n @ 0x30..=0x3f, 0x2a, 0x33, 0x24, 0x22]) => {
                (Kind::Plt, u32::from(n - 0x30))
            }
            _ => return None,
        },
    };
    Some(Rule::new(kind, offset, fp_slot()?))
}

fn signal_rule(row: &Row) -> Option<Rule> {
    let expected = [(PC, ucontext::PC), (SP, ucontext::SP), (FP, ucontext::FP)];
    let is_ucontext = |&(register, offset)| saved_at(row, register) == Some((SP, offset as i64));
    expected.iter().all(is_ucontext).then_some(Rule::SIGNAL)
}

const DEREF: u8 = gimli::DW_OP_deref.0;
const PLUS_CONSTANT: u8 = gimli::DW_OP_plus_uconst.0;

/// Where a register is saved, if that is a fixed distance from another.
fn saved_at(row: &Row, register: Register) -> Option<(Register, i64)> {
    let RegisterRule::Expression(place) = row.rules.register(register)? else {
        return None;
    };
    let (base, offset, rest) = split(row, &place)?;
    rest.is_empty().then_some((base, offset))
}

/// An expression that begins with a register and an offset: those, and the bytes after them.
fn split<'a>(row: &Row<'a>, place: &UnwindExpression<usize>) -> Option<(Register, i64, &'a [u8])> {
    let mut bytes = expression(row.section, place)?.0;
    match Operation::parse(&mut bytes, row.encoding).ok()? {
        Operation::RegisterOffset {
            register,
            offset,
            base_type: gimli::UnitOffset(0),
        } => Some((register, offset, bytes.slice())),
        _ => None,
    }
}
