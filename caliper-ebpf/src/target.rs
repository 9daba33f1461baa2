//! Whether a thread is one of those that are measured.

use caliper_common::record::{Sample, flag, kind};
use caliper_common::statistics::Outcome;

use crate::cgroup::Cgroup;
use crate::kernel::{Pointer, config, field, header};
use crate::maps::{MEMBERS, MUTED, lookup};
use crate::task::{PF_EXITING, PF_KTHREAD, Task};

/// Says whose sample this is. Gives [`Outcome::Sent`] if it is one to send.
#[inline(never)]
pub fn identify(sample: &mut Sample, task: Task<impl Pointer>) -> Outcome {
    let host_tid: u32 = field!(task.0, task_tid);
    if host_tid == 0 {
        return Outcome::Idle;
    }
    let follows_tree = config!(follows_tree) == 1;
    let task_flags: u32 = field!(task.0, task_flags);
    let mut pid = task.pid();
    if pid == 0 || (follows_tree && lookup(&MEMBERS, &pid).is_none()) {
        let dying = (task_flags & PF_EXITING != 0).then(|| task.dying_pid());
        pid = match dying.flatten() {
            Some(pid) => pid,
            None if follows_tree => return Outcome::Filtered,
            None => return Outcome::Outside,
        };
    }
    let (cgroup, cgroup_id) = Cgroup::of(task);
    if !follows_tree && !cgroup.matches_filter() {
        return Outcome::Filtered;
    }
    sample.image = task.image(pid);
    sample.flags = 0;
    if task.is_in_execve() {
        sample.flags |= flag::IN_EXEC;
    }
    if MUTED.get_ptr(sample.image).is_some() {
        return Outcome::Filtered;
    }
    if task_flags & PF_KTHREAD != 0 {
        sample.flags |= flag::KERNEL_THREAD;
    }
    sample.header = header(kind::SAMPLE);
    sample.cgroup = cgroup_id;
    sample.main_stack = if task_flags & (PF_EXITING | PF_KTHREAD) == 0 {
        task.main_stack()
    } else {
        0
    };
    sample.tid = task.tid();
    task.read_name(&mut sample.thread_name);
    Outcome::Sent
}
