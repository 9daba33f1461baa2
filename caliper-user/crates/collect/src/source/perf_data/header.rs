//! The header of a recording that was written to a file, which points to sections before and after
//! its records. One that was written to a pipe has all that as records.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::features::{Features, MOST_EVENTS, WANTED};
use crate::source::split::split;

pub const MAGIC: &[u8; 8] = b"PERFILE2";
/// That of a pipe is the magic number and this size.
pub const PIPE_HEADER_BYTES: u64 = 16;
/// Of all the sections that are read, together.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Section {
    offset: u64,
    size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic_and_size: [u64; 2],
    /// Of an event's attributes, with the section of its IDs.
    event_bytes: u64,
    events: Section,
    records: Section,
    unused: Section,
    features: [u64; 4],
}

pub struct Sections {
    pub features: Features,
    pub records: Range<u64>,
    /// What is wrong with the file, though its records can be read.
    pub damage: Option<&'static str>,
}

struct Reader<'a> {
    file: &'a File,
    length: u64,
    room: u64,
}

impl Reader<'_> {
    /// `None` unless the file has all of it.
    fn read(&mut self, Section { offset, size }: Section) -> Option<Vec<u8>> {
        (offset.checked_add(size)? <= self.length).then_some(())?;
        self.room = self.room.checked_sub(size)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    fn value<T: Pod>(&mut self, offset: u64) -> Option<T> {
        let size = size_of::<T>() as u64;
        Some(split(&self.read(Section { offset, size })?)?.0)
    }
}

pub fn read(file: &File, length: u64) -> Result<Sections> {
    let room = MOST_BYTES;
    let (mut reader, mut features) = (Reader { file, length, room }, Features::default());
    let header: Header = reader.value(0).context("it ends inside its header")?;
    let events = reader
        .read(header.events)
        .context("its list of events is missing or too long")?;
    let attribute_bytes = (header.event_bytes as usize).saturating_sub(size_of::<Section>());
    ensure!(attribute_bytes > 0, "its header is damaged");
    let events = events.chunks_exact(header.event_bytes as usize);
    ensure!(
        events.len() <= MOST_EVENTS,
        "it has more than {MOST_EVENTS} events"
    );
    for (attributes, ids) in events.map(|event| event.split_at(attribute_bytes)) {
        let ids = split(ids).and_then(|(section, _)| reader.read(section));
        features.add_event(attributes, &ids.context("the IDs of an event are missing")?);
    }
    let Section { offset, size } = header.records;
    let (mut end, mut damage) = (offset.saturating_add(size), None);
    if size == 0 {
        end = length;
        damage = Some("perf did not finish it, so it has no build IDs");
    } else if end > length {
        damage = Some("it is shorter than its header says, so it has no build IDs either");
    } else {
        let is_there =
            |feature: &u64| header.features[*feature as usize / 64] >> (feature % 64) & 1 == 1;
        let places = (end..).step_by(size_of::<Section>());
        for (feature, place) in (0..256).filter(is_there).zip(places) {
            let add = || {
                let section = reader.value(place)?;
                features.add(feature, &reader.read(section)?)
            };
            if WANTED.contains(&feature) && { add }().is_none() {
                damage = Some("the description at its end is damaged or cut short");
            }
        }
    }
    Ok(Sections {
        features,
        records: offset..end,
        damage,
    })
}
