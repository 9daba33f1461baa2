//! Times each stay of a thread off the CPU, and reports the long ones and a sample of the rest.
//!
//! A thread's stack does not change while it waits. So it is walked as the thread resumes, and only for
//! a wait that is kept. Where that cannot be done, it takes the way of [`early_stack`].

mod early_stack;
mod object;
mod thread;
mod waker;

use aya_ebpf::macros::{btf_tracepoint, map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use caliper_common::config::{MAX_SAMPLERS, Window, cookie, slot, window};
use caliper_common::statistics::{Outcome, SampleStatistics};
use caliper_common::status::StackStatus;
use caliper_common::wait::traits;

use self::object::{Argument, Detail};
use self::thread::Waiting;
use crate::kernel::{config, now_ns, read_volatile};
use crate::maps::{STATISTICS, WINDOWS, own_slot};
use crate::runtime::{self, Workspace};
use crate::schedule::state;
use crate::scratch::{SCRATCH, Scratch, submit};
use crate::stack::{capture_kernel, capture_saved};
use crate::target::identify;
use crate::task::Task;
use crate::task_iterator::IteratorContext;
use crate::user::{Current, Other, User};

/// By [`slot`].
#[map]
static WAIT_DETAILS: PerCpuArray<Detail> = PerCpuArray::with_max_entries(slot::COUNT, 0);

/// What one program works with.
struct ProgramState {
    window: &'static Window,
    scratch: &'static mut Scratch,
    detail: &'static mut Detail,
    statistics: &'static mut SampleStatistics,
}

impl ProgramState {
    #[inline(always)]
    fn new(scratch_slot: u32, first_index: u32) -> Option<Self> {
        let window = WINDOWS
            .get(window::WAITS)
            .filter(|window| window.start_ns != 0)?;
        let sampler = (window.cookie & cookie::SAMPLER_MASK) as u32;
        Some(Self {
            window,
            scratch: own_slot(&SCRATCH, scratch_slot)?,
            detail: own_slot(&WAIT_DETAILS, scratch_slot)?,
            statistics: own_slot(&STATISTICS, first_index + sampler)?,
        })
    }

    #[inline(always)]
    fn count(&mut self, outcome: Outcome) {
        let [blocked, runnable] = &self.detail.wait.parts;
        let waits = blocked.waits() + runnable.waits();
        (self.statistics).count_many(outcome, waits, blocked.weight + runnable.weight);
    }
}

#[inline(always)]
fn walks_on_resuming() -> bool {
    config!(walks_on_resuming) != 0
}

/// A runtime that shuts down frees the frames of the threads that still wait.
#[inline(always)]
fn walks_early(pid: u32) -> bool {
    !walks_on_resuming() || runtime::has_any(pid)
}

#[btf_tracepoint(function = "sched_switch")]
pub fn switch_waits(context: BtfTracePointContext) -> u32 {
    let Some(mut program) = ProgramState::new(slot::SWITCH, 0) else {
        return 0;
    };
    let next = Other(context.arg(2));
    if !walks_on_resuming() && end(&mut program, next.task()) && restore(&mut program, next) {
        send(&mut program, next);
    }
    // The tracepoint's own argument misses a signal or a wake-up that came at the last moment.
    let (left_as, preempted) = (Task::typed().state(), context.arg::<u8>(0) != 0);
    if left_as & state::DEAD != 0 {
        thread::forget(Task::current());
        early_stack::forget(Task::current());
    } else if program.window.end_ns == 0 {
        leave(&mut program, if preempted { 0 } else { left_as });
    }
    0
}

#[inline(always)]
fn leave(program: &mut ProgramState, left_as: u32) {
    let (task, sample) = (Task::current(), &mut program.scratch.record.sample);
    let known = Waiting::of(task);
    let mut is_early = known.as_ref().is_none_or(|known| walks_early(known.pid));
    // Otherwise, whether it is still measured can be left to the end of a wait that is kept.
    if is_early {
        if identify(sample, Task::typed()) != Outcome::Sent {
            return;
        }
        is_early = walks_early(sample.image.pid);
    }
    let Some(waiting) = known.or_else(|| Waiting::add(task)) else {
        return program.statistics.count(Outcome::Lost, 0);
    };
    if waiting.absence.start_ns != 0 {
        program.statistics.count(Outcome::Missed, 0);
    }
    waiting.begin(now_ns(), left_as, Task::typed().cpu());
    if is_early && let Some(work) = runtime::workspace(slot::SWITCH) {
        waiting.traits |= traits::WALKED_EARLY;
        program.scratch.record.reset();
        capture_saved(program.scratch, work, Current);
        early_stack::keep(program.scratch, Current);
    }
}

#[btf_tracepoint(function = "sched_exit_tp")]
pub fn resume_waits(_: BtfTracePointContext) -> u32 {
    if let Some(mut program) = ProgramState::new(slot::SWITCH, 0)
        && end(&mut program, Task::current())
        && let Some(work) = runtime::workspace(slot::SWITCH)
        && take_stack(&mut program, work, Current)
    {
        send(&mut program, Current);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn sched_waking(context: RawTracePointContext) -> u32 {
    if let (Some(waiting), Some(window)) = (
        Waiting::of(Task(context.arg(0))),
        WINDOWS.get(window::WAITS),
    ) && waiting.wake(window)
    {
        waker::announce(&context, waiting);
    }
    0
}

/// Begins the waits that are under way when the window opens, and ends those that outlast it.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn iterate_waits(context: &IteratorContext) -> u32 {
    let (Some(thread), Some(mut program), Some(work)) = (
        context.thread(),
        ProgramState::new(slot::WAITS, MAX_SAMPLERS),
        runtime::workspace(slot::WAITS),
    ) else {
        return 0;
    };
    let (task, switches) = (thread.task(), thread.typed().switches());
    program.scratch.record.sample.flags = 0;
    if program.window.end_ns != 0 {
        if Waiting::of(task).is_none() {
            return 0;
        }
        if end(&mut program, task) && take_stack(&mut program, work, thread) {
            if !was_walked_early(&program) && task.has_run_since(switches) {
                program.scratch.keep_leaf(StackStatus::ThreadMoved);
            }
            send(&mut program, thread);
        }
    } else if !task.is_waiting()
        || Waiting::of(task).is_some()
        || identify(&mut program.scratch.record.sample, task) != Outcome::Sent
    {
        return 0;
    } else {
        let is_early = walks_early(program.scratch.record.sample.image.pid);
        if is_early {
            program.scratch.record.reset();
            capture_saved(program.scratch, work, thread);
        }
        // If it has run, the tracepoint has seen to it.
        if !task.has_run_since(switches) {
            if is_early {
                early_stack::keep(program.scratch, thread);
            }
            let more_traits = u32::from(is_early) * traits::WALKED_EARLY;
            if !Waiting::add_waiting(task, program.window.start_ns, more_traits) {
                program.statistics.count(Outcome::Lost, 0);
            }
        }
    }
    context.acknowledge(program.scratch);
    0
}

/// Gives whether a wait has ended that is to be sent.
#[inline(never)]
fn end(program: &mut ProgramState, task: Task) -> bool {
    let Some(waiting) = Waiting::of(task) else {
        return false;
    };
    let closed_ns = read_volatile(&program.window.end_ns);
    // The task iterator and the tracepoint may both come for it. Nothing is added to a closed window, so
    // the memory of the entry stays as it is.
    if (closed_ns != 0 && !thread::forget(task)) || waiting.absence.start_ns == 0 {
        return false;
    }
    let end_ns = if closed_ns == 0 { now_ns() } else { closed_ns };
    let wait = &mut program.detail.wait;
    if !waiting.end(task, end_ns, program.window.weight, wait) {
        return false;
    }
    if closed_ns != 0 {
        wait.traits |= traits::ENDED_AFTER_RUN;
    }
    for part in &wait.parts {
        if config!(samples_short_waits) == 0 && part.weight == 0 && part.length_ns != 0 {
            program.statistics.count(Outcome::Filtered, part.length_ns);
        }
    }
    wait.parts[0].weight | wait.parts[1].weight != 0
}

#[inline(always)]
fn was_walked_early(program: &ProgramState) -> bool {
    !walks_on_resuming() || program.detail.wait.traits & traits::WALKED_EARLY != 0
}

/// Gives false if the wait cannot be sent after all.
#[inline(always)]
fn take_stack(program: &mut ProgramState, work: &mut Workspace, thread: impl User) -> bool {
    if was_walked_early(program) {
        return restore(program, thread);
    }
    if identify(&mut program.scratch.record.sample, thread.typed()) != Outcome::Sent {
        program.count(Outcome::Filtered);
        thread::forget(thread.task());
        return false;
    }
    program.scratch.record.reset();
    capture_kernel(program.scratch, thread);
    capture_saved(program.scratch, work, thread);
    program.detail.argument = Argument::of(program.scratch, thread);
    true
}

#[inline(always)]
fn restore(program: &mut ProgramState, thread: impl User) -> bool {
    let is_restored = early_stack::restore(program.scratch, program.detail, thread);
    if !is_restored {
        program.count(Outcome::Lost);
    }
    is_restored
}

#[inline(never)]
fn send(program: &mut ProgramState, thread: impl User) {
    if thread.task().waits_for_io() {
        program.detail.wait.traits |= traits::FOR_IO;
    }
    if thread.task().is_killed() {
        program.detail.wait.traits |= traits::KILLED;
    }
    object::describe(program.detail, thread.task());
    let record = &mut program.scratch.record;
    record.sample.sampler = (program.window.cookie & cookie::SAMPLER_MASK) as u8;
    record.attach(&program.detail.wait);
    if submit(program.scratch) {
        program.count(Outcome::Sent);
    } else {
        program.count(Outcome::Lost);
    }
}
