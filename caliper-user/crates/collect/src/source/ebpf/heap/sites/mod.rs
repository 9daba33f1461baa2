//! Where the probes of one of an allocator's functions go.
//!
//! The kernel emulates only a few instructions, and a function's first and last are seldom among them.
//! So the probe of its start moves on to the first such instruction, and that of each return moves
//! back to the last ones on the ways there. The cookie says which registers then hold the arguments or
//! the result. No return address is ever changed.

use caliper_common::heap::{Cookie, NO_REGISTER, role};
use caliper_common::probe::condition;

use super::body::{Body, Step};
use super::functions::Signature;
use crate::source::ebpf::probes::arch::{
    ARGUMENTS, Effect, Fitness, Flow, RESULT, STACK_POINTER, Value,
};

/// How many instructions a probe moves at most.
const FURTHEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub address: u64,
    pub cookie: Cookie,
}

/// That of its start comes last. `None` if that cannot be probed.
pub fn plan(start: u64, signature: Signature, body: &Body) -> Option<Vec<Site>> {
    let entry = entry(start, signature, body)?;
    let mut exits = Exits {
        body,
        too_early: start..=entry.address,
        role: match signature.0 {
            role::ALLOCATE_INTO => role::RETURN_STORED,
            _ => role::RETURN,
        },
        sites: Vec::new(),
    };
    if signature.is_request() {
        for step in body.returns() {
            exits.add_return(step);
        }
        for &function in &body.identities {
            let sites = exits.of_jumps(function, Outcome::in_register(ARGUMENTS[0]));
            exits.sites.extend(sites.into_iter().flatten());
        }
    }
    exits.sites.push(entry);
    Some(exits.sites)
}

fn site(step: &Step, role: u8, when: u8, operands: [u8; 3], frame: Value) -> Option<Site> {
    let stepped = if step.effect.is_emulated {
        0
    } else {
        Cookie::STEPPED
    };
    let cookie = Cookie {
        role,
        condition: when | stepped,
        operands,
        frame_register: frame.register?,
        frame_offset: frame.addend.try_into().ok()?,
    };
    let address = step.instruction.address;
    (step.instruction.fitness == Fitness::Good).then_some(Site { address, cookie })
}

/// At the first emulated instruction that each call runs once, or else at the first that takes a probe.
fn entry(start: u64, Signature(role, arguments): Signature, body: &Body) -> Option<Site> {
    // For each operand, a bit for each register that holds it.
    let mut holders = arguments.map(|argument| argument.map(|index| 1u64 << ARGUMENTS[index]));
    let (mut address, mut depth, mut stepped) = (start, 0i64, None);
    for _ in 0..FURTHEST {
        let is_sound = |_: &&Step| {
            !holders.contains(&Some(0)) && (address == start || body.jumps_to(address).count() == 0)
        };
        let Some(step) = body.at(address).filter(is_sound) else {
            break;
        };
        let operands = holders.map(|all| all.map_or(NO_REGISTER, |all| all.trailing_zeros() as u8));
        let frame = Value::of(STACK_POINTER, depth);
        let here = site(step, role, condition::ALWAYS, operands, frame);
        if here.is_some() && step.effect.is_emulated {
            return here;
        }
        stepped = stepped.or(here);
        let Effect {
            assigns, writes, ..
        } = step.effect;
        match assigns {
            _ if step.instruction.flow != Flow::Next => break,
            Some((STACK_POINTER, value)) if value.register == Some(STACK_POINTER) => {
                depth = depth.wrapping_sub(value.addend);
            }
            _ if writes >> STACK_POINTER & 1 == 1 => break,
            _ => {}
        }
        for all in holders.iter_mut().flatten() {
            let is_copy = |value: Value| {
                value.addend == 0 && value.register.is_some_and(|from| *all >> from & 1 == 1)
            };
            let copy = assigns.filter(|(_, value)| is_copy(*value));
            *all = *all & !writes | copy.map_or(0, |(to, _)| 1 << to);
        }
        address = address.wrapping_add(step.instruction.length);
    }
    stepped
}

/// What a function is going to return, and its stack pointer as it does, by the registers of the moment.
#[derive(Clone, Copy)]
struct Outcome {
    result: Value,
    frame: Value,
}

impl Outcome {
    fn in_register(register: u8) -> Self {
        Self {
            result: Value::of(register, 0),
            frame: Value::of(STACK_POINTER, 0),
        }
    }

    /// The same, one instruction earlier.
    fn before(self, effect: &Effect) -> Option<Self> {
        let earlier = |value: Value| match (value.register, effect.assigns) {
            (Some(register), Some((to, from))) if register == to => Some(Value {
                addend: from.addend.checked_add(value.addend)?,
                ..from
            }),
            (Some(register), _) if effect.writes >> register & 1 == 1 => None,
            _ => Some(value),
        };
        Some(Self {
            result: earlier(self.result)?,
            frame: earlier(self.frame)?,
        })
    }
}

struct Exits<'a> {
    body: &'a Body,
    /// A probe here might be hit before that of the start.
    too_early: std::ops::RangeInclusive<u64>,
    role: u8,
    sites: Vec<Site>,
}

impl Exits<'_> {
    fn site(&self, step: &Step, when: u8, outcome: Outcome) -> Option<Site> {
        let addend = i8::try_from(outcome.result.addend).ok()?.cast_unsigned();
        let operands = [
            outcome.result.register.unwrap_or(NO_REGISTER),
            addend,
            NO_REGISTER,
        ];
        let site = site(step, self.role, when, operands, outcome.frame)?;
        (!self.too_early.contains(&site.address)).then_some(site)
    }

    fn add_return(&mut self, step: &Step) {
        let sites = self.covering(step, Outcome::in_register(RESULT), FURTHEST);
        self.sites.extend(sites.into_iter().flatten());
    }

    /// Sites of which one is hit whenever this instruction is about to run. Where one way leads here
    /// with no emulated instruction, the probe is as far back on it as can be, and so spares the others.
    fn covering(&self, step: &Step, outcome: Outcome, reach: usize) -> Option<Vec<Site>> {
        let here = self
            .site(step, condition::ALWAYS, outcome)
            .map(|site| vec![site]);
        if (step.effect.is_emulated && here.is_some()) || reach == 0 {
            return here;
        }
        let earlier = || {
            let address = step.instruction.address;
            let mut sites = self.of_jumps(address, outcome)?;
            match self.body.before(address) {
                Some(before) => sites.extend(self.falling_through(before, outcome, reach - 1)?),
                None if sites.is_empty() => return None,
                None => {}
            }
            Some(sites)
        };
        earlier().or(here)
    }

    fn falling_through(&self, step: &Step, outcome: Outcome, reach: usize) -> Option<Vec<Site>> {
        if let Flow::Jump(_, when) = step.instruction.flow {
            // The lowest bit of a condition negates it.
            return Some(vec![self.site(step, when? ^ 1, outcome)?]);
        }
        if self.role == role::RETURN_STORED && step.effect.may_store {
            return None;
        }
        self.covering(step, outcome.before(&step.effect)?, reach)
    }

    fn of_jumps(&self, target: u64, outcome: Outcome) -> Option<Vec<Site>> {
        let of_jump = |step: &Step| match step.instruction.flow {
            Flow::Jump(_, when) => self.site(step, when?, outcome),
            _ => None,
        };
        self.body.jumps_to(target).map(of_jump).collect()
    }
}

#[cfg(test)]
mod tests;
