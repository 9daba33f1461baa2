//! Follows a tree of processes, each of which waits at its forks and execs until it is resumed.
//!
//! All calls must come from one thread. However that ends, the kernel lets the tree go on, with any
//! signal that was on its way.

use std::io;
use std::mem::MaybeUninit;

use nix::errno::Errno;

const OPTIONS: libc::c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;
const ANY_OF_THIS_THREAD: libc::c_int = libc::WEXITED | libc::__WALL | libc::__WNOTHREAD;

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to get this signal.
    Signal(i32),
    /// Job control has stopped its process.
    Suspended,
    /// It is new, has forked, or has been continued.
    Passing,
    Exec,
    /// At the start or the end of a system call.
    SystemCall,
    /// It still has its memory.
    Exiting,
    Gone,
}

/// A system call, as it begins.
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub pc: u64,
}

fn request(request: libc::c_uint, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: each caller passes numbers, or memory that is as large as it says.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) })?;
    Ok(())
}

/// The process goes on running.
pub fn seize(pid: u32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE, pid, 0, OPTIONS as usize)
}

/// A child that has stopped or ended: its ID, the `si_code`, and the status. It stays as it is.
pub(super) fn peek(flags: libc::c_int) -> Option<(u32, i32, i32)> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: the kernel fills in the structure, or leaves it zero.
    unsafe {
        while libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), flags | libc::WNOWAIT) != 0 {
            (Errno::last() == Errno::EINTR).then_some(())?;
        }
        let info = info.assume_init();
        (info.si_pid() > 0).then(|| (info.si_pid() as u32, info.si_code, info.si_status()))
    }
}

/// Waits for a thread to stop. `None` once none is left.
pub fn next_stop() -> Option<(u32, Stop)> {
    let (tid, code, status) = peek(ANY_OF_THIS_THREAD)?;
    let stop = match (status >> 8, status & 0xff) {
        _ if code != libc::CLD_TRAPPED && code != libc::CLD_STOPPED => Stop::Gone,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Stop::Exiting,
        _ => Stop::Passing,
    };
    Some((tid, stop))
}

/// Lets a thread do what it would have done untraced. With `to_system_call` it stops again at the
/// next one. Call [`former_id`] first after an exec. The parent of one that is gone now learns of that.
pub fn resume(tid: u32, stop: Stop, to_system_call: bool) {
    let go_on = if to_system_call {
        libc::PTRACE_SYSCALL
    } else {
        libc::PTRACE_CONT
    };
    // It fails only if the thread has been killed meanwhile.
    let _ = match stop {
        Stop::Gone => return collect(tid),
        Stop::Suspended => request(libc::PTRACE_LISTEN, tid, 0, 0),
        Stop::Signal(signal) => request(go_on, tid, 0, signal as usize),
        _ => request(go_on, tid, 0, 0),
    };
}

fn collect(tid: u32) {
    let flags = libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: it writes nothing.
    unsafe { libc::waitpid(tid as i32, std::ptr::null_mut(), flags) };
}

/// Of a thread at a [`Stop::Exec`]: the ID that it had before, as it has now taken the first thread's.
pub fn former_id(tid: u32) -> u32 {
    let mut former = u64::from(tid);
    // Until the stop has been taken, the kernel may refuse any request.
    collect(tid);
    let _ = request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut former as usize);
    former as u32
}

/// Of a thread at a [`Stop::SystemCall`]. `None` at the end of the call.
pub fn system_call(tid: u32) -> Option<SystemCall> {
    const GET_SYSCALL_INFO: libc::c_uint = 0x420e;
    const ENTRY: u8 = 1;
    // The kind, the program counter, the stack pointer, the number, and the arguments.
    let mut info = [0u64; 10];
    request(
        GET_SYSCALL_INFO,
        tid,
        size_of_val(&info),
        info.as_mut_ptr() as usize,
    )
    .ok()?;
    let [kind, pc, _, number, arguments @ ..] = info;
    (kind as u8 == ENTRY).then_some(SystemCall {
        number: number as i64,
        arguments,
        pc,
    })
}
