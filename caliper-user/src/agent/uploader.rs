//! The thread that moves intervals from the outbox into the store, and deletes the oldest there.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use caliper_base::threads::{join, spawn};
use caliper_database::store::{Outbox, Retention, Scope, Store, is_remote};
use caliper_sys::user::as_invoker;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use log::Level;
use serde_json::json;

use super::journal;
use super::settings::Settings;
use super::status::Status;

/// After a failure it tries again with each interval, and sooner at first.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// How long the end of the agent waits for a store that takes nothing.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Uploader {
    wake: Sender<()>,
    /// It has a message for each interval that is delivered, and is closed at the end.
    progress: Receiver<()>,
    thread: JoinHandle<()>,
}

struct Uploads {
    store: Store,
    outbox: Arc<Outbox>,
    host: String,
    retention: Option<Retention>,
    status: Arc<Status>,
    progress: Sender<()>,
}

impl Uploader {
    pub fn start(
        store: Store,
        outbox: Arc<Outbox>,
        settings: &Settings,
        status: Arc<Status>,
    ) -> Result<Self> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let (sender, progress) = crossbeam_channel::bounded(1);
        let uploads = Uploads {
            store,
            outbox,
            host: settings.host.clone(),
            retention: Retention::new(settings.limits),
            status,
            progress: sender,
        };
        let thread = spawn("uploader", move || as_invoker(|| uploads.run(&woken)))?;
        Ok(Self {
            wake,
            progress,
            thread,
        })
    }

    pub fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Has it try once more, and waits for as long as that gets somewhere.
    pub fn finish(self) -> Result<()> {
        self.wake();
        drop(self.wake);
        loop {
            match self.progress.recv_timeout(FINISH_TIMEOUT) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return join(self.thread),
            }
        }
    }
}

impl Uploads {
    fn run(mut self, woken: &Receiver<()>) {
        let mut failures = 0;
        loop {
            let delivered = self.deliver();
            self.status
                .update(|figures| figures.delivery.note(&delivered));
            let pause = match delivered {
                Ok(()) => {
                    failures = 0;
                    LONGEST_PAUSE
                }
                Err(error) => {
                    journal::record_error("delivery_failed", &error);
                    failures += 1;
                    // The agents of a fleet should not all come back at once.
                    let pause = FIRST_PAUSE.mul_f64(rand::random_range(0.5..1.0));
                    LONGEST_PAUSE.min(pause * (1 << failures.min(16)))
                }
            };
            // A full disk may be why it failed.
            if failures == 0 || !is_remote(&self.store.location) {
                self.trim();
            }
            if woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    fn deliver(&mut self) -> Result<()> {
        while let Some((name, bytes)) = self.outbox.deliver(&self.store)? {
            let waiting = self.status.update(|figures| {
                figures.stored += 1;
                figures.stored_bytes += bytes;
                figures.backlog = self.outbox.backlog();
                figures.backlog.0
            });
            let details = json!({ "file": name.to_string(), "bytes": bytes, "waiting": waiting });
            journal::record(
                Level::Info,
                "interval_stored",
                "stored an interval",
                details,
            );
            (self.retention.iter_mut())
                .for_each(|retention| retention.note(&self.host, name, bytes));
            let _ = self.progress.try_send(());
        }
        Ok(())
    }

    fn trim(&mut self) {
        let Some(retention) = &mut self.retention else {
            return;
        };
        // A bucket is a fleet's, and no agent should have to list all of it.
        let only_host = is_remote(&self.store.location).then_some(self.host.as_str());
        let freed = retention.apply(&self.store, &Scope::all(), only_host);
        self.status.update(|figures| figures.retention.note(&freed));
        match freed {
            Ok(0) => {}
            Ok(bytes) => {
                let (message, details) =
                    ("deleted the oldest intervals", json!({ "bytes": bytes }));
                journal::record(Level::Info, "intervals_expired", message, details);
            }
            Err(error) => journal::record_error("retention_failed", &error),
        }
    }
}
