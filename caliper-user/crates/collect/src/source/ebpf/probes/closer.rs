//! Closing a link takes its probes out at once, and then waits for the kernel's readers.

use std::os::fd::OwnedFd;
use std::thread::JoinHandle;

use caliper_base::threads;

const MOST_CLOSING: usize = 128;

/// Closes links on threads of their own.
#[derive(Default)]
pub struct Closer(Vec<JoinHandle<()>>);

impl Closer {
    /// The last goes first.
    pub fn close_all(&mut self, links: Vec<OwnedFd>) {
        if links.is_empty() {
            return;
        }
        self.0.retain(|thread| !thread.is_finished());
        if self.0.len() >= MOST_CLOSING {
            let _ = self.0.remove(0).join();
        }
        // Without a thread, they are closed right here.
        let close = move || links.into_iter().rev().for_each(drop);
        self.0.extend(threads::spawn("unlink", close));
    }

    /// Returns once all are closed.
    pub fn wait(&mut self) {
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}
