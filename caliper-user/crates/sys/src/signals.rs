//! Signals as events to read, and the signal state that Caliper was started with.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigHandler::{SigDfl, SigIgn};
use nix::sys::signal::{self, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor can see how it was.
#[used]
// SAFETY: the section holds pointers to functions of this type, and this one only reads a disposition.
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(Signal::SIGPIPE), Ordering::Relaxed);
    }
    note
};

pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(signal: Signal, ignored: bool) {
    let handler = if ignored { SigIgn } else { SigDfl };
    // SAFETY: neither disposition runs any code of ours.
    let _ = unsafe { signal::signal(signal, handler) };
}

/// For signals that have no handler.
pub fn while_ignoring<const N: usize, T>(signals: [Signal; N], work: impl FnOnce() -> T) -> T {
    let before = signals.map(|signal| (signal, is_ignored(signal)));
    signals.iter().for_each(|&signal| set_ignored(signal, true));
    let outcome = work();
    before
        .iter()
        .for_each(|&(signal, was)| set_ignored(signal, was));
    outcome
}

#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: Signal,
    /// The sending process. `None` for the kernel, which speaks for the terminal.
    pub sender: Option<u32>,
}

/// Holds signals back for [`next`](Self::next) until it is dropped. It must be made before any
/// thread starts, so that all of them inherit the mask.
pub struct Signals {
    fd: SignalFd,
    original_mask: SigSet,
    child_was_ignored: bool,
    asked_to_end: Cell<Option<Signal>>,
}

impl Signals {
    pub fn hold(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let set: SigSet = signals.into_iter().collect();
        let held = Self {
            fd: SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            original_mask: set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            child_was_ignored: is_ignored(Signal::SIGCHLD),
            asked_to_end: Cell::new(None),
        };
        // While SIGCHLD is ignored, the kernel throws exit statuses away.
        set_ignored(Signal::SIGCHLD, false);
        Ok(held)
    }

    pub fn next(&self, timeout: Duration) -> Option<Received> {
        let timeout =
            PollTimeout::try_from(timeout + Duration::from_micros(999)).unwrap_or(PollTimeout::MAX);
        let pending = PollFd::new(self.fd.as_fd(), PollFlags::POLLIN);
        poll(&mut [pending], timeout).ok()?;
        let info = self.fd.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        let sender = (info.ssi_code != libc::SI_KERNEL).then_some(info.ssi_pid);
        if matches!(signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP)
            && (sender.is_some() || !is_ignored(signal))
        {
            self.asked_to_end.set(Some(signal));
        }
        Some(Received { signal, sender })
    }

    /// The last SIGINT, SIGTERM or SIGHUP so far. It uses up the signals that are waiting.
    pub fn asked_to_end(&self) -> Option<Signal> {
        while self.next(Duration::ZERO).is_some() {}
        self.asked_to_end.get()
    }

    /// Lets a held signal have its usual effect, such as stopping the process until it is continued.
    pub fn deliver(&self, signal: Signal) {
        let set = SigSet::from(signal);
        let _ = signal::raise(signal)
            .and_then(|()| set.thread_unblock())
            .and_then(|()| set.thread_block());
    }

    /// Puts back all that Caliper changed, in a child that is about to exec. It is async-signal-safe.
    pub fn restore_for_exec(&self) {
        set_ignored(Signal::SIGPIPE, PIPE_WAS_IGNORED.load(Ordering::Relaxed));
        set_ignored(Signal::SIGCHLD, self.child_was_ignored);
        let _ = self.original_mask.thread_set_mask();
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // Those that came while the run was being saved have had their wish.
        while let Ok(Some(_)) = self.fd.read_signal() {}
        let _ = self.original_mask.thread_set_mask();
    }
}
