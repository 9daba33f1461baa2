//! Summing a stream of samples by ID.

use anyhow::{Context as _, Result};
use caliper_base::error::failure;
use caliper_database::SampleBatch;
use caliper_model::Tally;
use caliper_profile::ids::*;
use caliper_profile::totals::{Context, Lengths, Total, WaitClass};
use rustc_hash::FxHashMap;

/// One table of all the sums would miss the processor's cache for nearly every sample. So samples
/// queue up by their stack, and each queue is then summed into a small table of its own.
#[derive(Default)]
struct Accumulator {
    contexts: Interner<Context>,
    /// By thread, its latest context and that one's number. The next is most likely the same.
    latest: Vec<Option<(Context, u32)>>,
    shards: Vec<Shard>,
    queued: usize,
    /// Of all counts, weights and CPU times. While these fit an i64, so does any other sum.
    grand: [u128; 3],
}

/// The key is a stack and a context, and the sums are of count, weight and CPU time.
#[derive(Default)]
struct Shard {
    queue: Vec<((u32, u32), [u64; 3])>,
    sums: FxHashMap<(u32, u32), [u64; 3]>,
}

const STACKS_IN_SHARD: usize = 64;
const MOST_QUEUED: usize = 1 << 20;

/// Sums the batches that `read` hands over, on another thread: that takes as long as reading them.
pub fn sum(
    read: impl FnOnce(&mut dyn FnMut(SampleBatch) -> Result<()>) -> Result<()>,
) -> Result<(Items<ContextId, Context>, Vec<Total>)> {
    let (sender, batches) = crossbeam_channel::bounded::<SampleBatch>(2);
    std::thread::scope(|scope| {
        let add_up = move || -> Result<_> {
            let mut accumulator = Accumulator::default();
            for batch in batches {
                accumulator.add(&batch)?;
            }
            Ok(accumulator.finish())
        };
        let summing = std::thread::Builder::new().spawn_scoped(scope, add_up);
        let summing = summing.context("cannot start a thread")?;
        let read = read(&mut |batch| Ok(sender.send(batch)?));
        drop(sender);
        // If the summing has failed, that is why the reading did.
        let sums = summing
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        read.map(|()| sums)
    })
}

impl Accumulator {
    fn add(&mut self, batch: &SampleBatch) -> Result<()> {
        for i in 0..batch.len() {
            let cpu_ns = batch.cpu_ns[i].unwrap_or(0);
            let values = [batch.count[i], batch.weight[i], cpu_ns];
            for (sum, value) in self.grand.iter_mut().zip(values) {
                *sum += u128::from(value);
            }
            let key = (batch.stack[i], self.context(batch, i));
            let shard = key.0 as usize / STACKS_IN_SHARD;
            if shard >= self.shards.len() {
                self.shards.resize_with(shard + 1, Shard::default);
            }
            self.shards[shard].queue.push((key, values));
        }
        if self.grand.iter().any(|&sum| sum > i64::MAX as u128) {
            return Err(failure(
                "the samples' weights add up to more than 2^63",
                "choose fewer databases, or a shorter time",
            ));
        }
        self.queued += batch.len();
        if self.queued >= MOST_QUEUED {
            self.shards.iter_mut().for_each(Shard::sum_queue);
            self.queued = 0;
        }
        Ok(())
    }

    /// The totals are in the order of their stacks.
    fn finish(self) -> (Items<ContextId, Context>, Vec<Total>) {
        let mut totals = Vec::new();
        for mut shard in self.shards {
            shard.sum_queue();
            let first = totals.len();
            for ((stack, context), [samples, weight, cpu_ns]) in shard.sums {
                totals.push(Total {
                    stack: StackId(stack),
                    context: ContextId(context),
                    tally: Tally { samples, weight },
                    cpu_ns,
                });
            }
            let order = |total: &Total| u64::from(total.stack.0) << 32 | u64::from(total.context.0);
            totals[first..].sort_unstable_by_key(order);
        }
        totals.shrink_to_fit();
        (self.contexts.into_iter().collect(), totals)
    }

    fn context(&mut self, batch: &SampleBatch, i: usize) -> u32 {
        let context = Context {
            event: EventId(batch.event[i]),
            thread: ThreadId(batch.thread[i]),
            cgroup: batch.cgroup[i].map(CgroupId),
            state: batch.state[i],
            wait: batch.wait.get(i).copied().flatten().map(|wait| WaitClass {
                reason: wait.reason,
                waker: wait.waker,
                waker_process: wait.waker_process.map(DataId),
                clipped: wait.clipped,
                is_idle: batch.idle[i],
                is_sampled: wait.sampled.is_some(),
                lengths: Lengths::of(wait.length_ns(batch.weight[i] / batch.count[i].max(1))),
            }),
            data: batch.data.get(i).copied().flatten().map(DataId),
        };
        let thread = context.thread.index();
        if thread >= self.latest.len() {
            self.latest.resize(thread + 1, None);
        }
        match &mut self.latest[thread] {
            Some((latest, number)) if *latest == context => *number,
            other => other.insert((context, self.contexts.intern(context))).1,
        }
    }
}

impl Shard {
    fn sum_queue(&mut self) {
        for (key, values) in std::mem::take(&mut self.queue) {
            let sums = self.sums.entry(key).or_default();
            *sums = [0, 1, 2].map(|i| sums[i] + values[i]);
        }
    }
}

#[cfg(test)]
mod tests {
    use caliper_model::ThreadState;

    use super::*;

    #[test]
    fn sums_carry_over_from_queue_to_queue_and_come_in_order() {
        const ROWS: usize = 600_000;
        let batch = SampleBatch {
            event: vec![0; ROWS],
            count: vec![1; ROWS],
            weight: vec![7; ROWS],
            cpu_ns: vec![None; ROWS],
            state: (0..ROWS).map(|i| ThreadState::ALL[i / 200 % 3]).collect(),
            thread: vec![5; ROWS],
            cgroup: vec![None; ROWS],
            stack: (0..ROWS as u32).map(|i| 199 - i % 200).collect(),
            ..SampleBatch::default()
        };
        let mut accumulator = Accumulator::default();
        (0..3).for_each(|_| accumulator.add(&batch).unwrap());
        let (contexts, totals) = accumulator.finish();
        assert_eq!((contexts.len(), totals.len()), (3, 600));
        for (index, total) in (0..).zip(totals) {
            assert_eq!((total.stack.0, total.context.0), (index / 3, index % 3));
            assert_eq!((total.tally.samples, total.tally.weight), (3000, 21_000));
        }
    }
}
