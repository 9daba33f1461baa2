//! Control groups: the mounted hierarchies, and the workloads that their paths stand for.

mod bandwidth;
mod hierarchy;
pub mod mounts;
mod workload;

pub use bandwidth::Bandwidth;
pub use hierarchy::Hierarchy;
pub use workload::{Workloads, container_in, pod_uid_in};
