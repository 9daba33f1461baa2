//! Summing a stream of samples by ID.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::waits::Lengths;
use crate::database::SampleBatch;
use crate::database::records::{Tally, ThreadState, WaitReason};
use crate::error::failure;

/// All that totals know of a sample besides its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub event: u32,
    pub thread: u32,
    pub cgroup: Option<u32>,
    pub state: ThreadState,
    pub wait: Option<WaitClass>,
    pub data: Option<u32>,
}

impl Context {
    /// What a thread was doing: a wait's reason, or else its state.
    pub fn activity(&self) -> &'static str {
        self.wait
            .map_or(self.state.name(), |wait| wait.reason.name())
    }
}

/// What like waits have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaitClass {
    pub reason: WaitReason,
    /// A PID and a TID.
    pub waker: Option<(u32, u32)>,
    pub clipped: bool,
    pub lengths: Lengths,
}

/// The samples of one stack in one context.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub stack: u32,
    pub context: u32,
    pub tally: Tally,
    pub cpu_ns: u64,
}

/// Sums go first into a table small enough for the processor's cache. When that fills, it spills
/// into a list, which is sorted and merged each time it has doubled. So memory follows the number
/// of distinct totals, at little more than their own size.
#[derive(Default)]
pub struct Accumulator {
    contexts: Interner<Context>,
    recent: FxHashMap<u64, Total>,
    totals: Vec<Total>,
    merged_len: usize,
    /// Of all counts, weights and CPU times. While these fit an i64, so does any other sum.
    grand: [u128; 3],
}

const RECENT_LIMIT: usize = 100_000;

impl Accumulator {
    pub fn add(&mut self, batch: &SampleBatch) -> Result<()> {
        for i in 0..batch.len() {
            let (samples, weight, cpu_ns) = (
                batch.count[i],
                batch.weight[i],
                batch.cpu_ns[i].unwrap_or(0),
            );
            self.grand[0] += u128::from(samples);
            self.grand[1] += u128::from(weight);
            self.grand[2] += u128::from(cpu_ns);
            let stack = batch.stack[i];
            let context = self.contexts.number(Context {
                event: batch.event[i],
                thread: batch.thread[i],
                cgroup: batch.cgroup[i],
                state: batch.state[i],
                wait: batch.wait.get(i).copied().flatten().map(|wait| WaitClass {
                    reason: wait.reason,
                    waker: wait.waker,
                    clipped: wait.clipped,
                    lengths: Lengths::of(weight / samples.max(1)),
                }),
                data: batch.data.get(i).copied().flatten(),
            });
            let total = Total {
                stack,
                context,
                tally: Tally { samples, weight },
                cpu_ns,
            };
            self.recent
                .entry(total.key())
                .and_modify(|sum| sum.absorb(&total))
                .or_insert(total);
            if self.recent.len() == RECENT_LIMIT {
                self.totals
                    .extend(self.recent.drain().map(|(_, total)| total));
                if self.totals.len() > 2 * self.merged_len + 10 * RECENT_LIMIT {
                    self.merge();
                }
            }
        }
        if self.grand.iter().any(|&sum| sum > i64::MAX as u128) {
            return Err(failure(
                "the samples' weights add up to more than 2^63",
                "choose fewer databases, or a shorter time",
            ));
        }
        Ok(())
    }

    /// The totals are in the order of their stacks.
    pub fn finish(mut self) -> (Vec<Context>, Vec<Total>) {
        self.totals.extend(self.recent.values());
        self.merge();
        self.totals.shrink_to_fit();
        (self.contexts.into_values(), self.totals)
    }

    fn merge(&mut self) {
        self.totals.sort_unstable_by_key(Total::key);
        self.totals.dedup_by(|next, kept| {
            let same = next.key() == kept.key();
            if same {
                kept.absorb(next);
            }
            same
        });
        self.merged_len = self.totals.len();
    }
}

impl Total {
    fn key(&self) -> u64 {
        u64::from(self.stack) << 32 | u64::from(self.context)
    }

    fn absorb(&mut self, other: &Self) {
        self.tally += other.tally;
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
    }
}
