//! The part of a flame graph that is wide enough to see at one zoom, for a browser to draw.

use caliper_profile::Catalog;
use caliper_profile::call_tree::CallTree;
use caliper_profile::diff::{Change, Samples};
use caliper_profile::ids::{Intern, Interner};
use caliper_report::diff::Figures;
use rustc_hash::FxHashMap;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::tree::{Flames, Kind, Step};

/// A call tree with what its boxes show.
pub trait Graph {
    /// What a box tells besides its name and width.
    type Detail: Serialize;

    fn tree(&self) -> &CallTree;
    fn step(&self, step: u32) -> Step<'_>;
    /// Of a node with all below it.
    fn width(&self, node: u32) -> f64;
    fn detail(&self, node: u32) -> Self::Detail;
}

/// The children of every node of a tree.
pub struct Children {
    /// Where each node's children start in `nodes`, and then where the last ones end.
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

pub struct Zoom<'a> {
    /// The keys of the steps down to the box that fills the width. It is followed as far as it leads.
    pub path: &'a [&'a str],
    /// A box under this share of that one is left out.
    pub least_share: f64,
    /// A part of a name, in any letter case.
    pub search: &'a str,
}

#[derive(Serialize)]
pub struct Slice<D> {
    names: Vec<Name>,
    /// Depth first: an index into `names`, the depth, the left edge, the width, and the detail.
    /// The first ones lead down to the zoomed box.
    boxes: Vec<(u32, usize, f64, f64, D)>,
    /// The index of the zoomed box.
    zoomed: usize,
    /// The width under the zoomed box that passes through a match, boxes left out included.
    matched: Option<f64>,
}

#[derive(Serialize)]
struct Name {
    name: String,
    module: Option<String>,
    kind: Kind,
    key: String,
}

impl Children {
    pub fn of(tree: &CallTree) -> Self {
        let count = tree.node_count();
        let mut starts = vec![0; count + 1];
        for node in 1..count as u32 {
            starts[tree.parent(node) as usize] += 1;
        }
        for index in 1..=count {
            starts[index] += starts[index - 1];
        }
        // Filling each run from its end leaves its start behind.
        let mut nodes = vec![0; count - 1];
        for node in 1..count as u32 {
            let start = &mut starts[tree.parent(node) as usize];
            *start -= 1;
            nodes[*start as usize] = node;
        }
        Self { starts, nodes }
    }

    fn of_node(&self, node: u32) -> &[u32] {
        let node = node as usize;
        &self.nodes[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

/// Names a step in a URL. Unlike an ID, it is the same under any filter and in any run.
fn key(step: Step) -> String {
    let module = xxh3_64(step.module.unwrap_or_default().as_bytes());
    let hash = xxh3_64_with_seed(step.name.as_bytes(), module);
    format!("{:x}", hash as u32)
}

fn step_of(graph: &impl Graph, step: Option<u32>) -> Step<'_> {
    let root = Step {
        name: "all",
        module: None,
        kind: Kind::Label,
    };
    step.map_or(root, |step| graph.step(step))
}

pub fn slice<G: Graph>(graph: &G, children: &Children, zoom: &Zoom) -> Slice<G::Detail> {
    let tree = graph.tree();
    let step = |node: u32| step_of(graph, tree.step(node));
    let (mut steps, mut boxes) = (Interner::default(), Vec::new());
    let mut add = |node: u32, depth: usize, left: f64| {
        let name = steps.intern(tree.step(node));
        boxes.push((name, depth, left, graph.width(node), graph.detail(node)));
    };
    let (mut top, mut zoomed) = (CallTree::ROOT, 0);
    for wanted in zoom.path {
        let mut below = children.of_node(top).iter();
        let Some(&next) = below.find(|&&node| key(step(node)) == *wanted) else {
            break;
        };
        add(top, zoomed, 0.0);
        top = next;
        zoomed += 1;
    }
    let least = graph.width(top) * zoom.least_share;
    let mut waiting = vec![(top, zoomed, 0.0)];
    while let Some((node, depth, mut left)) = waiting.pop() {
        add(node, depth, left);
        let wide = children.of_node(node).iter().copied();
        let wide = wide.filter(|&child| graph.width(child) > least);
        let first = waiting.len();
        waiting.extend(wide.map(|child| (child, depth + 1, 0.0)));
        // Siblings go by name, so that graphs of like runs look alike.
        waiting[first..].sort_by_key(|&(child, ..)| step(child).name);
        for (child, _, edge) in &mut waiting[first..] {
            *edge = left;
            left += graph.width(*child);
        }
        waiting[first..].reverse();
    }
    let names = steps.into_iter().map(|id| {
        let step = step_of(graph, id);
        Name {
            name: step.name.to_owned(),
            module: step.module.map(str::to_owned),
            kind: step.kind,
            key: key(step),
        }
    });
    Slice {
        names: names.collect(),
        boxes,
        zoomed,
        matched: (!zoom.search.is_empty()).then(|| matched(graph, children, top, zoom.search)),
    }
}

fn matched(graph: &impl Graph, children: &Children, top: u32, search: &str) -> f64 {
    let (search, mut known) = (search.to_lowercase(), FxHashMap::default());
    let (mut sum, mut waiting) = (0.0, vec![top]);
    while let Some(node) = waiting.pop() {
        let matches = graph.tree().step(node).is_some_and(|step| {
            let test = || graph.step(step).name.to_lowercase().contains(&search);
            *known.entry(step).or_insert_with(test)
        });
        if matches {
            sum += graph.width(node);
        } else {
            waiting.extend(children.of_node(node));
        }
    }
    sum
}

/// The graph of one profile. A box's width is its weight, and its detail its samples.
pub struct Sampled<'a>(pub &'a Flames, pub &'a Catalog);

impl Graph for Sampled<'_> {
    type Detail = u64;

    fn tree(&self) -> &CallTree {
        &self.0.tree
    }

    fn step(&self, step: u32) -> Step<'_> {
        self.0.step(self.1, step)
    }

    fn width(&self, node: u32) -> f64 {
        self.0.tallies[node as usize].weight as f64
    }

    fn detail(&self, node: u32) -> u64 {
        self.0.tallies[node as usize].samples
    }
}

/// The graph of a comparison. A box is as wide as both sides together.
pub struct Compared<'a> {
    pub samples: &'a Samples,
    /// Of each node with all below it.
    pub changes: &'a [Change],
    pub figures: Figures,
}

impl Graph for Compared<'_> {
    /// Its growth from -1 to 1, which is 0 within the noise, and its figures as a sentence.
    type Detail = (f64, String);

    fn tree(&self) -> &CallTree {
        &self.samples.tree
    }

    fn step(&self, step: u32) -> Step<'_> {
        let function = &self.samples.functions[step as usize];
        Step::function(&function.name, &function.module, function.language)
    }

    fn width(&self, node: u32) -> f64 {
        let change = &self.changes[node as usize];
        change.base + change.new
    }

    fn detail(&self, node: u32) -> Self::Detail {
        let change = &self.changes[node as usize];
        let growth = super::difference::growth(change);
        (growth.unwrap_or(0.0), self.figures.sentence(change))
    }
}
