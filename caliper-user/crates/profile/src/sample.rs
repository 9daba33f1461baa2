//! One sample, as it is streamed.

use caliper_model::{Micros, Tally, ThreadState, Wait};

use crate::ids::{CgroupId, StackId, ThreadId};

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub time: Micros,
    /// A store's row can stand for several samples.
    pub tally: Tally,
    pub cpu_ns: Option<u64>,
    pub state: ThreadState,
    pub thread: ThreadId,
    pub cgroup: Option<CgroupId>,
    pub stack: StackId,
    /// With the catalog's IDs.
    pub wait: Option<Wait>,
    /// It is a wait that holds no work up.
    pub is_idle: bool,
}
