//! The few functions that explain a change.
//!
//! A candidate is a set of call paths: those that end in a function (its Self), or those that pass
//! through it (its Total). Its score is the square of its change over its size, as in a chi-squared
//! test, so of two sets that hold the same change, the one with less else in it wins. That puts a
//! caller that calls more above both its callees and its ancestors.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::change::Change;
use super::samples::{Samples, Sums};

/// Of Self and of Total each, so that a set of candidates fits a `u128`.
const MAX_CANDIDATES: usize = 64;
const MAX_CAUSES: usize = 10;
/// A function with this share of the samples stands for the whole program, and explains nothing.
const EVERYTHING: f64 = 0.95;
/// This much of something counts as all of it.
const MOST: f64 = 0.85;

#[derive(Clone, Copy, Debug)]
pub struct Cause {
    /// An index into [`Samples::functions`].
    pub function: usize,
    /// The change is in its Total, and not in its Self.
    pub with_callees: bool,
    pub change: Change,
    /// The samples that the function is in on each side, with callees. A new one has none in the base.
    pub samples: [u64; 2],
    /// Where most of a caller's change is, if in one function: that, and its change under this caller.
    pub callee: Option<(usize, Change)>,
}

#[derive(Clone, Copy)]
struct Candidate {
    function: usize,
    with_callees: bool,
    change: Change,
    /// Its change beyond the machine's speed.
    excess: f64,
    /// The first node that it is in, which comes later than those of its callers.
    node: u32,
    /// It is new or gone, and was called from code that both sides have. Its callees cannot explain it better.
    is_branch: bool,
}

impl Candidate {
    fn size(&self) -> f64 {
        self.change.base + self.change.new
    }

    fn score(&self) -> f64 {
        self.excess.powi(2) / self.size()
    }
}

/// The call paths, summed by the set of candidates that they belong to.
struct Paths(Vec<(u128, Change)>);

impl Paths {
    fn new(samples: &Samples, candidates: &[Candidate]) -> Self {
        let mut bits = [(); 2].map(|()| vec![0u128; samples.functions.len()]);
        for (index, candidate) in candidates.iter().enumerate() {
            bits[usize::from(candidate.with_callees)][candidate.function] = 1 << index;
        }
        let (tree, model) = (&samples.tree, samples.model(&Sums::default()));
        let (mut above, mut sums) = (vec![0], FxHashMap::<u128, Change>::default());
        for node in 1..tree.node_count() as u32 {
            let step = tree.step(node).map_or(0, |step| bits[1][step as usize]);
            above.push(above[tree.parent(node) as usize] | step);
            if let Some(&leaf) = samples.leaves.get(&node) {
                let sum = sums
                    .entry(above[node as usize] | bits[0][leaf as usize])
                    .or_default();
                *sum = sum.plus(&model.change(&samples.own_by_node.rows[node as usize]));
            }
        }
        Self(sums.into_iter().collect())
    }

    /// Those of one candidate that also belong to any of `others`.
    fn shared(&self, index: usize, others: u128) -> Change {
        let paths = (self.0.iter()).filter(|(set, _)| set >> index & 1 == 1 && set & others != 0);
        paths.fold(Change::default(), |sum, (_, change)| sum.plus(change))
    }
}

/// The largest comes first. No two of them explain the same samples.
pub fn find(samples: &Samples) -> Vec<Cause> {
    let candidates = candidates(samples);
    if candidates.is_empty() {
        return Vec::new();
    }
    let paths = Paths::new(samples, &candidates);
    let part = |index: usize, others: u128| {
        samples.speed.excess(&paths.shared(index, others)) / candidates[index].excess
    };
    // Takes candidates in the order of their scores, less those that the earlier ones explain.
    let pick = |among: &mut dyn Iterator<Item = usize>| {
        let mut taken = 0;
        among
            .filter(|&index| {
                let is_news = part(index, taken) < 0.5;
                taken |= u128::from(is_news) << index;
                is_news
            })
            .collect_vec()
    };
    let is_inside = |inner: usize, outer: usize| {
        let key = |c: &Candidate| (c.size(), c.with_callees, std::cmp::Reverse(c.node));
        let shared = || paths.shared(inner, 1 << outer);
        key(&candidates[inner]) < key(&candidates[outer])
            && Some(shared())
                .is_some_and(|both| both.base + both.new >= MOST * candidates[inner].size())
    };
    // A caller gives way to one callee that explains as much, or to several that explain more.
    let stands = |&outer: &usize| {
        let caller = &candidates[outer];
        if !caller.with_callees || caller.is_branch {
            return true;
        }
        let inner = pick(&mut (0..candidates.len()).filter(|&inner| is_inside(inner, outer)));
        let scores = || inner.iter().map(|&inner| candidates[inner].score());
        scores().all(|score| score < MOST * caller.score())
            && MOST * scores().sum::<f64>() < caller.score()
    };
    let mut chosen = pick(&mut (0..candidates.len()).filter(stands));
    chosen.sort_by(|&a, &b| (candidates[b].excess.abs()).total_cmp(&candidates[a].excess.abs()));
    let cause = |&index: &usize| {
        let Candidate {
            function,
            with_callees,
            change,
            ..
        } = candidates[index];
        let mut leaves = (0..candidates.len()).filter(|&leaf| !candidates[leaf].with_callees);
        let leaf = leaves.find(|&leaf| part(index, 1 << leaf) >= MOST);
        let callee = leaf.map(|leaf| (candidates[leaf].function, paths.shared(index, 1 << leaf)));
        Cause {
            function,
            with_callees,
            change,
            samples: samples.total_by_function.rows[function].map(|sum| sum.samples),
            callee: callee.filter(|&(callee, _)| callee != function),
        }
    };
    chosen.iter().take(MAX_CAUSES).map(cause).collect()
}

/// The best score first, and of equal ones the outermost.
fn candidates(samples: &Samples) -> Vec<Candidate> {
    let (tree, total) = (&samples.tree, &samples.total);
    let mut first_nodes = vec![0; samples.functions.len()];
    for node in (1..tree.node_count() as u32).rev() {
        first_nodes[tree.step(node).unwrap_or_default() as usize] = node;
    }
    let is_on_both = |function: u32| {
        let sums = &samples.total_by_function.rows[function as usize];
        sums.iter().all(|sum| sum.samples > 0)
    };
    let changed = |sums: &Sums, with_callees: bool| {
        let model = samples.model(sums);
        let rows = samples.changes(sums).into_iter().enumerate();
        let rows = rows.filter(|(_, change)| change.is_real());
        let candidates = rows.map(|(function, change)| Candidate {
            function,
            with_callees,
            change,
            excess: samples.speed.excess(&change),
            node: first_nodes[function],
            is_branch: change.samples.contains(&0)
                && tree
                    .lineage(first_nodes[function])
                    .filter_map(|node| tree.step(node))
                    .any(is_on_both),
        });
        Vec::from_iter(candidates.filter(|row| {
            row.excess * row.change.amount().signum()
                > model.sampling_noise(&sums.rows[row.function])
        }))
    };
    let is_everything = |row: &Candidate| {
        row.change.base >= EVERYTHING * total.base && row.change.new >= EVERYTHING * total.new
    };
    let best_first = |a: &Candidate, b: &Candidate| {
        let place = |row: &Candidate| (row.node, row.with_callees);
        (b.score().total_cmp(&a.score())).then(place(a).cmp(&place(b)))
    };
    let own = changed(&samples.own_by_function, false).into_iter();
    let own = own.sorted_by(|a, b| b.excess.abs().total_cmp(&a.excess.abs()));
    let callers = changed(&samples.total_by_function, true).into_iter();
    let callers = callers.filter(|row| samples.has_stacks && !is_everything(row));
    let callers = callers.sorted_by(best_first).take(MAX_CANDIDATES);
    own.take(MAX_CANDIDATES)
        .chain(callers)
        .sorted_by(best_first)
        .collect()
}
