//! Times each stay of a thread off the CPU, and reports the long ones.
//!
//! A thread's memory can be read only as it leaves the CPU, when the length of the wait is still
//! unknown. So its user frames are kept here, and short waits never reach user space. A stack that
//! is too deep to keep, or that has to be copied, goes ahead in a record of its own.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated::bpf_get_current_task_btf;
use aya_ebpf::macros::{btf_tracepoint, map, raw_tracepoint};
use aya_ebpf::maps::{HashMap, PerCpuArray};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use caliper_common::config::{MAX_SAMPLERS, MAX_THREADS, Window, cookie, slot, window};
use caliper_common::detail::OffCpu;
use caliper_common::record::{MAX_KERNEL_FRAMES, Sample, flag, kind};
use caliper_common::statistics::{Outcome, SampleStatistics, error_counter};
use caliper_common::status::StackStatus;

use crate::kernel::{header, now_ns, read_into, read_volatile};
use crate::maps::{STATISTICS, WINDOWS, count_error, entry, own_slot};
use crate::runtime;
use crate::schedule::state;
use crate::scratch::{SCRATCH, Scratch, submit};
use crate::stack::{capture_kernel, capture_saved};
use crate::target::identify;
use crate::task::Task;
use crate::task_iterator::IteratorContext;
use crate::user::{Current, Other, User};
use crate::waker;

/// As many as leave an entry within 2 KiB, which is one of the allocator's sizes.
const KEPT_FRAMES: usize = 208;

#[repr(C)]
struct Waiting {
    /// Its `start_ns` is 0 while the thread runs.
    detail: OffCpu,
    /// 0 until then.
    woken_ns: u64,
    /// Not 0 if the thread was seen to get its CPU, and nothing has been seen to wake it since.
    unwoken: u64,
    sample: Sample,
    frames: [u64; KEPT_FRAMES],
}

/// By the address of the task.
#[map]
static WAITS: HashMap<u64, Waiting> = HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

/// Where a new entry is put together: one for the tracepoint, one for the task iterator.
#[map]
static NEW_WAITS: PerCpuArray<Waiting> = PerCpuArray::with_max_entries(2, 0);

/// What one program works with.
struct ProgramState {
    window: &'static Window,
    scratch: &'static mut Scratch,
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
            statistics: own_slot(&STATISTICS, first_index + sampler)?,
        })
    }
}

#[btf_tracepoint(function = "sched_switch")]
pub fn switch_waits(context: BtfTracePointContext) -> u32 {
    let Some(mut program) = ProgramState::new(slot::SWITCH, 0) else {
        return 0;
    };
    let now = now_ns();
    end(&mut program, Other(context.arg(2)), now);

    let task = Task::current();
    // The tracepoint's own argument misses a signal or a wake-up that came at the last moment.
    let (left_as, preempted) = (task.state(), context.arg::<u8>(0) != 0);
    if left_as & state::DEAD != 0 {
        let _ = WAITS.remove(task.0);
    } else if program.window.end_ns == 0 {
        leave(&mut program, if preempted { 0 } else { left_as }, now);
    }
    0
}

/// A thread that still waits as it resumes came by a switch for which no program ran.
#[btf_tracepoint(function = "sched_exit_tp")]
pub fn resume_waits(_: BtfTracePointContext) -> u32 {
    if let Some(mut program) = ProgramState::new(slot::SWITCH, 0) {
        // SAFETY: the helper takes no argument.
        let thread = Other(unsafe { bpf_get_current_task_btf() });
        end(&mut program, thread, now_ns());
    }
    0
}

#[inline(always)]
fn leave(program: &mut ProgramState, left_as: u32, now: u64) {
    let task = Task::current();
    if identify(&mut program.scratch.record.sample, task) != Outcome::Sent {
        return;
    }
    let waiting = entry(&WAITS, &task.0).or_else(|| {
        WAITS.insert(task.0, &*own_slot(&NEW_WAITS, 0)?, 0).ok()?;
        entry(&WAITS, &task.0)
    });
    let (Some(waiting), Some(work)) = (waiting, runtime::workspace(slot::SWITCH)) else {
        return program.statistics.count(Outcome::Lost, 0);
    };
    begin(waiting, program.scratch, task, left_as, now);
    capture_saved(program.scratch, work, Current);
    keep_stack(waiting, program.scratch);
}

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn sched_waking(context: RawTracePointContext) -> u32 {
    let Some(waiting) = entry(&WAITS, &context.arg(0)) else {
        return 0;
    };
    waiting.unwoken = 0;
    if let Some(window) = WINDOWS.get(window::WAITS)
        && waiting.detail.start_ns != 0
        && waiting.woken_ns == 0
    {
        waiting.woken_ns = now_ns();
        if waiting.woken_ns - waiting.detail.start_ns >= window.weight && window.end_ns == 0 {
            waker::describe(&context, &mut waiting.detail);
        }
    }
    0
}

/// Begins the waits that are under way when the window opens, and ends those that outlast it.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn iterate_waits(context: &IteratorContext) -> u32 {
    let (Some(thread), Some(mut program), Some(waiting), Some(work)) = (
        context.thread(),
        ProgramState::new(slot::WAITS, MAX_SAMPLERS),
        own_slot(&NEW_WAITS, 1),
        runtime::workspace(slot::WAITS),
    ) else {
        return 0;
    };
    let task = thread.task();
    if program.window.end_ns != 0 {
        program.scratch.record.sample.flags = 0;
        if WAITS.get_ptr(task.0).is_some() {
            end(&mut program, thread, now_ns());
            context.acknowledge(program.scratch);
        }
        return 0;
    }
    let switches = task.switches();
    if !task.is_waiting()
        || WAITS.get_ptr(task.0).is_some()
        || identify(&mut program.scratch.record.sample, task) != Outcome::Sent
    {
        return 0;
    }
    program.scratch.record.sample.flags |= flag::CLIPPED;
    begin(
        waiting,
        program.scratch,
        task,
        task.state(),
        program.window.start_ns,
    );
    capture_saved(program.scratch, work, thread);
    // If it has run, the tracepoint has seen to it.
    if !task.has_run_since(switches) {
        keep_stack(waiting, program.scratch);
        let inserted = WAITS.insert(task.0, &*waiting, BPF_NOEXIST.into());
        if inserted.is_err() && WAITS.get_ptr(task.0).is_none() {
            program.statistics.count(Outcome::Lost, 0);
        }
    }
    context.acknowledge(program.scratch);
    0
}

#[inline(always)]
fn begin(waiting: &mut Waiting, scratch: &mut Scratch, task: Task, left_as: u32, start_ns: u64) {
    waiting.detail.cpu = task.cpu().into();
    waiting.detail.waker_pid = 0;
    waiting.detail.waker_frames[0] = 0;
    waiting.detail.start_ns = start_ns;
    waiting.woken_ns = if state::is_runnable(left_as) {
        start_ns
    } else {
        0
    };
    scratch.record.reset();
    if task.waits_for_io() {
        scratch.record.sample.flags |= flag::IO_WAIT;
    }
}

#[inline(never)]
fn keep_stack(waiting: &mut Waiting, scratch: &mut Scratch) {
    let sample = &mut scratch.record.sample;
    let words = usize::from(sample.user_frames) + usize::from(sample.runtime_words);
    if sample.flags & (flag::COPIED | flag::RUNTIME_AHEAD) != 0 || words > KEPT_FRAMES {
        sample.flags |= flag::BEGUN;
        if submit(scratch) {
            waiting.detail.begun_ns = scratch.record.sample.header.time_ns;
            read_into(&mut waiting.sample, &raw const scratch.record.sample as u64);
            waiting.sample.flags &= !(flag::COPIED | flag::RUNTIME_AHEAD | flag::BEGUN);
            waiting.sample.flags |= flag::CONTINUED;
            waiting.sample.user_frames = 0;
            waiting.sample.runtime_words = 0;
            return;
        }
        scratch.record.sample.flags &= !flag::BEGUN;
        scratch.keep_leaf(StackStatus::CopyTruncated);
    }
    read_into(&mut waiting.sample, &raw const scratch.record.sample as u64);
    read_into(&mut waiting.frames, &raw const scratch.record.frames as u64);
}

/// A wait has two parts: until the thread is woken, and from then until it has a CPU.
#[inline(never)]
fn end(program: &mut ProgramState, thread: Other, now: u64) {
    let task = thread.task();
    let Some(waiting) = entry(&WAITS, &task.0) else {
        return;
    };
    let closed_ns = read_volatile(&program.window.end_ns);
    // The task iterator and the tracepoint may both come for it. Nothing is added to a closed window, so
    // the memory of the entry stays as it is.
    if closed_ns != 0 && WAITS.remove(task.0).is_err() {
        return;
    }
    let (start_ns, end_ns) = (
        waiting.detail.start_ns,
        if closed_ns == 0 { now } else { closed_ns },
    );
    if start_ns == 0 || start_ns >= end_ns {
        waiting.detail.start_ns = 0;
        return;
    }
    let woken_ns = match waiting.woken_ns {
        0 if !state::is_runnable(task.state()) => end_ns,
        // It was woken on its way out.
        0 if waiting.unwoken == 0 => start_ns,
        0 => {
            count_error(error_counter::UNSEEN_WAKE_UP);
            end_ns
        }
        time_ns => time_ns.max(start_ns).min(end_ns),
    };
    waiting.unwoken = 1;
    let (early, late) = (
        waiting.sample.flags & flag::CLIPPED,
        if closed_ns == 0 { 0 } else { flag::CLIPPED },
    );
    let blocked = flag::BLOCKED | early | if woken_ns == end_ns { late } else { 0 };
    report(program, waiting, thread, blocked, woken_ns - start_ns);
    waiting.detail.start_ns = woken_ns;
    let runnable = flag::RUNNABLE | late | if woken_ns == start_ns { early } else { 0 };
    report(program, waiting, thread, runnable, end_ns - woken_ns);
    waiting.detail.start_ns = 0;
}

#[inline(never)]
fn report(
    program: &mut ProgramState,
    waiting: &Waiting,
    thread: Other,
    flags: u16,
    length_ns: u64,
) {
    if length_ns == 0 {
        return;
    }
    if length_ns < program.window.weight {
        return program.statistics.count(Outcome::Filtered, length_ns);
    }
    let scratch = &mut *program.scratch;
    read_into(&mut scratch.record.sample, &raw const waiting.sample as u64);
    capture_kernel(scratch, thread);
    let record = &mut scratch.record;
    record.sample.header = header(kind::SAMPLE);
    record.sample.flags = record.sample.flags & !flag::CLIPPED | flags;
    record.sample.sampler = (program.window.cookie & cookie::SAMPLER_MASK) as u8;
    record.sample.weight = length_ns;
    let index = usize::from(read_volatile(&record.sample.kernel_frames)).min(MAX_KERNEL_FRAMES);
    if let Some(frames) = record.frames[index..].first_chunk_mut::<KEPT_FRAMES>() {
        read_into(frames, &raw const waiting.frames as u64);
    }
    record.attach(&waiting.detail);
    let outcome = if submit(scratch) {
        Outcome::Sent
    } else {
        Outcome::Lost
    };
    program.statistics.count(outcome, length_ns);
}
