//! Packs a row of call frame information into a [`Rule`], where one can say the same.

use caliper_common::arch::{Slot, saved};
use caliper_common::rule::{Kind, Rule};
use gimli::{CfaRule, RegisterRule};

use super::registers::{FP, LINK, SP};
use crate::cfi::Row;
use crate::words;

/// `None` marks the outermost frame.
pub fn return_address_rule(row: &Row) -> Option<RegisterRule<usize>> {
    match row.rules.register(row.return_register) {
        Some(RegisterRule::Undefined) => None,
        rule => Some(rule.unwrap_or(RegisterRule::SameValue)),
    }
}

pub fn compact_rule(row: &Row) -> Rule {
    let is_ordinary =
        row.return_register == LINK && !row.is_signal_frame && row.rules.register(SP).is_none();
    match return_address_rule(row) {
        None => Some(Rule::END),
        Some(link) if is_ordinary => ordinary_rule(row, link),
        Some(_) => None,
    }
    .unwrap_or(Rule::FALLBACK)
}

fn ordinary_rule(row: &Row, link: RegisterRule<usize>) -> Option<Rule> {
    let depth = |rule| match rule {
        RegisterRule::SameValue => Some(None),
        RegisterRule::Offset(offset) => Some(Some(offset.checked_neg()?)),
        _ => None,
    };
    let fp = row.rules.register(FP).unwrap_or(RegisterRule::SameValue);
    let (kind, offset) = match *row.rules.cfa() {
        CfaRule::RegisterAndOffset {
            register: SP,
            offset,
        } => (Kind::Sp, offset),
        CfaRule::RegisterAndOffset {
            register: FP,
            offset,
        } => (Kind::Fp, offset),
        _ => return None,
    };
    pack(kind, offset, depth(link)?, depth(fp)?)
}

/// All distances are in bytes below the canonical frame address: that of the register that `kind`
/// names, and those of the saved link register and frame pointer.
pub fn pack(kind: Kind, base: i64, link: Option<i64>, fp: Option<i64>) -> Option<Rule> {
    let bits = match (link, fp) {
        (None, None) => 0,
        (None, Some(_)) => return None,
        (Some(link), _) => {
            let distance = match fp {
                Some(fp) => words(fp.checked_sub(link)?).filter(|&words| words != 0)?,
                None => 0,
            };
            let below = words(link).and_then(|depth| saved(Slot::BelowCfa(depth), distance));
            below.or_else(|| saved(Slot::AboveBase(words(base.checked_sub(link)?)?), distance))?
        }
    };
    // What was saved takes room.
    let is_sound = base > 0 || bits == 0;
    Some(Rule::new(kind, words(base)?, bits)).filter(|&rule| is_sound && rule != Rule::FALLBACK)
}
