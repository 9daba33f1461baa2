//! Processes by lineage, with like siblings folded.

use std::cmp::Reverse;

use caliper_model::{Handling, Origin};
use rustc_hash::FxHashMap;

use super::Profile;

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
    pub process: u32,
    /// The forked image whose only child this one is, by an exec. It is counted with this one.
    pub fork: Option<u32>,
    pub cpu_ns: Option<u64>,
    pub samples: u64,
}

struct Tree<'a> {
    profile: &'a Profile,
    children: Vec<Vec<u32>>,
    samples: Vec<u64>,
    /// Samples and CPU time of each process with its descendants.
    load: Vec<(u64, u64)>,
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
            let children = row
                .members
                .iter()
                .flat_map(|member| &tree.children[member.process as usize]);
            waiting.extend(
                tree.siblings(children.copied().collect(), row.depth + 1)
                    .into_iter()
                    .rev(),
            );
        }
        rows.push(row);
    }
    rows
}

impl<'a> Tree<'a> {
    fn new(profile: &'a Profile, sampled_only: bool) -> (Self, Vec<u32>) {
        let catalog = &profile.catalog;
        let count = catalog.processes.len();
        let mut samples = vec![0; count];
        for total in &profile.totals {
            samples[catalog.threads[profile.contexts[total.context].thread].process as usize] +=
                total.tally.samples;
        }
        let mut shown = vec![false; count];
        if !sampled_only {
            profile
                .processes()
                .iter()
                .for_each(|process| shown[process.image.id as usize] = true);
        }
        let (mut children, mut roots) = (vec![Vec::new(); count], Vec::new());
        let mut load = vec![(0u64, 0u64); count];
        for (id, process) in catalog.processes.iter().rev() {
            let index = id as usize;
            let own = (
                load[index].0 + samples[index],
                load[index]
                    .1
                    .saturating_add(process.image.cpu_ns.unwrap_or(0)),
            );
            load[index] = own;
            if !shown[index] && own.0 == 0 {
                continue;
            }
            match process.image.parent.map(|parent| parent as usize) {
                Some(parent) => {
                    shown[parent] = true;
                    load[parent] = (load[parent].0 + own.0, load[parent].1.saturating_add(own.1));
                    children[parent].push(id);
                }
                None => roots.push(id),
            }
        }
        (
            Self {
                profile,
                children,
                samples,
                load,
            },
            roots,
        )
    }

    fn siblings(&self, mut processes: Vec<u32>, depth: usize) -> Vec<TreeRow> {
        processes.sort_unstable();
        let mut kinds: FxHashMap<_, Vec<Member>> = FxHashMap::default();
        for member in processes.into_iter().map(|process| self.member(process)) {
            kinds.entry(self.kind(&member)).or_default().push(member);
        }
        let mut groups: Vec<Vec<Member>> = Vec::new();
        for members in kinds.into_values() {
            match members.len() {
                FOLD_FROM.. => groups.push(members),
                _ => groups.extend(members.into_iter().map(|member| vec![member])),
            }
        }
        let first = |group: &Vec<Member>| group[0].fork.unwrap_or(group[0].process);
        let mut rest = Vec::new();
        if groups.len() > MAX_CHILDREN {
            groups.sort_by_cached_key(|group| {
                let loads = group
                    .iter()
                    .map(|member| self.load[member.fork.unwrap_or(member.process) as usize]);
                let load = loads.fold((0, 0u64), |sum, load| {
                    (sum.0 + load.0, sum.1.saturating_add(load.1))
                });
                (Reverse(load), first(group))
            });
            rest = groups.split_off(MAX_CHILDREN - 1).concat();
        }
        groups.sort_by_key(first);
        let mut next = 0;
        while let Some(member) = rest.get(next) {
            rest.extend(
                self.children[member.process as usize]
                    .iter()
                    .map(|&child| self.member(child)),
            );
            next += 1;
        }
        let rows = groups.into_iter().map(|members| TreeRow {
            depth,
            members,
            remainder: false,
        });
        rows.chain((!rest.is_empty()).then_some(TreeRow {
            depth,
            members: rest,
            remainder: true,
        }))
        .collect()
    }

    fn member(&self, process: u32) -> Member {
        let image = |id: u32| &self.profile.catalog.processes[id].image;
        let samples = |id: u32| self.samples[id as usize];
        match self.children[process as usize][..] {
            [next]
                if image(process).origin == Origin::Fork
                    && image(next).origin == Origin::Exec
                    && image(next).pid == image(process).pid
                    && (samples(process) == 0
                        || self.profile.handling(next) == Handling::Measure) =>
            {
                let cpu_ns = [process, next]
                    .into_iter()
                    .filter_map(|id| image(id).cpu_ns);
                Member {
                    process: next,
                    fork: Some(process),
                    cpu_ns: cpu_ns.reduce(u64::saturating_add),
                    samples: samples(process) + samples(next),
                }
            }
            _ => Member {
                process,
                fork: None,
                cpu_ns: image(process).cpu_ns,
                samples: samples(process),
            },
        }
    }

    /// What like siblings have in common.
    fn kind(&self, member: &Member) -> (&'a str, Origin, bool, Handling, Option<i32>) {
        let image = &self.profile.catalog.processes[member.process].image;
        let handling = self.profile.handling(member.process);
        (
            &image.name,
            image.origin,
            member.fork.is_some(),
            handling,
            image.exit_status,
        )
    }
}
