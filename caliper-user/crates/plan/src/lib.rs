//! Options and settings, checked and resolved into a plan.

mod cgroup_filter;
mod cgroup_selection;
pub mod collector;
mod counters;
pub mod event;
pub mod glob;
pub mod heap;
pub mod kind;
mod limits;
mod machine;
pub mod measurement;
mod misses;
mod period;
pub mod phases;
mod plan;
pub mod probes;
mod process_filter;
pub mod quantity;
pub mod requirements;
mod sampler;
pub mod samplers;
pub mod sampling;
pub mod settings;
pub mod system_calls;
pub mod target;
#[cfg(test)]
mod tests;
mod thread_filter;

pub use cgroup_filter::CgroupFilter;
pub use cgroup_selection::{CgroupSelection, Selector};
pub use event::EventSpec;
pub use limits::MemoryLimits;
pub use machine::Machine;
pub use plan::{Collector, Continuous, MAX_COUNTERS, Plan, Program, Target, Unwind};
pub use process_filter::{Candidate, ProcessFilter};
pub use sampler::{Phase, Sampler, SamplerKind};
pub use thread_filter::ThreadFilter;
