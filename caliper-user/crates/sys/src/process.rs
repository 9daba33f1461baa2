//! Watching and signalling processes without being misled by a reused PID.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::time::{TimeVal, TimeValLike};

use super::{procfs, ptrace};

/// What `/proc/ID/status` says of the process that a thread belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub pid: u32,
    pub parent: u32,
    /// All its threads have ended. A process whose first thread alone has ended also shows as a zombie.
    pub has_exited: bool,
}

impl Status {
    pub fn of(id: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{id}/status")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(name))
                .map(str::trim)
        };
        Some(Self {
            pid: field("Tgid:")?.parse().ok()?,
            parent: field("PPid:")?.parse().ok()?,
            has_exited: field("State:")?.starts_with(['Z', 'X']) && field("Threads:")? == "1",
        })
    }
}

/// A descriptor that stays with one process for good.
#[derive(Debug)]
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(pid: u32) -> io::Result<Self> {
        // SAFETY: the call takes only integers.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
        // SAFETY: the descriptor is new and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    pub fn has_exited(&self) -> bool {
        let exit = PollFd::new(self.0.as_fd(), PollFlags::POLLIN);
        poll(&mut [exit], PollTimeout::ZERO) == Ok(1)
    }

    /// Does nothing if the process is gone, or not ours to signal.
    pub fn signal(&self, signal: Signal) {
        let fd = self.0.as_raw_fd();
        let no_info = std::ptr::null::<libc::siginfo_t>();
        // SAFETY: the descriptor is open, and the kernel accepts a null `siginfo`.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal as i32, no_info, 0) };
    }
}

/// The running descendants of `ancestor`, as (PID, parent), without `spared` and all below those.
pub fn descendants(ancestor: u32, spared: &[u32]) -> Vec<(u32, u32)> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for status in procfs::pids().into_iter().filter_map(Status::of) {
        if !status.has_exited && !spared.contains(&status.pid) {
            children.entry(status.parent).or_default().push(status.pid);
        }
    }
    let mut found = Vec::new();
    let mut pending = vec![ancestor];
    while let Some(parent) = pending.pop() {
        for pid in children.remove(&parent).unwrap_or_default() {
            found.push((pid, parent));
            pending.push(pid);
        }
    }
    found
}

/// Collects one child that has ended, if there is one: its PID, and its status as a shell gives it.
/// The children of other threads are left to those. Adopted orphans go to the first thread.
pub fn reap() -> Option<(u32, i32)> {
    let flags = libc::WNOHANG | libc::__WNOTHREAD;
    // The stop of a child that another of our threads traces would be reported here too.
    let is_end =
        |&(_, code, _): &(u32, i32, i32)| code != libc::CLD_TRAPPED && code != libc::CLD_STOPPED;
    let (pid, ..) = ptrace::peek(flags | libc::WEXITED).filter(is_end)?;
    let mut status = 0;
    // SAFETY: it writes one integer. nix's wrapper would lose a child that a real-time signal killed.
    let pid = unsafe { libc::waitpid(pid as i32, &mut status, flags) };
    (pid > 0).then_some((pid as u32, shell_status(status as u32)))
}

/// A status from `wait` as a shell gives it: 128+N for signal N.
pub fn shell_status(wait_status: u32) -> i32 {
    let (signal, code) = (wait_status & 0x7f, wait_status >> 8 & 0xff);
    (if signal == 0 { code } else { 128 + signal }) as i32
}

/// In user code and in the kernel, of the children that have been collected.
pub fn children_cpu_ns() -> [u64; 2] {
    let in_ns = |time: TimeVal| time.num_nanoseconds() as u64;
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
    usage.map_or([0; 2], |of| [of.user_time(), of.system_time()].map(in_ns))
}

/// The head of a thread's list of robust locks, which glibc keeps in the thread's own data.
pub fn robust_list(tid: u32) -> Option<u64> {
    let (mut head, mut size) = (0u64, 0usize);
    // SAFETY: the kernel writes one word to each.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut size) };
    (result == 0 && head != 0).then_some(head)
}
