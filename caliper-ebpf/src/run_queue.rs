//! How long the measured threads wait for a CPU, and who has it meanwhile.
//!
//! Nothing here runs at a context switch. A slow timer looks at its own CPU's run queue, so a thread
//! is blamed only for a CPU that a measured one was waiting for. The scheduler's account of a thread
//! is read whenever the timer sees it, and as it exits.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::PerfEventContext;
use bytemuck::Zeroable;
use caliper_common::config::MAX_THREADS;
use caliper_common::record::Sample;
use caliper_common::run_queue::{MAX_QUEUED, MAX_SUMS, QueueKey, QueueSums, kind};
use caliper_common::statistics::{Outcome, error_counter};

use crate::cgroup::Cgroup;
use crate::kernel::{Loop, config, field, read};
use crate::maps::{count_error, entry};
use crate::schedule::state;
use crate::target::identify;
use crate::task::{PF_EXITING, Task};

/// A thread that ends with less than this to its name gets no sums of its own, so that a storm of
/// forks does not fill the map.
const BRIEF_NS: u64 = 10_000_000;

#[map]
static QUEUE_SUMS: HashMap<QueueKey, QueueSums> =
    HashMap::with_max_entries(MAX_SUMS, BPF_F_NO_PREALLOC);

/// By the address of a thread's task: its times running and waiting, as far as they are in the sums.
#[map]
static ACCOUNTED: HashMap<u64, [u64; 2]> =
    HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

#[perf_event]
pub fn sample_run_queue(_: PerfEventContext) -> u32 {
    let (holder, mut key) = (Task::current(), QueueKey::zeroed());
    key.kind = match locate(&mut key, holder) {
        Outcome::Idle => return 0,
        Outcome::Sent => {
            account_live(&key, holder);
            kind::TARGET
        }
        _ => kind::NEIGHBOUR,
    };
    key.holder_pid = holder.pid();
    if key.holder_pid != 0 {
        key.holder_cgroup = Cgroup::of(holder).1;
        holder.leader().read_name(&mut key.holder_name);
    } else if key.kind == kind::NEIGHBOUR {
        key.kind = kind::OUTSIDE;
    }
    let queue = run_queue_of(holder);
    let head = queue.wrapping_add(config!(offsets.queue_tasks).into());
    let mut walk = Walk {
        key,
        queue,
        head,
        node: head,
    };
    walk.repeat(MAX_QUEUED + 1);
    0
}

/// Call it for each thread that exits, while it still counts as measured.
#[inline(always)]
pub fn close_account(task: Task) {
    if config!(reads_run_queues) == 0 {
        return;
    }
    let mut key = QueueKey::zeroed();
    if locate(&mut key, task) == Outcome::Sent {
        account(&key, task, BRIEF_NS);
    }
    let _ = ACCOUNTED.remove(task.0);
}

/// Over the list of the threads of the fair class that are queued on this CPU.
struct Walk {
    key: QueueKey,
    queue: u64,
    head: u64,
    node: u64,
}

impl Loop for Walk {
    #[inline(always)]
    fn round(&mut self, index: u32) -> bool {
        self.node = read(self.node);
        let task = Task((self.node).wrapping_sub(config!(offsets.task_queue_node).into()));
        // The queue is not locked, and another CPU may have just taken this thread.
        if self.node == self.head || run_queue_of(task) != self.queue {
            return false;
        }
        if index == MAX_QUEUED {
            count_error(error_counter::LOST_DELAY);
            return false;
        }
        // A thread that has gone to sleep may stay in the list for a while.
        if task.0 == Task::current().0
            || !state::is_runnable(task.state())
            || locate(&mut self.key, task) != Outcome::Sent
        {
            return true;
        }
        account_live(&self.key, task);
        // One that its cgroup's limit holds back would not get the CPU if that were free.
        if !is_throttled(task)
            && let Some(sums) = sums_of(&self.key)
        {
            add(&mut sums.samples, 1);
        }
        true
    }
}

#[inline(always)]
fn run_queue_of(task: Task) -> u64 {
    let group: u64 = field!(task.0, task_group_queue);
    field!(group, group_queue_cpu)
}

#[inline(always)]
fn is_throttled(task: Task) -> bool {
    let group: u64 = field!(task.0, task_group_queue);
    let throttles: u32 = field!(group, group_queue_throttles);
    config!(offsets.group_queue_throttles) != 0 && throttles != 0
}

/// Makes a measured thread the one that waits.
#[inline(never)]
fn locate(key: &mut QueueKey, task: Task) -> Outcome {
    let mut sample = Sample::zeroed();
    let outcome = identify(&mut sample, task);
    key.pid = sample.image.pid;
    key.cgroup = sample.cgroup;
    outcome
}

/// The account of a thread that is exiting has been closed, or is about to be.
#[inline(always)]
fn account_live(key: &QueueKey, task: Task) {
    let flags: u32 = field!(task.0, task_flags);
    if flags & PF_EXITING == 0 {
        account(key, task, 0);
    }
}

/// Adds what is new in the scheduler's account. Less than `least_ns` goes only to the cgroup.
#[inline(never)]
fn account(waiter: &QueueKey, task: Task, least_ns: u64) {
    let now: [u64; 2] = [field!(task.0, task_runtime), field!(task.0, task_run_delay)];
    let before = match entry(&ACCOUNTED, &task.0) {
        Some(accounted) => core::mem::replace(accounted, now),
        None if ACCOUNTED.insert(task.0, now, 0).is_err() => {
            return count_error(error_counter::LOST_DELAY);
        }
        None => {
            let start_ns: u64 = field!(task.0, task_start);
            if start_ns < bytemuck::cast(config!(accounts_since_ns)) {
                return;
            }
            [0, 0]
        }
    };
    let run_ns = now[0].saturating_sub(before[0]);
    let wait_ns = now[1].saturating_sub(before[1]);
    let key = QueueKey {
        cgroup: waiter.cgroup,
        pid: if now[0] + now[1] < least_ns {
            0
        } else {
            waiter.pid
        },
        ..QueueKey::zeroed()
    };
    if let Some(sums) = sums_of(&key) {
        add(&mut sums.run_ns, run_ns);
        add(&mut sums.wait_ns, wait_ns);
    }
}

#[inline(always)]
fn sums_of(key: &QueueKey) -> Option<&'static mut QueueSums> {
    let sums = entry(&QUEUE_SUMS, key).or_else(|| {
        // If another CPU has been quicker, its entry will do.
        let _ = QUEUE_SUMS.insert(key, QueueSums::zeroed(), BPF_NOEXIST.into());
        entry(&QUEUE_SUMS, key)
    });
    if sums.is_none() {
        count_error(error_counter::LOST_DELAY);
    }
    sums
}

#[inline(always)]
fn add(sum: &mut u64, amount: u64) {
    // SAFETY: it is a counter in a map, which all CPUs share.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(sum, amount) };
}
