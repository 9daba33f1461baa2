//! A task's cgroup in the run's hierarchy, and whether the filter matches it.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use caliper_common::config::NO_HIERARCHY;
use caliper_common::record::{CgroupMade, kind};

use crate::kernel::{Loop, Pointer, config, field, header, read, read_string};
use crate::maps::{CGROUP_RULES, lookup, send_lifecycle};
use crate::task::Task;

const MAX_HIERARCHIES: u32 = 64;
/// A path has 4,096 bytes at most.
const MAX_DEPTH: u32 = 2048;

#[derive(Clone, Copy)]
pub struct Cgroup(pub u64);

impl Cgroup {
    /// With its ID.
    #[inline(always)]
    pub fn of<P: Pointer>(task: Task<P>) -> (Self, u64) {
        let set: P = field!(task.0, task_cgroups);
        match config!(hierarchy) {
            0 => {
                let cgroup: P = field!(set, set_unified);
                (Self(cgroup.address()), id_of(cgroup))
            }
            NO_HIERARCHY => (Self(0), 0),
            _ => {
                let cgroup = Self(find_in_links(set.address()));
                (cgroup, cgroup.id())
            }
        }
    }

    #[inline(always)]
    pub fn id(self) -> u64 {
        id_of(self.0)
    }

    #[inline(always)]
    pub fn is_in_hierarchy(self) -> bool {
        let root: u64 = field!(self.0, cgroup_root);
        let hierarchy: u32 = field!(root, root_hierarchy);
        hierarchy == config!(hierarchy)
    }

    #[inline(always)]
    pub fn matches_filter(self) -> bool {
        config!(has_cgroup_rules) == 0 || apply_rules(self.0) != 0
    }

    /// A cgroup begins with its `self` state, so the parent state's address is the parent's.
    #[inline(always)]
    fn parent(self) -> Self {
        Self(field!(self.0, cgroup_parent))
    }
}

/// The inode of its folder.
#[inline(always)]
fn id_of<P: Pointer>(cgroup: P) -> u64 {
    let node: P = field!(cgroup, cgroup_node);
    field!(node, node_id)
}

/// Version 1: the task's `css_set` has a list of its cgroups, one in each hierarchy.
#[inline(never)]
fn find_in_links(set: u64) -> u64 {
    struct Search {
        head: u64,
        node: u64,
        found: u64,
    }
    impl Loop for Search {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            self.node = read(self.node);
            if self.node == self.head {
                return false;
            }
            let link = self.node.wrapping_sub(config!(offsets.link_node).into());
            let cgroup = Cgroup(field!(link, link_cgroup));
            if cgroup.is_in_hierarchy() {
                self.found = cgroup.0;
                return false;
            }
            true
        }
    }
    let head = set + u64::from(config!(offsets.set_links));
    let mut search = Search {
        head,
        node: head,
        found: 0,
    };
    search.repeat(MAX_HIERARCHIES);
    search.found
}

/// A rule that excludes any ancestor outweighs those that include one.
#[inline(never)]
fn apply_rules(cgroup: u64) -> u64 {
    struct Ancestors {
        cgroup: Cgroup,
        matches: u64,
    }
    impl Loop for Ancestors {
        #[inline(always)]
        fn round(&mut self, _: u32) -> bool {
            if let Some(&rule) = lookup(&CGROUP_RULES, &self.cgroup.id()) {
                self.matches = rule.into();
                if rule == 0 {
                    return false;
                }
            }
            self.cgroup = self.cgroup.parent();
            self.cgroup.0 != 0
        }
    }
    let mut ancestors = Ancestors {
        cgroup: Cgroup(cgroup),
        matches: config!(matches_by_default).into(),
    };
    ancestors.repeat(MAX_DEPTH);
    ancestors.matches
}

/// Names a cgroup while it exists: it may be gone before user space sees its samples.
#[raw_tracepoint(tracepoint = "cgroup_mkdir")]
pub fn cgroup_mkdir(context: RawTracePointContext) -> u32 {
    let cgroup = Cgroup(context.arg(0));
    if cgroup.is_in_hierarchy() {
        let mut made = CgroupMade {
            header: header(kind::CGROUP_MADE),
            id: cgroup.id(),
            parent: cgroup.parent().id(),
            ..CgroupMade::zeroed()
        };
        let node: u64 = field!(cgroup.0, cgroup_node);
        read_string(&mut made.name, field!(node, node_name));
        send_lifecycle(bytemuck::bytes_of(&made), true);
    }
    0
}
