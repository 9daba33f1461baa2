//! The instructions that a function may run before it returns, but for those of what it calls.
//!
//! They are found by following the jumps from its start. That needs no symbols for the functions that
//! it jumps to, and never takes the middle of an instruction for the start of one.

use std::collections::{BTreeMap, BTreeSet};

use caliper_common::probe::condition;

use crate::source::ebpf::probes::arch::{self, Effect, Flow, Instruction};

const MOST_INSTRUCTIONS: usize = 20_000;
const LONGEST_INSTRUCTION: usize = 16;

/// What is known of the code at an address without decoding it.
#[derive(Clone, Copy, Debug)]
pub enum Landmark {
    /// A function. No call returns to here, so one that seems to never returns.
    Start,
    /// A function that returns its first argument.
    Identity,
    /// A stub for the function at this address, or for one in another file.
    Stub(Option<u64>),
}

/// The code of one file.
pub trait Code {
    /// At least one instruction's worth, if there is any code at the address.
    fn bytes(&mut self, address: u64) -> &[u8];

    fn landmark(&self, address: u64) -> Option<Landmark>;
}

#[derive(Clone, Copy)]
pub struct Step {
    pub instruction: Instruction,
    pub effect: Effect,
}

#[derive(Default)]
pub struct Body {
    steps: BTreeMap<u64, Step>,
    /// By target.
    jumps: BTreeMap<u64, Vec<u64>>,
    /// By the address that it falls through to.
    before: BTreeMap<u64, u64>,
    /// The [`Landmark::Identity`] functions that it jumps to.
    pub identities: BTreeSet<u64>,
}

impl Body {
    pub fn decode(start: u64, code: &mut impl Code) -> Self {
        let (mut body, mut waiting) = (Self::default(), vec![start]);
        while let Some(address) = waiting
            .pop()
            .filter(|_| body.steps.len() < MOST_INSTRUCTIONS)
        {
            if body.steps.contains_key(&address) {
                continue;
            }
            let bytes = code.bytes(address);
            let bytes = &bytes[..bytes.len().min(LONGEST_INSTRUCTION)];
            let Some(&instruction) = arch::decode(address, bytes).first() else {
                continue;
            };
            let effect = arch::effect(bytes);
            body.steps.insert(
                address,
                Step {
                    instruction,
                    effect,
                },
            );
            if let Flow::Jump(target, _) = instruction.flow {
                body.jumps.entry(target).or_default().push(address);
                match code.landmark(target) {
                    Some(Landmark::Identity) => _ = body.identities.insert(target),
                    Some(Landmark::Stub(function)) => waiting.extend(function),
                    Some(Landmark::Start) | None => waiting.push(target),
                }
            }
            let next = address.wrapping_add(instruction.length);
            let falls_through = match instruction.flow {
                Flow::Next | Flow::Call(_) => true,
                Flow::Jump(_, when) => when != Some(condition::ALWAYS),
                Flow::Computed | Flow::Return | Flow::Leave | Flow::Invalid => false,
            };
            if falls_through && code.landmark(next).is_none() {
                body.before.insert(next, address);
                waiting.push(next);
            }
        }
        body
    }

    pub fn at(&self, address: u64) -> Option<&Step> {
        self.steps.get(&address)
    }

    pub fn returns(&self) -> impl Iterator<Item = &Step> {
        self.steps.values().filter(|step| step.effect.is_return)
    }

    pub fn jumps_to(&self, address: u64) -> impl Iterator<Item = &Step> {
        let jumps = self.jumps.get(&address).into_iter().flatten();
        jumps.filter_map(|&jump| self.at(jump))
    }

    /// The instruction that falls through to this address.
    pub fn before(&self, address: u64) -> Option<&Step> {
        self.at(*self.before.get(&address)?)
    }
}
