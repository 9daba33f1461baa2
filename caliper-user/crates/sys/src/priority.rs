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
    shorten_time_slice();
    "normal"
}

/// From Linux 6.12 on, a thread with a shorter slice than the running one's takes its CPU on waking.
fn shorten_time_slice() {
    const SHORTEST_NS: u64 = 100_000;
    // SAFETY: the structure holds only integers.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&attributes) as u32;
    // SAFETY: the kernel touches only that many bytes, and 0 is the calling thread.
    unsafe {
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SHORTEST_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
