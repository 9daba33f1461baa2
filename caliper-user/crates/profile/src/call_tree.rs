//! Call paths that share their common beginnings.

use std::iter::zip;

use rustc_hash::FxHashMap;

/// Each node is a call path: that of its parent, and one more step. A step is a number that the
/// user of the tree gives its meaning. Node 0 is the empty path, and parents come before children.
pub struct CallTree {
    /// The parent and the step of each node.
    nodes: Vec<(u32, u32)>,
}

/// Finds the children of one tree's nodes, so that it can grow a path at a time.
#[derive(Default)]
pub struct Branches(FxHashMap<(u32, u32), u32>);

impl Branches {
    /// The node of a path that is given root first.
    pub fn insert(&mut self, tree: &mut CallTree, path: &[u32]) -> u32 {
        path.iter().fold(CallTree::ROOT, |parent, &step| {
            let child = self.0.entry((parent, step));
            *child.or_insert_with(|| tree.push(parent, step))
        })
    }
}

impl Default for CallTree {
    fn default() -> Self {
        Self {
            nodes: vec![(Self::ROOT, u32::MAX)],
        }
    }
}

impl CallTree {
    pub const ROOT: u32 = 0;

    /// Gives the node of each path too. With millions of nodes, sorting is several times as fast
    /// as looking each one up.
    pub fn of_paths(paths: &[&[u32]]) -> (Self, Vec<u32>) {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_unstable_by_key(|&index| paths[index]);
        let (mut tree, mut ends) = (Self::default(), vec![Self::ROOT; paths.len()]);
        let (mut previous, mut lineage): (&[u32], _) = (&[], vec![Self::ROOT]);
        for index in order {
            let path = paths[index];
            let shared = zip(path, previous).take_while(|(a, b)| a == b).count();
            lineage.truncate(shared + 1);
            for (depth, &step) in path.iter().enumerate().skip(shared) {
                lineage.push(tree.push(lineage[depth], step));
            }
            ends[index] = lineage[path.len()];
            previous = path;
        }
        (tree, ends)
    }

    fn push(&mut self, parent: u32, step: u32) -> u32 {
        self.nodes.push((parent, step));
        self.nodes.len() as u32 - 1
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
        let mut path = Vec::from_iter(self.lineage(node).filter_map(|node| self.step(node)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_share_their_beginnings_in_any_order() {
        let paths: [&[u32]; 6] = [&[2, 1], &[1, 2, 3], &[], &[1, 2], &[2, 1], &[1, 3]];
        let (tree, ends) = CallTree::of_paths(&paths);
        assert_eq!(tree.node_count(), 7);
        assert_eq!(
            Vec::from_iter(ends.iter().map(|&end| tree.path(end))),
            paths
        );
    }
}
