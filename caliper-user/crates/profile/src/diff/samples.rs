//! Comparing samples: by program, load module, function and call path.

use std::collections::BTreeMap;

use caliper_model::Tally;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::change::Change;
use super::matching::{MatchedFunction, Matching, UNNAMED};
use super::noise::{Drift, NoiseModel};
use super::runs::{self, RunTotals};
use super::side::{self, RunPart};
use super::speed::{self, Speed};
use super::sum::{SideStats, Sum};
use super::terms::{Remarks, SIDES, Terms};
use crate::call_tree::{Branches, CallTree};
use crate::ids::{EventId, FunctionId, Intern, Interner, Items};
use crate::profile::Profile;

/// With more of a side's samples lost or missed, a gate would be a guess.
const MAX_ABSENT: f64 = 0.2;

#[derive(Default)]
pub struct Samples {
    pub total: Change,
    pub functions: Vec<MatchedFunction>,
    pub modules: Vec<String>,
    /// Its steps index `functions`. If a side has no stacks, each path is only its last function.
    pub tree: CallTree,
    pub has_stacks: bool,
    pub speed: Speed,
    pub(super) runs: RunTotals,
    /// The function whose Self each call path counts for, by node.
    pub(super) leaves: FxHashMap<u32, u32>,
    drift: Drift,
    branches: Branches,
    programs: Interner<String>,
    renamed: BTreeMap<String, String>,
    sides: [SideStats; 2],
    by_program: Sums,
    by_module: Sums,
    pub(super) own_by_function: Sums,
    pub(super) total_by_function: Sums,
    pub(super) own_by_node: Sums,
    total_by_node: Sums,
}

/// Both sides of each row of a table, and the run that is being added.
#[derive(Default)]
pub(super) struct Sums {
    pub rows: Vec<[Sum; 2]>,
    pending: FxHashMap<u32, Tally>,
}

impl Sums {
    fn add(&mut self, row: u32, tally: Tally) {
        *self.pending.entry(row).or_default() += tally;
    }

    fn end_run(&mut self, rows: usize, side: usize, run: &RunPart) {
        self.rows.resize(rows, Default::default());
        for (row, tally) in self.pending.drain() {
            run.add_to(&mut self.rows[row as usize][side], tally);
        }
    }
}

impl Samples {
    pub(super) fn new(profiles: [&Profile; 2], events: [EventId; 2], terms: &Terms) -> Self {
        let matching = Matching::new(profiles.map(|profile| &profile.catalog));
        let sides = [0, 1].map(|side| side::runs(profiles[side], events[side], terms));
        let stats = [sides[0].1, sides[1].1];
        let totals = stats.map(|side| side.total);
        let mut modules = Interner::default();
        let module_of: Vec<u32> = (matching.functions.iter())
            .map(|function| modules.intern(function.module.clone()))
            .collect();
        let mut views = sides.iter().flat_map(|(runs, _)| runs).map(|run| &run.view);
        let mut samples = Self {
            total: NoiseModel::new(stats, [&totals]).change(&totals),
            functions: matching.functions,
            modules: modules.into_iter().collect(),
            runs: [0, 1].map(|side| sides[side].0.iter().map(RunPart::total).collect()),
            has_stacks: views.all(|view| view.by_stack.is_empty() || view.has_stacks()),
            renamed: matching.renamed,
            sides: stats,
            ..Self::default()
        };
        for (side, (runs, _)) in sides.iter().enumerate() {
            for run in runs {
                samples.add_run(side, run, &matching.indices[side], &module_of);
            }
        }
        samples.speed = Speed::of(&samples.yardsticks());
        samples.drift.factor = samples.speed.factor;
        if terms.pairs == Some(samples.runs[0].len())
            && let Some(noise) = runs::paired_noise(&samples.runs)
        {
            samples.total.noise = Some(noise);
            samples.drift.paired_noise = Some(noise / samples.total.base.max(f64::MIN_POSITIVE));
        }
        samples
    }

    /// The noise that the total would have if all runs were alike.
    pub(super) fn sampling_noise(&self) -> f64 {
        let totals = self.sides.map(|side| side.total);
        NoiseModel::new(self.sides, [&totals]).sampling_noise(&totals)
    }

    pub(super) fn programs(&self) -> Vec<(String, Change)> {
        let names = self.programs.iter().cloned();
        names.zip(self.changes(&self.by_program)).collect()
    }

    /// By index into `modules`.
    pub fn module_changes(&self) -> Vec<Change> {
        self.changes(&self.by_module)
    }

    /// In each function itself, by index into `functions`.
    pub fn own_changes(&self) -> Vec<Change> {
        self.changes(&self.own_by_function)
    }

    /// In each function with all that it calls.
    pub fn total_changes(&self) -> Vec<Change> {
        self.changes(&self.total_by_function)
    }

    /// In each function's own share of its side, from 0 to 1.
    pub fn own_shares(&self) -> Vec<Change> {
        let (rows, model) = (
            &self.own_by_function.rows,
            self.model(&self.own_by_function),
        );
        rows.iter().map(|row| model.share(row)).collect()
    }

    /// In the samples that have exactly this call path, by node of `tree`.
    pub fn paths(&self) -> Vec<Change> {
        self.changes(&self.own_by_node)
    }

    /// In the samples whose call path begins so, by node of `tree`.
    pub fn subtrees(&self) -> Vec<Change> {
        let mut changes = self.changes(&self.total_by_node);
        changes.resize(self.tree.node_count(), Change::default());
        changes[CallTree::ROOT as usize] = self.total;
        changes
    }

    pub(super) fn model(&self, sums: &Sums) -> NoiseModel {
        NoiseModel::new(self.sides, &sums.rows)
    }

    pub(super) fn changes(&self, sums: &Sums) -> Vec<Change> {
        let model = self.model(sums);
        Vec::from_iter(sums.rows.iter().map(|row| model.row(row, self.drift)))
    }

    /// The rows that show the machine's speed: each large call path, and the small ones of each
    /// function together. What a new function calls is left out, as is what a gone one called.
    fn yardsticks(&self) -> Vec<Change> {
        let model = self.model(&Sums::default());
        let is_one_sided = |function: u32| {
            let sums = self.total_by_function.rows[function as usize];
            speed::is_one_sided(sums.map(|sum| sum.samples))
        };
        let (mut rows, mut is_out) = (vec![Change::default(); self.functions.len()], vec![false]);
        for node in 1..self.tree.node_count() as u32 {
            let is_below = is_out[self.tree.parent(node) as usize];
            is_out.push(is_below || self.tree.step(node).is_some_and(is_one_sided));
            let Some(&leaf) = self.leaves.get(&node).filter(|_| !is_out[node as usize]) else {
                continue;
            };
            let path = model.change(&self.own_by_node.rows[node as usize]);
            if path.samples.iter().any(|&count| count >= speed::ENOUGH) {
                rows.push(path);
            } else {
                rows[leaf as usize] = rows[leaf as usize].plus(&path);
            }
        }
        rows
    }

    fn add_run(
        &mut self,
        side: usize,
        run: &RunPart,
        indices: &Items<FunctionId, u32>,
        module_of: &[u32],
    ) {
        let catalog = run.view.catalog;
        let depth = if self.has_stacks { usize::MAX } else { 1 };
        for (stack, tally) in run.view.stacks() {
            let mut own = catalog.path(stack).take(depth).collect_vec();
            // `f` calling `f.part.0` is one step, as it is in a build that has not split it.
            own.dedup_by(|a, b| {
                let index = indices[*a];
                index == indices[*b] && (a != b || self.functions[index as usize].name == UNNAMED)
            });
            let path = own.iter().rev().map(|&id| indices[id]).collect_vec();
            let call_site = run.waits.then(|| catalog.call_site(stack).function);
            let leaf = indices[call_site.unwrap_or(own[0])];
            self.by_module.add(module_of[leaf as usize], tally);
            self.own_by_function.add(leaf, tally);
            let node = self.branches.insert(&mut self.tree, &path);
            self.own_by_node.add(node, tally);
            self.leaves.insert(node, leaf);
            for node in self.tree.lineage(node) {
                self.total_by_node.add(node, tally);
            }
            for function in path.into_iter().sorted_unstable().dedup() {
                self.total_by_function.add(function, tally);
            }
        }
        for (context, tally) in run.view.contexts() {
            let name = catalog.process_of(context.thread).image.name.clone();
            self.by_program.add(self.programs.intern(name), tally);
        }
        let (functions, nodes) = (self.functions.len(), self.tree.node_count());
        self.by_program.end_run(self.programs.len(), side, run);
        self.by_module.end_run(self.modules.len(), side, run);
        self.own_by_function.end_run(functions, side, run);
        self.total_by_function.end_run(functions, side, run);
        self.own_by_node.end_run(nodes, side, run);
        self.total_by_node.end_run(nodes, side, run);
    }

    /// If the total is `counted`, no gate rests on the samples.
    pub(super) fn remark_on(&self, counted: bool, remarks: &mut Remarks) {
        for (name, side) in SIDES.iter().zip(self.sides) {
            let share = side.absent * 100.0;
            let absent = format!("{share:.1}% of the samples of {name} were lost or missed");
            if side.total.samples == 0 && !counted {
                let hint = "check the filters, or measure for longer or with a shorter period (-s)";
                remarks.object("no_samples", format!("{name} has no samples"), hint);
            } else if side.absent > MAX_ABSENT && !counted {
                let hint = "measure again with a longer period (-s)";
                remarks.object("samples_absent", absent, hint);
            } else if side.absent >= 0.001 {
                let message =
                    absent + "; its figures are scaled up to match, and that counts as noise";
                remarks.info("samples_absent", message);
            }
        }
        for (old, new) in &self.renamed {
            let message =
                format!("{old} of the base is compared with {new}, which has the same functions");
            remarks.info("module_renamed", message);
        }
        let rows = self.functions.iter().zip(&self.own_by_function.rows);
        let mut unnamed = rows.filter(|(function, _)| function.name == UNNAMED);
        if unnamed.any(|(_, [base, new])| base.samples + new.samples > 0) {
            let message = format!(
                "code with no symbol cannot be matched between builds, so each module's is summed as {UNNAMED}"
            );
            remarks.info("unnamed_code", message);
        }
        if !self.has_stacks {
            let message = "call paths are not compared, because a run took no stacks";
            remarks.info("no_stacks", message);
        }
    }
}
