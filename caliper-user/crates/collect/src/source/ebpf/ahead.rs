//! What has come ahead of its sample: the pages of a stack's copy, or some of its runtime frames.

use caliper_common::record::Header;
use caliper_plan::Plan;
use rustc_hash::FxHashMap;

use super::programs::has_preemptible_walks;

/// A context switch, a wake-up and a timer can each interrupt the task iterator, or one another, in the
/// middle of a sample. Beyond that, what is left over is of a sample that was lost.
const MAX_UNFINISHED: usize = 4;
/// A thread that walks its own stack can be preempted by others that do.
const MAX_PREEMPTED: usize = 32;

/// By CPU, each with the time of its sample, oldest first.
pub struct Ahead<T> {
    by_cpu: FxHashMap<u32, Vec<(u64, T)>>,
    most: usize,
}

impl<T: Default> Ahead<T> {
    pub fn new(plan: &Plan) -> Self {
        Self {
            by_cpu: FxHashMap::default(),
            most: if has_preemptible_walks(plan) {
                MAX_PREEMPTED
            } else {
                MAX_UNFINISHED
            },
        }
    }

    pub fn of(&mut self, header: &Header) -> &mut T {
        let waiting = self.by_cpu.entry(header.cpu).or_default();
        let known = waiting.iter().position(|one| one.0 == header.time_ns);
        let index = known.unwrap_or_else(|| {
            if waiting.len() == self.most {
                waiting.remove(0);
            }
            waiting.push((header.time_ns, T::default()));
            waiting.len() - 1
        });
        &mut waiting[index].1
    }

    pub fn take(&mut self, header: &Header) -> T {
        let waiting = self.by_cpu.entry(header.cpu).or_default();
        let own = waiting.extract_if(.., |one| one.0 == header.time_ns).next();
        own.map(|(_, value)| value).unwrap_or_default()
    }
}
