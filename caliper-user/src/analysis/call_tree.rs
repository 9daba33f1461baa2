//! Call paths that share their common beginnings.

use rustc_hash::FxHashMap;

/// Each node is a call path: that of its parent, and one more step. A step is a number that the
/// user of the tree gives its meaning. Node 0 is the empty path, and parents come before children.
pub struct CallTree {
    /// The parent and the step of each node.
    nodes: Vec<(u32, u32)>,
    children: FxHashMap<(u32, u32), u32>,
}

impl Default for CallTree {
    fn default() -> Self {
        Self {
            nodes: vec![(Self::ROOT, u32::MAX)],
            children: FxHashMap::default(),
        }
    }
}

impl CallTree {
    pub const ROOT: u32 = 0;

    /// The node of a path that is given root first.
    pub fn insert(&mut self, path: impl IntoIterator<Item = u32>) -> u32 {
        path.into_iter().fold(Self::ROOT, |parent, step| {
            *self.children.entry((parent, step)).or_insert_with(|| {
                self.nodes.push((parent, step));
                self.nodes.len() as u32 - 1
            })
        })
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].0
    }

    /// The last step of a path. The root has none.
    pub fn step(&self, node: u32) -> Option<u32> {
        (node != Self::ROOT).then(|| self.nodes[node as usize].1)
    }

    /// A node and its ancestors, up to and with the root.
    pub fn lineage(&self, node: u32) -> impl Iterator<Item = u32> {
        let up = |&node: &u32| (node != Self::ROOT).then(|| self.parent(node));
        std::iter::successors(Some(node), up)
    }

    /// The steps of a node, root first.
    pub fn path(&self, node: u32) -> Vec<u32> {
        let mut path: Vec<_> = self.lineage(node).filter_map(|it| self.step(it)).collect();
        path.reverse();
        path
    }

    /// Turns a value for each node into the sum over it and all below it.
    pub fn accumulate<T: Copy + std::ops::AddAssign>(&self, values: &mut [T]) {
        for node in (1..values.len()).rev() {
            let value = values[node];
            values[self.nodes[node].0 as usize] += value;
        }
    }
}
