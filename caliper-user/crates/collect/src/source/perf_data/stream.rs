//! Divides a recording into its records, and expands those that `perf record -z` has compressed.

use std::io::{self, BufRead, Read};

use zstd::stream::raw::{Decoder, Operation};

use crate::source::split::{Fields, split};

const HEADER_BYTES: usize = 8;
/// Each is followed by as many bytes as it states.
const TRACING_DATA: u32 = 66;
const HARDWARE_TRACE: u32 = 71;
/// The pieces of one zstd stream. The second kind states its length, and has padding.
const COMPRESSED: u32 = 81;
const COMPRESSED_PADDED: u32 = 83;
/// perf's copies of idle stacks shrink to a few hundredths at best.
const MOST_EXPANSION: u64 = 4096;
const STEP_BYTES: usize = 128 << 10;

/// Its type, its flags and its body.
pub type RawRecord<'a> = (u32, u16, &'a [u8]);

pub struct Stream {
    input: Box<dyn BufRead + Send>,
    /// In the file, of the next record.
    pub offset: u64,
    /// The last record that was read, and how much of it has yet to be expanded.
    record: Vec<u8>,
    packed: std::ops::Range<usize>,
    decoder: Option<Decoder<'static>>,
    /// The decoder may hold more than it had room to write.
    is_expanding: bool,
    /// The records from `taken` on have yet to be passed on. The last may lack its end.
    expanded: Vec<u8>,
    taken: usize,
    total_expanded: u64,
    pub has_hardware_trace: bool,
}

fn damaged(what: &str) -> io::Error {
    io::Error::other(what)
}

/// The type, the flags and the size with the header.
fn header(bytes: &[u8]) -> io::Result<Option<(u32, u16, usize)>> {
    let Some(([kind, rest], _)) = split::<[u32; 2]>(bytes) else {
        return Ok(None);
    };
    match (rest >> 16) as usize {
        size @ HEADER_BYTES.. => Ok(Some((kind, rest as u16, size))),
        _ => Err(damaged("a record is shorter than its own header")),
    }
}

impl Stream {
    pub fn new(input: Box<dyn BufRead + Send>, offset: u64) -> Self {
        Self {
            input,
            offset,
            record: Vec::new(),
            packed: 0..0,
            decoder: None,
            is_expanding: false,
            expanded: Vec::new(),
            taken: 0,
            total_expanded: 0,
            has_hardware_trace: false,
        }
    }

    /// `None` at the end. Nothing can be read after an error.
    pub fn next(&mut self) -> io::Result<Option<RawRecord<'_>>> {
        loop {
            let (start, left) = (self.taken, self.expanded.len() - self.taken);
            if let Some((kind, flags, size)) = header(&self.expanded[start..])?
                && size <= left
            {
                self.taken += size;
                return Ok(Some((
                    kind,
                    flags,
                    &self.expanded[start + HEADER_BYTES..self.taken],
                )));
            }
            if self.is_expanding {
                self.expand()?;
                continue;
            }
            if self.input.fill_buf()?.is_empty() {
                return if left == 0 {
                    Ok(None)
                } else {
                    Err(io::ErrorKind::UnexpectedEof.into())
                };
            }
            let (kind, flags) = self.read_record()?;
            let (mut fields, length) = (Fields(&self.record), self.record.len());
            match kind {
                COMPRESSED => (self.packed, self.is_expanding) = (0..length, true),
                COMPRESSED_PADDED => {
                    let packed = fields.take().and_then(|size| fields.items(size, 1));
                    let packed =
                        packed.ok_or_else(|| damaged("a compressed record is too short"))?;
                    (self.packed, self.is_expanding) = (8..8 + packed.len(), true);
                }
                TRACING_DATA => {
                    let size = fields.take::<u32>().unwrap_or(0);
                    self.skip(size.into())?;
                }
                HARDWARE_TRACE => {
                    let size = fields.take().unwrap_or(0);
                    self.has_hardware_trace = true;
                    self.skip(size)?;
                }
                _ => return Ok(Some((kind, flags, &self.record))),
            }
        }
    }

    fn read_record(&mut self) -> io::Result<(u32, u16)> {
        let mut start = [0; HEADER_BYTES];
        self.input.read_exact(&mut start)?;
        let (kind, flags, size) = header(&start)?.unwrap_or_default();
        self.record.resize(size - HEADER_BYTES, 0);
        self.input.read_exact(&mut self.record)?;
        self.offset += size as u64;
        Ok((kind, flags))
    }

    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        let skipped = io::copy(&mut (&mut self.input).take(bytes), &mut io::sink())?;
        self.offset += skipped;
        (skipped == bytes)
            .then_some(())
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn expand(&mut self) -> io::Result<()> {
        self.expanded.drain(..std::mem::take(&mut self.taken));
        let kept = self.expanded.len();
        self.expanded.resize(kept + STEP_BYTES, 0);
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        let status = decoder.run_on_buffers(
            &self.record[self.packed.clone()],
            &mut self.expanded[kept..],
        )?;
        self.expanded.truncate(kept + status.bytes_written);
        self.packed.start += status.bytes_read;
        self.is_expanding = !self.packed.is_empty() || status.bytes_written == STEP_BYTES;
        self.total_expanded += status.bytes_written as u64;
        if self.total_expanded / MOST_EXPANSION > self.offset {
            return Err(damaged(
                "its compressed records expand more than any of perf's do",
            ));
        }
        Ok(())
    }
}
