//! Scheduling priority of the calling thread.

/// Lets this thread run ahead of ordinary ones as far as our rights allow, and says how far that is.
pub fn set_realtime_priority() -> &'static str {
    let lowest_real_time = libc::sched_param { sched_priority: 1 };
    let policy = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK;
    // SAFETY: the parameter is valid, and 0 is the calling thread.
    if unsafe { libc::sched_setscheduler(0, policy, &lowest_real_time) } == 0 {
        return "real-time";
    }
    // SAFETY: no pointers; on Linux, 0 is the calling thread.
    if unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) } == 0 {
        return "raised";
    }
    "normal"
}
