//! A thread that has made a timed call, and its time off the CPU since then.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::{Pod, Zeroable};
use caliper_common::config::MAX_THREADS;
use caliper_common::latency::SlowCall;
use caliper_common::wait::Absence;

use crate::kernel::now_ns;
use crate::maps::entry;
use crate::schedule::state;
use crate::task::Task;

/// A call that is under way, with its thread's times off the CPU as it began.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    pub start_ns: u64,
    /// The address of the thread, or 0 if that may not run the call from start to end.
    pub task: u64,
    pub blocked_ns: u64,
    pub runnable_ns: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Thread {
    absence: Absence,
    pub blocked_ns: u64,
    pub runnable_ns: u64,
    /// The timed system call that it is in, and one more than its site, or 0.
    pub system_call: Call,
    pub system_call_site: u64,
    pub slow_call: SlowCall,
}

/// By the address of the task.
#[map]
static CALLING_THREADS: HashMap<u64, Thread> =
    HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

// SAFETY: it is plain data.
static NEW_THREAD: Thread = unsafe { core::mem::zeroed() };

impl Thread {
    #[inline(always)]
    pub fn current() -> Option<&'static mut Self> {
        entry(&CALLING_THREADS, &Task::current().0)
    }

    #[inline(always)]
    pub fn current_or_new() -> Option<&'static mut Self> {
        Self::current().or_else(|| {
            #[expect(
                clippy::needless_borrows_for_generic_args,
                reason = "the stack has no room for a copy"
            )]
            let _ = CALLING_THREADS.insert(Task::current().0, &NEW_THREAD, 0);
            Self::current()
        })
    }

    #[inline(always)]
    fn arrive(&mut self) {
        let (absence, now) = (&mut self.absence, now_ns());
        if (1..now).contains(&absence.start_ns) {
            absence.settle(now, true);
            self.blocked_ns += absence.woken_ns - absence.start_ns;
            self.runnable_ns += now - absence.woken_ns;
        }
        absence.start_ns = 0;
    }
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn switch_calls(context: RawTracePointContext) -> u32 {
    if let Some(next) = entry(&CALLING_THREADS, &context.arg(2)) {
        next.arrive();
    }
    if let Some(thread) = Thread::current() {
        let (left_as, preempted) = (Task::typed().state(), context.arg::<u8>(0) != 0);
        if left_as & state::DEAD != 0 {
            let _ = CALLING_THREADS.remove(Task::current().0);
        } else {
            (thread.absence).begin(now_ns(), preempted || state::is_runnable(left_as));
        }
    }
    0
}

/// A thread that is still away as it resumes came by a switch for which no program ran.
#[raw_tracepoint(tracepoint = "sched_exit_tp")]
pub fn resume_calls(_: RawTracePointContext) -> u32 {
    if let Some(thread) = Thread::current().filter(|thread| thread.absence.start_ns != 0) {
        thread.arrive();
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn wake_calls(context: RawTracePointContext) -> u32 {
    if let Some(thread) = entry(&CALLING_THREADS, &context.arg(0))
        && thread.absence.note_wake_up()
    {
        thread.absence.woken_ns = now_ns();
    }
    0
}
