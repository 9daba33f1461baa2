//! Names for generated code, from the process's perf map.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use caliper_binary::{Root, Stamp, Unreadable, read_range};
use caliper_model::FrameId;
use caliper_sys::files;

use super::frame::{Output, ResolvedFrame};
use super::perf_map::{Entry, PerfMap};
use super::warnings::{Warning, Warnings};

const MODULE: &str = "[jit]";
/// Code with no name is grouped by page.
const PAGE: u64 = 4096;
const LARGEST_MAP: u64 = 1 << 30;
const CHUNK: u64 = 4 << 20;
/// This much of what was last read is read again, to tell an append from a rewrite.
const OVERLAP: usize = 256;
/// File times come from a coarse clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Past this many, the oldest frames keep the names that they have.
const MOST_FRAMES: usize = 1 << 18;

/// A process that runs generated code. It has ended once the symbolizer is its only holder.
#[derive(Debug)]
pub struct JitProcess {
    inner_pid: u32,
    uid: u32,
    start: SystemTime,
    root: Option<Arc<Root>>,
}

impl JitProcess {
    /// `inner_pid` is the PID in the process's own namespace.
    pub fn new(inner_pid: u32, uid: u32, start: SystemTime, root: Option<Arc<Root>>) -> Arc<Self> {
        Arc::new(Self {
            inner_pid,
            uid,
            start,
            root,
        })
    }

    fn map_name(&self) -> String {
        format!("perf-{}.map", self.inner_pid)
    }

    /// `None` if there is no map, and the reason if there is one that cannot be trusted.
    fn open_map(&self) -> Result<Option<OwnedFd>, String> {
        let Some(root) = &self.root else {
            return Ok(None);
        };
        let explain = |error: io::Error| Unreadable::from(error).to_string();
        let handle = match root.find_unlinked(Path::new("/tmp"), &self.map_name()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                return Err("it is a symbolic link".into());
            }
            handle => handle.map_err(explain)?,
        };
        let status = files::cached_status(handle.as_fd()).map_err(explain)?;
        let modified = status.stx_mtime;
        let written = Duration::new(modified.tv_sec.max(0) as u64, modified.tv_nsec);
        let started = self.start.duration_since(UNIX_EPOCH).unwrap_or_default();
        if u32::from(status.stx_mode) & libc::S_IFMT != libc::S_IFREG {
            Err("it is not a regular file".into())
        } else if status.stx_uid != self.uid && status.stx_uid != 0 {
            Err(format!("it belongs to user {}", status.stx_uid))
        } else if written < started.saturating_sub(CLOCK_SLACK) {
            Err("it is older than the process".into())
        } else {
            Ok(Some(handle))
        }
    }
}

struct JitFrame {
    id: FrameId,
    address: u64,
    /// What it was last sent as, once it has been.
    sent: Option<Option<Rc<Entry>>>,
}

pub(super) struct JitState {
    process: Arc<JitProcess>,
    frames: Vec<JitFrame>,
    map: PerfMap,
    /// Kept open, since some programs delete their map as they exit.
    handle: Option<Arc<OwnedFd>>,
    last_watched: Option<Instant>,
    /// The version of the file that was last read, and the last bytes of it.
    read: Stamp,
    offset: u64,
    tail: Vec<u8>,
    refusal: Option<String>,
}

impl JitState {
    pub fn new(process: Arc<JitProcess>) -> Self {
        Self {
            process,
            frames: Vec::new(),
            map: PerfMap::default(),
            handle: None,
            last_watched: None,
            read: Stamp::default(),
            offset: 0,
            tail: Vec::new(),
            refusal: None,
        }
    }

    pub fn add(&mut self, id: FrameId, address: u64) {
        self.frames.push(JitFrame {
            id,
            address,
            sent: None,
        });
    }

    /// The frames so far keep the names that they have.
    pub fn forget_frames(&mut self) {
        self.frames = Vec::new();
    }

    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.process) == 1
    }

    /// Looks for the map now and then, until it is there.
    pub fn watch(&mut self) {
        let is_stale = |at: Instant| at.elapsed() > WATCH_INTERVAL;
        if self.handle.is_none() && self.last_watched.is_none_or(is_stale) {
            self.last_watched = Some(Instant::now());
            self.open();
        }
    }

    fn open(&mut self) {
        match self.process.open_map() {
            Ok(None) => {}
            Ok(Some(handle)) => {
                self.handle = Some(Arc::new(handle));
                self.refusal = None;
            }
            Err(reason) => self.refusal = Some(reason),
        }
    }

    /// Reads what is new in the map.
    fn refresh(&mut self) -> Result<(), Unreadable> {
        let Some(handle) = &self.handle else {
            return Ok(());
        };
        let stamp = Stamp::of(handle.as_fd())?;
        if stamp == self.read {
            return Ok(());
        }
        let overlap = self.tail.len() as u64;
        let appended = stamp.same_file(&self.read)
            && stamp.size() > self.offset
            && read_range(handle, self.offset - overlap, overlap)? == self.tail;
        if !appended {
            self.offset = 0;
            self.tail = Vec::new();
            self.map.rewind();
        }
        self.read = stamp;
        if stamp.size() > LARGEST_MAP {
            return Err(Unreadable::TooLarge("it", LARGEST_MAP));
        }
        while self.offset < stamp.size() {
            let bytes = read_range(handle, self.offset, CHUNK.min(stamp.size() - self.offset))?;
            self.map.extend(&bytes);
            self.offset += bytes.len() as u64;
            self.tail = bytes[bytes.len().saturating_sub(OVERLAP)..].to_vec();
        }
        Ok(())
    }

    /// Sends the new frames, and those that a later entry has renamed.
    pub fn symbolize(&mut self, output: &mut Output) {
        self.open();
        if let Err(error) = self.refresh() {
            self.refusal = Some(error.to_string());
        }
        let module = output.special(MODULE, false, None);
        for frame in &mut self.frames {
            let address = frame.address;
            let entry = self.map.find(frame.address);
            if frame.sent.as_ref().map(Option::as_ref) == Some(entry) {
                continue;
            }
            frame.sent = Some(entry.cloned());
            let resolved = match entry {
                Some(entry) => ResolvedFrame::named(address, entry.start, entry.name.clone()),
                None => ResolvedFrame::unnamed(address, MODULE, address - address % PAGE),
            };
            output.frame(frame.id, module, resolved);
        }
        self.frames
            .drain(..self.frames.len().saturating_sub(MOST_FRAMES));
    }

    pub fn close(self, warnings: &mut Warnings) {
        let path = format!("/tmp/{}", self.process.map_name());
        let mut warn = |kind, why: &str| warnings.add(kind, format_args!("{path} ({why})"));
        if let Some(reason) = self.refusal {
            warn(Warning::PerfMapRefused, &reason);
        } else if self.handle.is_none() {
            warnings.add(Warning::PerfMapMissing, path);
        } else if self.map.full {
            warn(Warning::PerfMapDamaged, "it names too much code");
        } else if self.map.damaged_lines > 0 {
            let why = format!("malformed lines: {}", self.map.damaged_lines);
            warn(Warning::PerfMapDamaged, &why);
        }
    }
}
