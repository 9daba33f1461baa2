//! Surviving what malformed input does to Polars.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};
use caliper_base::error::FAILED;

/// Polars panics on some malformed input. This turns that into an error, and prints nothing.
pub fn contained<T, E: Into<anyhow::Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !EXPECTED.get() {
                report(info);
            }
        }));
    });
    let before = EXPECTED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTED.set(before);
    outcome
        .map_err(|_| anyhow!("Polars cannot make sense of it"))?
        .map_err(Into::into)
}

/// A forged Parquet file can make Polars ask for more memory than there is, which aborts and cannot
/// be caught. If `work` aborts, Caliper still ends with `message` and its own exit status.
pub fn with_abort_message<T>(message: &str, work: impl FnOnce() -> T) -> T {
    thread_local!(static MESSAGE: Cell<Option<*const str>> = const { Cell::new(None) });
    static HANDLER: Once = Once::new();

    extern "C" fn on_abort(_: libc::c_int) {
        if let Some(message) = MESSAGE.get() {
            // SAFETY: the message outlives its place in `MESSAGE`, and both calls are signal-safe.
            unsafe {
                libc::write(libc::STDERR_FILENO, message.cast(), (&*message).len());
                libc::_exit(FAILED.into());
            }
        }
        // SAFETY: signal-safe. The signal is delivered again on return, and ends the process.
        unsafe {
            libc::signal(libc::SIGABRT, libc::SIG_DFL);
            libc::raise(libc::SIGABRT);
        }
    }

    struct Restore(Option<*const str>);

    impl Drop for Restore {
        fn drop(&mut self) {
            MESSAGE.set(self.0);
        }
    }

    HANDLER.call_once(|| {
        // SAFETY: the handler reads a thread-local that needs no set-up, and makes signal-safe calls.
        unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t) };
    });
    let _restore = Restore(MESSAGE.replace(Some(message)));
    work()
}
