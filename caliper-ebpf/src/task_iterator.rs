//! Looks at the threads that are not running, from a task iterator. Such a program may sleep, so it
//! can read another process's memory, and it costs nothing at a context switch.

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated as helper;
use caliper_common::config::{MAX_SAMPLERS, cookie, slot, window};
use caliper_common::detail::OffCpu;
use caliper_common::record::flag;
use caliper_common::statistics::Outcome;
use caliper_common::status::StackStatus;

use crate::kernel::{config, field};
use crate::maps::{STATISTICS, WINDOWS, own_slot};
use crate::runtime;
use crate::schedule::state;
use crate::scratch::{SCRATCH, Scratch, submit};
use crate::stack::{capture_kernel, capture_saved};
use crate::target::identify;
use crate::task::Task;
use crate::user::{Other, User};

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct IteratorContext {
    output: *const *mut seq_file,
    task: *mut task_struct,
}

impl IteratorContext {
    /// `None` after the last one.
    #[inline(always)]
    pub fn thread(&self) -> Option<Other> {
        (!self.task.is_null()).then_some(Other(self.task))
    }

    /// Writes one byte for a thread, so that the reader of the iterator sets the pace: 1 if the
    /// stack was copied.
    #[inline(always)]
    pub fn acknowledge(&self, scratch: &Scratch) {
        let copied = u8::from(scratch.record.sample.flags & flag::COPIED != 0);
        // SAFETY: the context begins with a pointer to a struct that begins with the output.
        unsafe { helper::bpf_seq_write(*self.output, (&raw const copied).cast(), 1) };
    }
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn iterate_threads(context: &IteratorContext) -> u32 {
    let (Some(thread), Some(window), Some(scratch), Some(work)) = (
        context.thread(),
        WINDOWS.get(window::WALL_CLOCK),
        own_slot(&SCRATCH, slot::WALL_CLOCK),
        runtime::workspace(slot::WALL_CLOCK),
    ) else {
        return 0;
    };
    let sampler = window.cookie & cookie::SAMPLER_MASK;
    let Some(statistics) = own_slot(&STATISTICS, MAX_SAMPLERS + sampler as u32) else {
        return 0;
    };
    let task = thread.task();
    if identify(&mut scratch.record.sample, task) != Outcome::Sent {
        return 0;
    }
    let (switches, now) = (task.switches(), task.state());
    // A timer samples the running ones.
    if !task.is_waiting() || (state::is_runnable(now) && was_displaced(task)) {
        return 0;
    }
    scratch.record.sample.sampler = sampler as u8;
    scratch.record.sample.weight = window.weight;
    scratch.record.sample.flags |= state::flag(now);
    scratch.record.reset();
    capture_kernel(scratch, thread);
    capture_saved(scratch, work, thread);
    if task.has_run_since(switches) {
        scratch.keep_leaf(StackStatus::ThreadMoved);
    }
    let cpu = task.cpu().into();
    scratch.record.attach(&OffCpu { cpu });
    let outcome = if submit(scratch) {
        Outcome::Sent
    } else {
        Outcome::Lost
    };
    statistics.count(outcome, window.weight);
    context.acknowledge(scratch);
    0
}

/// Whether the thread lost its CPU to this very iterator, without which it would be running.
#[inline(always)]
fn was_displaced(task: Task) -> bool {
    let iterator = Task::current();
    let left_ns: u64 = field!(task.0, task_last_queued);
    let arrived_ns: u64 = field!(iterator.0, task_last_arrival);
    config!(offsets.task_last_queued) != 0 && left_ns == arrived_ns && task.cpu() == iterator.cpu()
}
