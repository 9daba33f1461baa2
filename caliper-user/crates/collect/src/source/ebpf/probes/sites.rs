//! Where the probes of one function go.

use std::collections::BTreeSet;
use std::ops::Range;

use caliper_common::probe::condition;
use caliper_model::{Caveat, ProbeMode, SiteRole};

use super::arch::{self, Fitness, Flow, Instruction};

/// Of a longer function only the start is decoded, and so only that is probed.
pub const LONGEST_FUNCTION: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Planned {
    pub address: u64,
    pub role: SiteRole,
    /// The instruction to probe, and the condition on which a hit counts.
    pub probe: Option<(u64, u8)>,
    pub caveat: Option<Caveat>,
}

/// The instructions of a function's main body and of its cold pieces.
pub struct Body {
    pieces: Vec<Vec<Instruction>>,
    /// Where the jumps within it lead.
    targets: BTreeSet<u64>,
    has_computed_jump: bool,
    /// Whether each instruction after the first is sure to be one. Decoding loses its step at data.
    is_certain: bool,
}

impl Body {
    /// Of several cold pieces, which then belong to namesakes, it takes those that it jumps to.
    pub fn decode(
        main: &Range<u64>,
        cold: &[Range<u64>],
        read: impl Fn(&Range<u64>) -> Vec<u8>,
    ) -> Self {
        let decode = |range: &Range<u64>| {
            let mut instructions = arch::decode(range.start, &read(range));
            let constants = instructions.iter().filter_map(|op| op.reads);
            let end = constants.filter(|at| range.contains(at)).min();
            instructions.retain(|op| op.address < end.unwrap_or(u64::MAX));
            let last = instructions.last().map(|op| op.address + op.length);
            let is_valid = instructions.iter().all(|op| op.flow != Flow::Invalid);
            (
                instructions,
                is_valid && last == Some(end.unwrap_or(range.end)),
            )
        };
        let (first, mut is_certain) = decode(main);
        let is_own = |range: &&Range<u64>| {
            cold.len() == 1 || targets(&first).any(|target| range.contains(&target))
        };
        let cold: Vec<_> = cold.iter().filter(is_own).collect();
        let mut pieces = vec![first];
        for (instructions, is_whole) in cold.iter().copied().map(decode) {
            pieces.push(instructions);
            is_certain &= is_whole;
        }
        let is_inside = |at: &u64| main.contains(at) || cold.iter().any(|range| range.contains(at));
        let targets: BTreeSet<u64> = pieces
            .iter()
            .flat_map(|piece| targets(piece))
            .filter(is_inside)
            .collect();
        let is_start = |at: &u64| {
            (pieces.iter()).any(|piece| piece.binary_search_by_key(at, |op| op.address).is_ok())
        };
        Self {
            is_certain: is_certain && targets.iter().all(is_start),
            has_computed_jump: pieces.iter().flatten().any(|op| op.flow == Flow::Computed),
            targets,
            pieces,
        }
    }

    /// `None` if decoding may have lost its step.
    pub fn instructions(&self) -> Option<impl Iterator<Item = &Instruction>> {
        self.is_certain.then(|| self.pieces.iter().flatten())
    }

    /// The target of each fixed call, and the instruction to probe for its return.
    pub fn calls(&self) -> impl Iterator<Item = (u64, u64)> {
        let pieces = self.pieces.iter().filter(|_| self.is_certain);
        pieces.flat_map(|piece| {
            (1..).zip(piece).filter_map(|(next, op)| {
                let Flow::Call(Some(target)) = op.flow else {
                    return None;
                };
                // Whether others jump there does not matter, as the call is known by its return address.
                let run = piece[next..]
                    .split_inclusive(|op| op.flow != Flow::Next)
                    .next()?;
                Some((target, plan(op.address, SiteRole::MidBlock, run).probe?.0))
            })
        })
    }

    /// Where its jumps to other functions lead.
    pub fn exits(&self) -> impl Iterator<Item = u64> {
        let all = self.pieces.iter().flat_map(|piece| targets(piece));
        all.filter(|target| !self.targets.contains(target))
    }

    /// Takes the places to which other functions jump, as those in assembly do to share code.
    pub fn add_entrances(&mut self, entrances: &BTreeSet<u64>) {
        let addresses = self.pieces.iter().flatten().map(|op| op.address);
        self.targets
            .extend(addresses.filter(|at| entrances.contains(at)));
    }

    /// The site of its start, which has this role, and then any others.
    pub fn sites(&self, start: u64, role: SiteRole, mode: ProbeMode) -> Vec<Planned> {
        let first = self.runs(&self.pieces[0]).next().unwrap_or_default();
        let first = if self.is_certain {
            first
        } else {
            &first[..first.len().min(1)]
        };
        let mut sites = vec![plan(start, role, first)];
        if mode != ProbeMode::Coverage && sites[0].probe.is_some() {
            self.add_reentries(start, &mut sites);
        }
        match mode {
            ProbeMode::Blocks if self.is_certain => self.add_blocks(&mut sites),
            ProbeMode::Blocks => sites.push(plan(start, SiteRole::Block, &[])),
            _ => {}
        }
        sites
    }

    /// A loop may begin at a function's first instruction, and Go starts a function again once it
    /// has grown the stack.
    fn add_reentries(&self, start: u64, sites: &mut Vec<Planned>) {
        for instruction in self.pieces.iter().flatten() {
            match instruction.flow {
                Flow::Jump(target, Some(condition))
                    if target == start
                        && self.is_certain
                        && instruction.fitness == Fitness::Good =>
                {
                    sites.push(Planned {
                        address: instruction.address,
                        role: SiteRole::Reentry,
                        probe: Some((instruction.address, condition)),
                        caveat: None,
                    })
                }
                Flow::Jump(target, _) if target == start => sites[0].caveat = Some(Caveat::Loop),
                _ => {}
            }
        }
    }

    fn add_blocks(&self, sites: &mut Vec<Planned>) {
        for piece in &self.pieces {
            let mut before = Flow::Leave;
            for run in self.runs(piece) {
                let is_target = self.targets.contains(&run[0].address);
                if run.iter().all(|op| op.is_padding) && !is_target {
                    continue;
                }
                let flows_in = matches!(before, Flow::Next | Flow::Call(_)) && !is_target;
                let role = if flows_in {
                    SiteRole::MidBlock
                } else {
                    SiteRole::Block
                };
                let site = plan(run[0].address, role, run);
                sites.extend(Some(site).filter(|site| site.probe.is_some() || !flows_in));
                before = run[run.len() - 1].flow;
            }
        }
    }

    /// The stretches whose instructions all run equally often. A call may never return.
    fn runs<'a>(&self, piece: &'a [Instruction]) -> impl Iterator<Item = &'a [Instruction]> {
        piece.chunk_by(|before, next| {
            let may_be_target = self.has_computed_jump || self.targets.contains(&next.address);
            before.flow == Flow::Next && !may_be_target
        })
    }
}

fn targets(instructions: &[Instruction]) -> impl Iterator<Item = u64> {
    instructions.iter().filter_map(|op| match op.flow {
        Flow::Jump(target, _) => Some(target),
        _ => None,
    })
}

fn plan(address: u64, role: SiteRole, run: &[Instruction]) -> Planned {
    let reachable = run.iter().take_while(|op| op.fitness != Fitness::Never);
    let first = |fitness| reachable.clone().find(|op| op.fitness == fitness);
    let chosen = first(Fitness::Good).or_else(|| first(Fitness::LastResort));
    Planned {
        address,
        role,
        probe: chosen.map(|op| (op.address, condition::ALWAYS)),
        caveat: chosen.is_none().then_some(Caveat::Unprobeable),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn any_bytes_get_probes_only_on_fit_instructions(
            code in prop::collection::vec(any::<u8>(), 0..48),
        ) {
            let range = 0x1000..0x1000 + code.len() as u64;
            let body = Body::decode(&range, &[], |_| code.clone());
            let instructions = arch::decode(range.start, &code);
            for site in body.sites(range.start, SiteRole::Entry, ProbeMode::Blocks) {
                let Some((at, _)) = site.probe else { continue };
                let probed = instructions.iter().find(|op| op.address == at).unwrap();
                prop_assert!(matches!(probed.fitness, Fitness::Good | Fitness::LastResort));
                prop_assert!(body.is_certain || at == range.start);
            }
        }
    }
}
