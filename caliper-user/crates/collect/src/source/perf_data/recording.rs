//! An open recording: its description, and its records in the order of time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use anyhow::{Result, bail, ensure};
use caliper_model::Note;
use perf_event_open_sys::bindings as abi;

use super::features::{Features, MOST_EVENTS};
use super::header::{self, MAGIC, PIPE_HEADER_BYTES};
use super::ordering::{Entry, Ordering};
use super::stream::Stream;
use crate::source::perf_records::Record;
use crate::source::split::{Fields, split};

/// The records that perf itself writes have numbers from here on.
const ATTRIBUTES: u32 = 64;
const BUILD_ID: u32 = 67;
const END_OF_ROUND: u32 = 68;
const EVENT_UPDATE: u32 = 78;
const FEATURE: u32 = 80;
/// In an update of an event.
const NAME: u64 = 2;
/// The most records that are read ahead, in search of the first sample.
const MOST_AHEAD: usize = 1 << 18;

pub struct Input {
    pub bytes: Box<dyn BufRead + Send>,
    /// The same bytes, if they can be read in any order.
    pub file: Option<File>,
}

pub struct Recording {
    pub(super) features: Features,
    stream: Stream,
    pub(super) ordering: Ordering,
    pub(super) first_sample_ns: Option<u64>,
    /// Once it is set, records can no longer add to the events.
    is_described: bool,
    has_ended: bool,
    damage: Vec<String>,
    undecoded: u64,
}

impl Recording {
    /// Reads up to the first sample, by when a pipe has described its events.
    pub fn open(Input { mut bytes, file }: Input) -> Result<Self> {
        let mut start = [0; PIPE_HEADER_BYTES as usize];
        ensure!(
            bytes.read_exact(&mut start).is_ok(),
            "it ends inside its header"
        );
        ensure!(
            start.starts_with(MAGIC),
            "it is not one of perf's recordings"
        );
        let (mut features, mut damage, mut offset) = (Features::default(), None, PIPE_HEADER_BYTES);
        if start[MAGIC.len()..] != PIPE_HEADER_BYTES.to_le_bytes() {
            let Some(mut file) = file else {
                bail!(
                    "perf wrote it as a file, which cannot be read from a pipe or while it is gzipped"
                );
            };
            let sections = header::read(&file, file.metadata()?.len())?;
            (features, damage, offset) =
                (sections.features, sections.damage, sections.records.start);
            file.seek(io::SeekFrom::Start(offset))?;
            let records = file.take(sections.records.end.saturating_sub(offset));
            bytes = Box::new(BufReader::with_capacity(256 << 10, records));
        }
        let mut recording = Self {
            features,
            stream: Stream::new(bytes, offset),
            ordering: Ordering::default(),
            first_sample_ns: None,
            is_described: false,
            has_ended: false,
            damage: Vec::from_iter(damage.map(str::to_owned)),
            undecoded: 0,
        };
        ensure!(
            !recording.features.is_folder,
            "it was made with --threads, which divides the records among several files"
        );
        while recording.first_sample_ns.is_none()
            && recording.ordering.ready.len() < MOST_AHEAD
            && !recording.has_ended
        {
            recording.read();
        }
        recording.is_described = true;
        if let Some(damage) = recording
            .damage()
            .filter(|_| recording.first_sample_ns.is_none())
        {
            bail!("it has no whole sample: {damage}");
        }
        ensure!(
            !recording.features.events.is_empty(),
            "it describes no event"
        );
        Ok(recording)
    }

    pub(super) fn next(&mut self) -> Option<Entry> {
        while self.ordering.ready.is_empty() && !self.has_ended {
            self.read();
        }
        self.ordering.ready.pop_front()
    }

    pub(super) fn count_damaged(&mut self) {
        self.undecoded += 1;
    }

    fn damage(&self) -> Option<String> {
        let skipped =
            (self.undecoded > 0).then(|| format!("{} of its records are damaged", self.undecoded));
        let all = Vec::from_iter(self.damage.iter().cloned().chain(skipped));
        (!all.is_empty()).then(|| all.join("; "))
    }

    /// Call it at the end.
    pub(super) fn notes(&self, name: &str) -> Vec<Note> {
        let damaged = self.damage().map(|damage| {
            Note::warning(
                "recording_damaged",
                format!("only what is whole of {name} was read: {damage}"),
            )
        });
        let has_branches = (self.features.events.iter())
            .any(|event| event.layout.has(abi::PERF_SAMPLE_BRANCH_STACK));
        let unread = (has_branches || self.stream.has_hardware_trace).then(|| {
            Note::info(
                "branches_unread",
                "the recording's branch records and hardware traces were not read",
            )
        });
        damaged.into_iter().chain(unread).collect()
    }

    fn read(&mut self) {
        let (kind, flags, body) = match self.stream.next() {
            Ok(Some(record)) => record,
            ending => {
                let why = ending.err().map(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => "it ends inside a record".to_owned(),
                    _ => error.to_string(),
                });
                (self.damage)
                    .extend(why.map(|why| format!("{why} (at byte {})", self.stream.offset)));
                self.has_ended = true;
                return self.ordering.end();
            }
        };
        let is_whole = match kind {
            END_OF_ROUND => return self.ordering.end_round(),
            ATTRIBUTES.. => describe(&mut self.features, (kind, flags, body), self.is_described),
            _ => decode(&self.features, kind, flags, body).map(|entry| {
                if let Record::Sample(_) = entry.record {
                    self.first_sample_ns.get_or_insert(entry.time_ns);
                }
                if !matches!(entry.record, Record::Other) {
                    self.ordering.add(entry);
                }
            }),
        };
        self.undecoded += u64::from(is_whole.is_none());
    }
}

/// Takes one of perf's own records. `None` if it is damaged.
fn describe(
    features: &mut Features,
    (kind, flags, body): (u32, u16, &[u8]),
    is_late: bool,
) -> Option<()> {
    let mut fields = Fields(body);
    match kind {
        BUILD_ID => features.add_build_id(flags, body)?,
        _ if is_late => {}
        ATTRIBUTES => {
            let ([_, size], _) = split::<[u32; 2]>(body)?;
            (features.events.len() < MOST_EVENTS).then_some(())?;
            features.add_event(fields.items(size.into(), 1)?, fields.0);
        }
        FEATURE => features.add(fields.take()?, fields.0)?,
        EVENT_UPDATE => {
            if let [NAME, id] = fields.take::<[u64; 2]>()? {
                features.name_event(id, fields.0);
            }
        }
        _ => {}
    }
    Some(())
}

fn decode(features: &Features, kind: u32, flags: u16, body: &[u8]) -> Option<Entry> {
    let id = features.events.first()?.layout.event_id(kind, body);
    let event = match id.and_then(|id| features.event_ids.get(&id)) {
        Some(&event) => event,
        // The records that perf makes up have no ID.
        None if kind != abi::PERF_RECORD_SAMPLE || features.events.len() == 1 => 0,
        None => return None,
    };
    let (time_ns, record) = features.events[event].layout.decode(kind, flags, body)?;
    Some(Entry {
        time_ns,
        event,
        record,
        file_bytes: body.len(),
    })
}
