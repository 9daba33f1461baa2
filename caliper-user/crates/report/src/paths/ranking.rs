//! The call paths of a view, by weight.

use caliper_model::{EventKind, StackStatus, Tally};
use caliper_profile::ids::{FunctionId, StackId};
use caliper_profile::programs::Programs;
use caliper_profile::view::{ranked, sum};
use caliper_profile::{Catalog, View};

use super::steps::Steps;

/// A whole path is the hot one if it has this part of the samples, as one over it.
const WHOLE_PATH: u64 = 10;
/// The same for the start of many paths, as a part of its program's samples.
const TRUNK: u64 = 5;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Path<'a> {
    /// Only in a view of several.
    pub program: Option<&'a str>,
    /// Leaf first.
    functions: Box<[FunctionId]>,
    is_complete: bool,
    /// A state or a reason, off the CPU.
    pub activity: &'static str,
}

impl Path<'_> {
    pub fn steps<'a>(&'a self, catalog: &'a Catalog) -> Steps<'a> {
        Steps::new(catalog, &self.functions, self.is_complete)
    }
}

/// The heaviest comes first.
pub fn rank<'a>(view: &View<'a>, programs: Option<&Programs<'a>>) -> Vec<(Path<'a>, Tally)> {
    let catalog = view.catalog;
    let path = |stack: StackId, program, activity| Path {
        program,
        functions: catalog.path(stack).collect(),
        is_complete: catalog.stacks[stack].status == StackStatus::Complete,
        activity,
    };
    match (view.event.kind, programs) {
        (EventKind::Perf, None) => view.rank_stacks(|stack| Some(path(stack, None, ""))),
        (EventKind::Perf, Some(programs)) => {
            let stacks = programs.stacks();
            ranked(stacks.map(|(stack, name, tally)| (path(stack, Some(name), ""), tally)))
        }
        _ => ranked(view.pairs().map(|(stack, context, tally)| {
            let program = programs.map(|_| view.program_of(context));
            (path(stack, program, context.activity()), tally)
        })),
    }
}

/// The path that says most, and whether it goes on into callees. If the samples are spread over many
/// paths, it is the start that most of them share: from the root, into the heaviest callee each time.
pub fn hottest<'a>(paths: &[(Path<'a>, Tally)]) -> Option<(Path<'a>, Tally, bool)> {
    let (first, tally) = paths.first()?;
    if tally.weight >= sum(paths).weight / WHOLE_PATH {
        return Some((first.clone(), *tally, false));
    }
    let root = |path: &Path<'a>| (path.program, path.is_complete);
    let roots = ranked(paths.iter().map(|(path, tally)| (root(path), *tally)));
    let ((program, is_complete), whole) = roots[0];
    let mut below = Vec::from_iter(paths.iter().filter(|row| root(&row.0) == roots[0].0));
    let (mut trunk, mut tally) = (Vec::new(), whole);
    loop {
        let depth = trunk.len();
        let next = |path: &Path| path.functions.iter().rev().nth(depth).copied();
        let callees = ranked(below.iter().filter_map(|row| Some((next(&row.0)?, row.1))));
        match callees.first() {
            Some(&(callee, part)) if part.weight >= whole.weight / TRUNK => {
                below.retain(|row| next(&row.0) == Some(callee));
                trunk.push(callee);
                tally = part;
            }
            _ => {
                let path = Path {
                    program,
                    functions: trunk.into_iter().rev().collect(),
                    is_complete,
                    activity: "",
                };
                return (depth > 0).then_some((path, tally, !callees.is_empty()));
            }
        }
    }
}
