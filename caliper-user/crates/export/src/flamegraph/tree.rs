//! The call tree that a flame graph shows.

use caliper_model::{EventKind, Language, Tally};
use caliper_profile::call_tree::CallTree;
use caliper_profile::ids::{FunctionId, Intern, Interner, StackId};
use caliper_profile::{Catalog, View};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// What a box is, which gives it its colour.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Program,
    Library,
    Jit,
    Kernel,
    Python,
    Java,
    JavaScript,
    Ruby,
    Php,
    /// No function.
    Label,
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub name: &'a str,
    pub module: Option<&'a str>,
    pub kind: Kind,
}

impl<'a> Step<'a> {
    pub fn function(name: &'a str, module: &'a str, language: Language) -> Self {
        let kind = match language {
            Language::Native if module == "[jit]" => Kind::Jit,
            Language::Native if module.contains(".so") || module.starts_with('[') => Kind::Library,
            Language::Native => Kind::Program,
            Language::Kernel => Kind::Kernel,
            Language::Python => Kind::Python,
            Language::Java => Kind::Java,
            Language::JavaScript => Kind::JavaScript,
            Language::Ruby => Kind::Ruby,
            Language::Php => Kind::Php,
        };
        let module = Some(module);
        Self { name, module, kind }
    }
}

/// A box that is no function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label<'a> {
    /// The root of a view.
    Title(&'a str),
    /// The end of a path: a state, the reason of a wait, or the data that was touched.
    Ending(&'a str),
}

pub struct Flames {
    /// A step is a function's ID, or past those, a label.
    pub tree: CallTree,
    /// Of each node with all below it.
    pub tallies: Vec<Tally>,
    labels: Vec<String>,
}

impl Flames {
    /// A view's title, if it has one, becomes the root of its stacks. `inverted` puts leaves first.
    pub fn new(catalog: &Catalog, views: &[(Option<String>, View)], inverted: bool) -> Self {
        let (first_label, mut labels) = (catalog.functions.len() as u32, Interner::default());
        // Many threads may have had one stack.
        let mut sums = FxHashMap::<_, Tally>::default();
        for (title, view) in views {
            let mut add = |stack: StackId, ending: Option<_>, tally: Tally| {
                let [root, ending] = [
                    title.as_deref().map(Label::Title),
                    ending.map(Label::Ending),
                ]
                .map(|label| Some(first_label + labels.intern(label?)));
                *sums.entry((root, stack, ending)).or_default() += tally;
            };
            for (stack, context, tally) in view.pairs() {
                let data = context.data.map(|id| catalog.data[id].name.as_str());
                let activity = (view.event.kind != EventKind::Perf).then(|| context.activity());
                add(stack, data.or(activity), tally);
            }
            if view.pairs().next().is_none() {
                for (stack, tally) in view.stacks() {
                    add(stack, None, tally);
                }
            }
        }
        let (mut steps, mut ranges) = (Vec::new(), Vec::new());
        for &(root, stack, ending) in sums.keys() {
            let start = steps.len();
            steps.extend(root);
            let below_root = steps.len();
            steps.extend(ending);
            steps.extend(catalog.path(stack).map(|function| function.0));
            if !inverted {
                steps[below_root..].reverse();
            }
            ranges.push(start..steps.len());
        }
        let paths: Vec<&[u32]> = ranges.into_iter().map(|range| &steps[range]).collect();
        let (tree, ends) = CallTree::of_paths(&paths);
        let mut tallies = vec![Tally::default(); tree.node_count()];
        for (node, &tally) in ends.into_iter().zip(sums.values()) {
            tallies[node as usize] += tally;
        }
        tree.accumulate(&mut tallies);
        let labels = labels.into_iter().map(|label| match label {
            Label::Title(title) => title.to_owned(),
            Label::Ending(name) => format!("[{}]", name.trim_matches(['[', ']'])),
        });
        Self {
            tree,
            tallies,
            labels: labels.collect(),
        }
    }

    /// `catalog` is the one that the tree was made from.
    pub fn step<'a>(&'a self, catalog: &'a Catalog, step: u32) -> Step<'a> {
        match step.checked_sub(catalog.functions.len() as u32) {
            Some(label) => Step {
                name: &self.labels[label as usize],
                module: None,
                kind: Kind::Label,
            },
            None => {
                let module = catalog.module_of(FunctionId(step));
                Step::function(
                    catalog.name_of(FunctionId(step)),
                    &module.name,
                    module.language,
                )
            }
        }
    }
}
