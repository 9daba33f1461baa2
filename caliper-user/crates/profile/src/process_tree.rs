//! Processes by lineage, with like siblings folded.

use std::cmp::Reverse;

use caliper_model::{Handling, Origin};
use itertools::Itertools;

use crate::ids::{Items, ProcessId};
use crate::profile::Profile;

/// This many like siblings or more share a row.
const FOLD_FROM: usize = 5;
/// Rows under one parent. The rest, which took the least time, share a last one.
const MAX_CHILDREN: usize = 40;

/// One process, or several like ones. The children of all of them follow it.
#[derive(Debug)]
pub struct TreeRow {
    pub depth: usize,
    pub members: Vec<Member>,
    /// The members are not alike: they are all that is left under the parent, descendants included.
    pub remainder: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub process: ProcessId,
    /// The forked image whose only child this one is, by an exec. It is counted with this one.
    pub fork: Option<ProcessId>,
    pub cpu_ns: Option<u64>,
    pub samples: u64,
}

struct Tree<'a> {
    profile: &'a Profile,
    nodes: Items<ProcessId, Node>,
}

#[derive(Default)]
struct Node {
    children: Vec<ProcessId>,
    samples: u64,
    load: Load,
    shown: bool,
}

/// The samples and the CPU time of a process with its descendants.
type Load = (u64, u64);

fn add(one: Load, other: Load) -> Load {
    (one.0 + other.0, one.1.saturating_add(other.1))
}

/// The rows in reading order. With `sampled_only`, it has only the processes that have samples,
/// and their ancestors.
pub fn process_tree(profile: &Profile, sampled_only: bool) -> Vec<TreeRow> {
    let (tree, roots) = Tree::new(profile, sampled_only);
    let mut rows = Vec::new();
    let mut waiting = tree.siblings(roots, 0);
    waiting.reverse();
    while let Some(row) = waiting.pop() {
        if !row.remainder {
            let children = row.members.iter().flat_map(|member| tree.children(member));
            let below = tree.siblings(children.collect(), row.depth + 1);
            waiting.extend(below.into_iter().rev());
        }
        rows.push(row);
    }
    rows
}

impl<'a> Tree<'a> {
    fn new(profile: &'a Profile, sampled_only: bool) -> (Self, Vec<ProcessId>) {
        let catalog = &profile.catalog;
        let mut nodes = catalog.processes.map(|_| Node::default());
        for total in &profile.totals {
            let thread = &catalog.threads[profile.contexts[total.context].thread];
            nodes[thread.process].samples += total.tally.samples;
        }
        for process in profile.processes() {
            nodes[process.id].shown = !sampled_only;
        }
        let mut roots = Vec::new();
        for (id, process) in catalog.processes.iter().rev() {
            let own = (nodes[id].samples, process.image.cpu_ns.unwrap_or(0));
            let load = add(nodes[id].load, own);
            nodes[id].load = load;
            match process.parent {
                _ if !nodes[id].shown && load.0 == 0 => {}
                Some(parent) => {
                    nodes[parent].shown = true;
                    nodes[parent].load = add(nodes[parent].load, load);
                    nodes[parent].children.push(id);
                }
                None => roots.push(id),
            }
        }
        (Self { profile, nodes }, roots)
    }

    fn children(&self, member: &Member) -> impl Iterator<Item = ProcessId> + use<'_> {
        self.nodes[member.process].children.iter().copied()
    }

    fn siblings(&self, processes: Vec<ProcessId>, depth: usize) -> Vec<TreeRow> {
        let members = processes.into_iter().sorted().map(|id| self.member(id));
        let mut groups: Vec<Vec<Member>> = Vec::new();
        for members in members
            .into_group_map_by(|member| self.kind(member))
            .into_values()
        {
            match members.len() {
                FOLD_FROM.. => groups.push(members),
                _ => groups.extend(members.into_iter().map(|member| vec![member])),
            }
        }
        let top = |member: &Member| member.fork.unwrap_or(member.process);
        let mut rest = Vec::new();
        if groups.len() > MAX_CHILDREN {
            groups.sort_by_cached_key(|group| {
                let loads = group.iter().map(|member| self.nodes[top(member)].load);
                (Reverse(loads.fold((0, 0), add)), top(&group[0]))
            });
            rest = groups.split_off(MAX_CHILDREN - 1).concat();
        }
        groups.sort_by_key(|group| top(&group[0]));
        let mut next = 0;
        while let Some(member) = rest.get(next) {
            rest.extend(self.children(member).map(|child| self.member(child)));
            next += 1;
        }
        let row = |members, remainder| TreeRow {
            depth,
            members,
            remainder,
        };
        let rest = (!rest.is_empty()).then(|| row(rest, true));
        let rows = groups.into_iter().map(|members| row(members, false));
        rows.chain(rest).collect()
    }

    fn member(&self, id: ProcessId) -> Member {
        let image = |id: ProcessId| &self.profile.catalog.processes[id].image;
        let (process, fork) = match self.nodes[id].children[..] {
            [next]
                if (image(id).origin, image(next).origin) == (Origin::Fork, Origin::Exec)
                    && image(next).pid == image(id).pid
                    && (self.nodes[id].samples == 0
                        || self.profile.handling(next) == Handling::Measure) =>
            {
                (next, Some(id))
            }
            _ => (id, None),
        };
        let both = || fork.into_iter().chain([process]);
        Member {
            process,
            fork,
            cpu_ns: (both().filter_map(|id| image(id).cpu_ns)).reduce(u64::saturating_add),
            samples: both().map(|id| self.nodes[id].samples).sum(),
        }
    }

    /// What like siblings have in common.
    fn kind(&self, member: &Member) -> (&'a str, Origin, bool, Handling, Option<i32>) {
        let image = &self.profile.catalog.processes[member.process].image;
        let handling = self.profile.handling(member.process);
        let forked = member.fork.is_some();
        (
            &image.name,
            image.origin,
            forked,
            handling,
            image.exit_status,
        )
    }
}
