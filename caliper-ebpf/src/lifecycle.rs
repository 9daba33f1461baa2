//! Follows the measured processes through fork, exec, exit and moves between cgroups.

use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use bytemuck::{Pod, Zeroable};
use caliper_common::record::{Lifecycle, MAX_ARGS_BYTES, MAX_PATH_BYTES, kind};
use caliper_common::statistics::error_counter;

use crate::cgroup::Cgroup;
use crate::kernel::{config, field, header, read_string, read_user, read_volatile};
use crate::maps::{MEMBERS, count_error, lookup, own_slot, send_lifecycle};
use crate::task::{DYING, Task};
use crate::{heap, run_queue, runtime};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ExecRecord {
    process: Lifecycle,
    text: [u8; MAX_PATH_BYTES + MAX_ARGS_BYTES],
}

#[map]
static EXEC_SCRATCH: PerCpuArray<ExecRecord> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn is_member(pid: u32) -> bool {
    lookup(&MEMBERS, &pid).is_some()
}

/// Starts a record, unless the process is none of the run's business.
#[inline(always)]
fn describe(record: &mut Lifecycle, kind: u32, task: Task) -> bool {
    let pid = task.pid();
    if pid == 0 || (config!(follows_tree) == 1 && !is_member(pid)) {
        return false;
    }
    let (cgroup, cgroup_id) = Cgroup::of(task);
    record.cgroup_matches = cgroup.matches_filter().into();
    if config!(follows_tree) == 0 && record.cgroup_matches == 0 && kind != kind::MOVED {
        return false;
    }
    record.header = header(kind);
    record.image = task.image(pid);
    record.cgroup = cgroup_id;
    record.main_stack = task.main_stack();
    task.read_name(&mut record.name);
    true
}

/// Adds the CPU time and peak memory of the threads that the kernel has released.
#[inline(always)]
fn add_usage(record: &mut Lifecycle, task: Task) {
    let signal: u64 = field!(task.0, task_signal);
    let released: u64 = field!(signal, signal_runtime);
    record.cpu_ns += released;
    record.max_rss_pages = field!(signal, signal_max_rss);
}

#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn sched_process_fork(context: RawTracePointContext) -> u32 {
    let (parent, child): (Task, Task) = (Task(context.arg(0)), Task(context.arg(1)));
    if !child.is_leader() {
        return 0;
    }
    let parent_pid = parent.pid();
    if config!(follows_tree) == 1 {
        let pid = child.pid();
        if !is_member(parent_pid) {
            // User space may have enrolled an earlier owner of this PID just after its exit.
            let _ = MEMBERS.remove(pid);
            return 0;
        }
        if let Err(error) = MEMBERS.insert(pid, 1, 0) {
            count_error(error_counter::UNTRACKED_PROCESS);
            debug!(&context, "cannot follow process {}: error {}", pid, error);
        }
    }
    let mut record = Lifecycle::zeroed();
    if describe(&mut record, kind::FORK, child) {
        runtime::inherit(parent_pid, record.image.pid);
        record.parent = parent.image(parent_pid);
        // A new process has no probes until user space has heard of it.
        let urgent = record.cgroup_matches == 0 || config!(probes_heap) != 0;
        send_lifecycle(bytemuck::bytes_of(&record), urgent);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn sched_process_exec(context: RawTracePointContext) -> u32 {
    let task = Task(context.arg(0));
    let Some(record) = own_slot(&EXEC_SCRATCH, 0) else {
        return 0;
    };
    if !describe(&mut record.process, kind::EXEC, task) {
        return 0;
    }
    runtime::forget(record.process.image.pid);
    debug!(&context, "process {} did an exec", record.process.image.pid);
    let (former_tid, tid): (u32, u32) = (context.arg(1), field!(task.0, task_tid));
    record.process.has_new_leader = (former_tid != tid).into();
    record.process.parent.pid = Task::<u64>(field!(task.0, task_parent)).pid();
    record.process.cpu_ns = field!(task.0, task_runtime);
    add_usage(&mut record.process, task);

    let path: u64 = field!(context.arg::<u64>(2), exec_filename);
    record.process.path_bytes = read_string(&mut record.text[..MAX_PATH_BYTES], path) as u32;
    let mm: u64 = field!(task.0, task_mm);
    let (start, end): (u64, u64) = (field!(mm, mm_arg_start), field!(mm, mm_arg_end));
    record.process.args_bytes = end.wrapping_sub(start) as u32;

    // Read back, so that the verifier sees the bounds applied to the registers in use.
    let path_bytes = (read_volatile(&record.process.path_bytes) as usize).min(MAX_PATH_BYTES);
    let wanted = read_volatile(&record.process.args_bytes).min(config!(args_bytes));
    let mut args_bytes = core::hint::black_box(wanted as usize).min(MAX_ARGS_BYTES);
    if !read_user(&mut record.text[path_bytes..][..args_bytes], start) {
        args_bytes = 0;
    }
    let length = size_of::<Lifecycle>() + path_bytes + args_bytes;
    if let Some(bytes) = bytemuck::bytes_of(record).get(..length) {
        send_lifecycle(bytes, false);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn sched_process_exit(context: RawTracePointContext) -> u32 {
    let task = Task(context.arg(0));
    run_queue::close_account(task);
    heap::forget_thread();
    let signal: u64 = field!(task.0, task_signal);
    let live_threads: u32 = field!(signal, signal_live);
    let mut record = Lifecycle::zeroed();
    if live_threads != 0 || !describe(&mut record, kind::EXIT, task) {
        return 0;
    }
    let _ = DYING.insert(task.dying_key(), record.image.pid, 0);
    let _ = MEMBERS.remove(record.image.pid);
    runtime::forget(record.image.pid);

    let leader = task.leader();
    record.wait_status = field!(signal, signal_exit_code);
    if record.wait_status == 0 {
        record.wait_status = field!(leader.0, task_exit_code);
    }
    record.cpu_ns = field!(task.0, task_runtime);
    if !task.is_leader() {
        let of_leader: u64 = field!(leader.0, task_runtime);
        record.cpu_ns += of_leader;
    }
    add_usage(&mut record, task);
    send_lifecycle(bytemuck::bytes_of(&record), false);
    0
}

/// At the exit tracepoint the scheduler's account is up to a tick old, and the teardown is still to
/// come: for a short process that is most of its time. Here the account is closed.
#[raw_tracepoint(tracepoint = "sched_process_free")]
pub fn sched_process_free(context: RawTracePointContext) -> u32 {
    let task = Task(context.arg(0));
    if task.is_leader()
        && let Some(pid) = task.dying_pid()
    {
        let _ = DYING.remove(task.dying_key());
        let mut record = Lifecycle::zeroed();
        record.header = header(kind::FREED);
        record.image = task.image(pid);
        add_usage(&mut record, task);
        send_lifecycle(bytemuck::bytes_of(&record), false);
    }
    0
}

#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
pub fn cgroup_attach_task(context: RawTracePointContext) -> u32 {
    let mut record = Lifecycle::zeroed();
    let task = Task(context.arg(2));
    if Cgroup(context.arg(0)).is_in_hierarchy() && describe(&mut record, kind::MOVED, task) {
        let parent: Task = Task(field!(task.0, task_parent));
        record.parent = parent.image(parent.pid());
        send_lifecycle(bytemuck::bytes_of(&record), true);
    }
    0
}
