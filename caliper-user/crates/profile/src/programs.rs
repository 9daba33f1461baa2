//! Whose samples they are, in a view of several programs.

use caliper_model::Tally;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::catalog::Catalog;
use crate::ids::{FunctionId, StackId};
use crate::totals::Context;
use crate::view::{View, ranked};

/// The stacks of a view by program, which is the processes of one name.
pub struct Programs<'a> {
    names: IndexSet<&'a str, FxBuildHasher>,
    /// In the order of the stacks.
    stacks: Vec<(StackId, u32, Tally)>,
}

impl<'a> View<'a> {
    pub fn program_of(&self, context: &Context) -> &'a str {
        &self.catalog.process_of(context.thread).image.name
    }

    /// The heaviest comes first.
    pub fn rank_programs(&self) -> Vec<(&'a str, Tally)> {
        ranked((self.contexts()).map(|(context, tally)| (self.program_of(context), tally)))
    }

    pub fn has_several_programs(&self) -> bool {
        !(self.contexts().map(|(context, _)| self.program_of(context))).all_equal()
    }
}

impl<'a> Programs<'a> {
    /// There are none unless the view has several.
    pub fn of(view: &View<'a>) -> Option<Self> {
        if !view.has_several_programs() {
            return None;
        }
        let (profile, mut names) = (view.profile, IndexSet::default());
        let mut of_context = profile.contexts.map(|_| None);
        for total in &view.by_context {
            let name = view.program_of(&profile.contexts[total.context]);
            of_context[total.context] = Some(names.insert_full(name).0 as u32);
        }
        let mut stacks: Vec<(StackId, u32, Tally)> = Vec::new();
        let mut latest = vec![usize::MAX; names.len()];
        for total in &profile.totals {
            let Some(program) = of_context[total.context] else {
                continue;
            };
            match stacks.get_mut(latest[program as usize]) {
                Some(row) if row.0 == total.stack => row.2 += total.tally,
                _ => {
                    latest[program as usize] = stacks.len();
                    stacks.push((total.stack, program, total.tally));
                }
            }
        }
        Some(Self { names, stacks })
    }

    pub fn stacks(&self) -> impl Iterator<Item = (StackId, &'a str, Tally)> {
        let name = |program: u32| self.names[program as usize];
        (self.stacks.iter()).map(move |&(stack, program, tally)| (stack, name(program), tally))
    }

    /// The programs that have each of some functions on their stacks, heaviest first.
    pub fn of_functions(
        &self,
        catalog: &Catalog,
        functions: &[FunctionId],
    ) -> FxHashMap<FunctionId, Vec<(&'a str, Tally)>> {
        let mut wanted = catalog.functions.map(|_| false);
        functions.iter().for_each(|&id| wanted[id] = true);
        let rows = self.stacks.chunk_by(|a, b| a.0 == b.0).flat_map(|same| {
            let found = catalog.path(same[0].0).filter(|&id| wanted[id]);
            found.sorted_unstable().dedup().cartesian_product(same)
        });
        let rows = rows.map(|(function, &(_, program, tally))| ((function, program), tally));
        let mut found: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for ((function, program), tally) in ranked(rows) {
            let name = self.names[program as usize];
            found.entry(function).or_default().push((name, tally));
        }
        found
    }
}
