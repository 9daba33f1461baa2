//! Names the collector's frames and commits its rows, a segment at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use caliper_collect::Batch;
use caliper_database::Writer;
use caliper_model::{Counter, Micros, Note, ProcessId, Run, Segment};
use caliper_symbolize::Symbolizer;
use caliper_sys::heap;
use crossbeam_channel::Receiver;

use super::observer::Listener;

/// Twice this is the most that `kill -9` may cost.
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// When a listener first gets names, and how often after that, by the time of the events.
const FIRST_PUBLICATION: Micros = 400_000;
const PUBLICATION_INTERVAL: Micros = 1_000_000;

pub struct Ending {
    /// `None` if the collector failed.
    pub end: Option<Micros>,
    pub exit_status: Option<i32>,
    pub notes: Vec<Note>,
}

pub struct Committer {
    run: Run,
    writer: Writer,
    symbolizer: Symbolizer,
    segment: Segment,
    /// The latest of each since the last commit.
    counters: BTreeMap<(ProcessId, u8), Counter>,
    listener: Option<Box<dyn Listener>>,
    publish_at: Micros,
}

impl Committer {
    pub fn new(
        run: Run,
        symbolizer: Symbolizer,
        writer: Writer,
        listener: Option<Box<dyn Listener>>,
    ) -> Self {
        Self {
            listener,
            publish_at: run.start + FIRST_PUBLICATION,
            run,
            writer,
            symbolizer,
            segment: Segment::default(),
            counters: BTreeMap::new(),
        }
    }

    pub fn run(mut self, batches: &Receiver<Batch>, ending: &Receiver<Ending>) -> Result<()> {
        let mut committed = Instant::now();
        for batch in batches {
            self.add(batch);
            self.publish();
            if committed.elapsed() >= COMMIT_INTERVAL {
                committed = Instant::now();
                self.commit(false)?;
            }
        }
        let Ok(Ending {
            end,
            exit_status,
            notes,
        }) = ending.recv()
        else {
            return Ok(());
        };
        self.run.end = end.unwrap_or(self.run.end);
        // The run must not be lost if the user tires of waiting.
        if self.symbolizer.awaits_downloads() {
            self.commit(false)?;
        }
        self.run.finished = end.is_some();
        self.run.target.exit_status = exit_status;
        notes.into_iter().for_each(|note| self.note(note));
        self.commit(true)
    }

    fn add(&mut self, mut batch: Batch) {
        self.symbolizer.add(batch.frames, &batch.leaves);
        self.symbolizer.list(&Vec::from_iter(
            batch.listed.iter().map(|(frame, _)| *frame),
        ));
        let counters = batch.rows.counters.drain(..);
        self.counters
            .extend(counters.map(|row| ((row.process, row.event), row)));
        (batch.rows.processes).extend(batch.images.into_iter().map(|image| image.process));
        self.append(batch.rows);
        self.run.probes = batch.probes;
        self.run.heap = batch.heap;
        self.run.end = batch.time.max(self.run.start);
        self.run.events = batch.events;
        for note in batch.notes {
            match self.run.notes.iter_mut().find(|old| old.kind == note.kind) {
                Some(old) => *old = note,
                None => self.note(note),
            }
        }
    }

    fn append(&mut self, rows: Segment) {
        if let Some(listener) = &mut self.listener {
            listener.add(&rows);
        }
        self.segment.append(rows);
    }

    fn publish(&mut self) {
        let late = self.run.end - self.publish_at;
        let Some(listener) = self.listener.as_mut().filter(|_| late >= 0) else {
            return;
        };
        self.publish_at += (late / PUBLICATION_INTERVAL + 1) * PUBLICATION_INTERVAL;
        let mut names = Segment::default();
        self.symbolizer.drain_names(&mut names);
        listener.add(&names);
        listener.publish(&self.run);
        self.segment.append(names);
    }

    fn note(&mut self, note: Note) {
        if note.warning {
            log::warn!("{}", note.message);
        }
        self.run.notes.push(note);
    }

    fn commit(&mut self, last: bool) -> Result<()> {
        let mut names = Segment::default();
        for note in self.symbolizer.drain(&mut names, last) {
            self.note(note);
        }
        self.append(names);
        let mut segment = std::mem::take(&mut self.segment);
        segment
            .counters
            .extend(std::mem::take(&mut self.counters).into_values());
        self.writer.commit(&self.run, segment)?;
        heap::trim();
        Ok(())
    }
}
