//! What the symbolizer keeps about one process that runs generated code.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use caliper_binary::{Stamp, read_range};
use caliper_model::{FrameId, Language};
use caliper_sys::clock;

use super::code_map::{Entry, Room};
use super::dump::Jitdump;
use super::map_file::MapFile;
use super::process::JitProcess;
use crate::frame::{Output, ResolvedFrame};
use crate::warnings::{Warning, Warnings};

const MODULE: &str = "[jit]";
/// Code with no name is grouped by page.
const PAGE: u64 = 4096;
/// Past this many, the oldest frames keep the names that they have.
const MOST_FRAMES: usize = 1 << 18;
const BLOCK_BYTES: u64 = 256 << 10;

struct JitFrame {
    id: FrameId,
    address: u64,
    time_ns: u64,
    /// What it was last sent as, once it has been.
    sent: Option<Option<Rc<Entry>>>,
}

pub(crate) struct JitState {
    process: Arc<JitProcess>,
    /// Those whose names may yet change.
    frames: Vec<JitFrame>,
    perf_map: MapFile,
    dump: Jitdump,
}

impl JitState {
    pub fn new(process: Arc<JitProcess>, room: Room) -> Self {
        Self {
            process,
            frames: Vec::new(),
            perf_map: MapFile::new(room.clone()),
            dump: Jitdump::new(room),
        }
    }

    pub fn add(&mut self, id: FrameId, address: u64, time_ns: u64) {
        self.frames.push(JitFrame {
            id,
            address,
            time_ns,
            sent: None,
        });
    }

    /// The frames so far keep the names that they have.
    pub fn end_interval(&mut self, warnings: &mut Warnings) {
        if !std::mem::take(&mut self.frames).is_empty() {
            self.report(false, warnings);
        }
    }

    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.process) == 1
    }

    pub fn watch(&mut self) {
        self.perf_map.watch(&self.process);
    }

    /// Sends the new frames, and those that later entries have renamed. A jitdump is read in step
    /// with the frames, so that each gets the name of its own time.
    pub fn symbolize(&mut self, output: &mut Output) {
        self.perf_map.update(&self.process);
        let handle = self.process.dump().map(|(_, handle)| handle);
        let size = handle.and_then(|handle| Some(Stamp::of(handle.as_fd()).ok()?.size()));
        let (size, now_ns) = (size.unwrap_or(0), clock::now_ns());
        let mut read = reader(handle, size);
        let module = output.special(MODULE, Language::Native, None);
        self.frames.sort_by_key(|frame| frame.time_ns);
        self.frames.retain_mut(|frame| {
            let is_settled = self.dump.advance(frame.time_ns, (size, now_ns), &mut read);
            let dumped = self.dump.code.find(frame.address);
            let entry = dumped.or_else(|| self.perf_map.map.code.find(frame.address));
            if frame.sent.as_ref().map(Option::as_ref) != Some(entry) {
                frame.sent = Some(entry.cloned());
                output.frame(
                    frame.id,
                    module,
                    resolve(frame.address, entry.map(Rc::as_ref)),
                );
            }
            !is_settled
        });
        (self.frames).drain(..self.frames.len().saturating_sub(MOST_FRAMES));
    }

    pub fn close(self, warnings: &mut Warnings) {
        self.report(true, warnings);
    }

    fn report(&self, is_last: bool, warnings: &mut Warnings) {
        let dump = self.process.dump();
        (self.perf_map).report(&self.process, is_last && dump.is_none(), warnings);
        let full = self
            .dump
            .code
            .is_full
            .then_some("it names more code than fits in memory");
        if let Some(((path, _), why)) = dump.zip(self.dump.damage.or(full)) {
            warnings.add(Warning::JitdumpDamaged, format_args!("{path} ({why})"));
        }
    }
}

/// Reads a file of this size a block at a time.
fn reader(handle: Option<&Arc<OwnedFd>>, size: u64) -> impl FnMut(u64, usize) -> Option<Vec<u8>> {
    let (mut start, mut block) = (0, Vec::new());
    move |offset, length| {
        let end = size.min(offset + length as u64);
        if offset < start || end > start + block.len() as u64 {
            block = read_range(
                handle?,
                offset,
                BLOCK_BYTES.max(length as u64).min(size - offset),
            )
            .ok()?;
            start = offset;
        }
        Some(block[(offset - start) as usize..(end - start) as usize].to_vec())
    }
}

fn resolve(address: u64, entry: Option<&Entry>) -> ResolvedFrame {
    let Some(Entry { start, name, lines }) = entry else {
        return ResolvedFrame::unnamed(address, MODULE, address - address % PAGE);
    };
    let mut frame = ResolvedFrame::named(address, *start, name.clone());
    // A prologue has the first line.
    let begun = lines.partition_point(|line| u64::from(line.0) <= address - start);
    if let Some((_, file, line)) = lines.get(begun.saturating_sub(1)) {
        frame.symbols[0].file = Some(file.to_string());
        frame.symbols[0].line = Some(*line).filter(|&line| line != 0);
    }
    frame
}
