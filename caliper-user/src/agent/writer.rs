//! Encodes intervals and puts them in the outbox. While the disk refuses them, they wait in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_database::store::Interval;
use caliper_database::store::layout::FileName;
use caliper_database::store::{Outbox, Store, is_remote};
use caliper_model::Note;
use caliper_sys::user::as_invoker;
use log::Level;
use serde_json::json;

use super::journal;
use super::settings::Settings;
use super::status::Status;
use super::uploader::Uploader;

pub struct IntervalWriter {
    session: u64,
    outbox: Arc<Outbox>,
    uploader: Uploader,
    status: Arc<Status>,
    held: VecDeque<(FileName, [Vec<u8>; 3])>,
    most_held_bytes: usize,
    /// For the next interval, which is all that can still tell of those that are missing.
    note: Option<Note>,
}

impl IntervalWriter {
    pub fn open(settings: &Settings, status: Arc<Status>) -> Result<Self> {
        let (folder, most_bytes) = if is_remote(&settings.store) {
            (&settings.spool, settings.max_spool)
        } else {
            (&settings.store, u64::MAX)
        };
        let store = as_invoker(|| Store::create(&settings.store, &settings.access))?;
        let outbox = Arc::new(as_invoker(|| {
            Outbox::open(folder, &settings.host, most_bytes)
        })?);
        status.update(|figures| figures.backlog = outbox.backlog());
        Ok(Self {
            session: rand::random(),
            uploader: Uploader::start(store, outbox.clone(), settings, status.clone())?,
            outbox,
            status,
            held: VecDeque::new(),
            most_held_bytes: settings.continuous.share(16),
            note: None,
        })
    }

    pub fn write(&mut self, interval: Result<Interval>) {
        let encoded = interval.and_then(|interval| {
            let name = FileName::of_interval(self.session, interval.number, interval.time());
            Ok((name, interval.encode()?))
        });
        match encoded {
            Ok(encoded) => self.held.push_back(encoded),
            Err(error) => self.count_dropped(None, &format!("{error:#}")),
        }
        if let Err(error) = self.flush() {
            journal::record_error("write_failed", &error);
        }
        let bytes = |held: &VecDeque<(_, [Vec<u8>; 3])>| -> usize {
            held.iter().flat_map(|(_, files)| files).map(Vec::len).sum()
        };
        while self.held.len() > 1 && bytes(&self.held) > self.most_held_bytes {
            let name = self.held.pop_front().map(|(name, _)| name);
            self.count_dropped(
                name,
                "the disk took none, and their share of --max-memory was full",
            );
        }
        self.status.update(|figures| {
            figures.held = self.held.len();
            figures.backlog = self.outbox.backlog();
        });
        self.uploader.wake();
    }

    fn flush(&mut self) -> Result<()> {
        while let Some((name, files)) = self.held.front() {
            let added = as_invoker(|| self.outbox.add(*name, files));
            self.status.update(|figures| figures.write.note(&added));
            for name in added? {
                self.count_dropped(Some(name), "the spool had reached --max-spool");
            }
            self.held.pop_front();
        }
        Ok(())
    }

    fn count_dropped(&mut self, name: Option<FileName>, why: &str) {
        let total = self.status.update(|figures| {
            figures.dropped += 1;
            figures.dropped
        });
        let details = json!({ "file": name.map(|name| name.to_string()), "dropped": total });
        let message = format!("an interval was dropped: {why}");
        journal::record(Level::Error, "interval_dropped", &message, details);
        let message = format!("intervals are missing ({total} since the agent started): {why}");
        self.note = Some(Note::warning("intervals_dropped", message));
    }

    pub fn take_note(&mut self) -> Option<Note> {
        self.note.take()
    }

    /// Whether no later interval could be stored. [`Self::finish`] then says why.
    pub fn has_failed(&self) -> bool {
        self.uploader.has_ended() || !self.held.is_empty() && self.outbox.is_gone()
    }

    /// Fails if an interval is on no disk.
    pub fn finish(mut self) -> Result<()> {
        let flushed = self.flush();
        self.uploader.finish()?;
        if let (waiting @ 1.., bytes) = self.outbox.backlog() {
            let message = "intervals wait on the disk, for the next start of the agent";
            let details = json!({ "intervals": waiting, "bytes": bytes });
            journal::record(Level::Warn, "left_waiting", message, details);
        }
        match flushed {
            Err(_) if self.outbox.is_gone() => Err(failure(
                "the agent's folder has been deleted",
                "start the agent again, which makes a new one",
            )),
            other => {
                other.map_err(|error| error.context(format!("intervals lost: {}", self.held.len())))
            }
        }
    }
}
