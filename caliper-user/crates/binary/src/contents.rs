//! Where a binary's bytes come from: a private copy, or the file itself while it is unchanged.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::stamp::Watched;
use super::{Stamp, Unreadable, deadline, lock, remote};

/// For one look-up, or one chunk, on a local file system.
pub(super) const LOCAL_LIMIT: Duration = Duration::from_secs(5);
const CHUNK: u64 = 4 << 20;
/// The most that one read returns.
const LONGEST_READ: u64 = 1 << 30;
/// Shorter reads fetch this much, since the next one tends to be close by.
const BLOCK: u64 = 32 << 10;
/// The memory that all private copies may take together.
static COPY_BUDGET: AtomicU64 = AtomicU64::new(256 << 20);

/// Lowers the memory that private copies may take.
pub fn limit_copies(bytes: usize) {
    COPY_BUDGET.fetch_min(bytes as u64, Ordering::Relaxed);
}

/// Reads exactly `length` bytes of a regular file through its `O_PATH` handle, within a deadline
/// for each chunk.
pub fn read_range<H>(handle: &Arc<H>, offset: u64, length: u64) -> io::Result<Vec<u8>>
where
    H: AsFd + Send + Sync + 'static,
{
    let stamp = Stamp::of(handle.as_fd())?;
    if !stamp.is_regular() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let device = stamp.device();
    let is_remote = remote::is_remote(device);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    while (bytes.len() as u64) < length {
        let at = offset + bytes.len() as u64;
        let left = length - bytes.len() as u64;
        if is_remote {
            let chunk = left.min(CHUNK / 8) as usize;
            bytes.extend(remote::read(handle.as_fd(), device, at, chunk)?);
        } else {
            let handle = Arc::clone(handle);
            let chunk = left.min(CHUNK) as usize;
            let job = move || remote::read_here(handle.as_fd(), at, chunk, bytes);
            bytes = deadline::run_on_device(device, LOCAL_LIMIT, job)
                .ok_or(io::ErrorKind::TimedOut)??;
        }
    }
    Ok(bytes)
}

static COPIED: AtomicU64 = AtomicU64::new(0);

/// One version of a file on disk. It takes one descriptor, the handle.
pub(super) struct Version {
    file: Arc<Watched>,
    /// `None` inside: a copy was tried, and there is none.
    copy: OnceLock<Option<Vec<u8>>>,
    block: Mutex<(u64, Vec<u8>)>,
}

impl Version {
    pub fn new(handle: OwnedFd, stamp: Stamp) -> Self {
        Self {
            file: Arc::new(Watched::new(handle, stamp)),
            copy: OnceLock::new(),
            block: Mutex::default(),
        }
    }

    pub fn file(&self) -> &Watched {
        &self.file
    }

    /// Takes a private copy if the budget allows, after which the file may change freely.
    pub fn take_copy(&self) {
        self.copy.get_or_init(|| {
            let size = self.file.stamp().size();
            let budget = COPY_BUDGET.load(Ordering::Relaxed);
            let fits = COPIED.fetch_add(size, Ordering::Relaxed) + size <= budget;
            let copy = fits.then(|| self.read_file(0, size).ok()).flatten();
            if copy.is_none() {
                COPIED.fetch_sub(size, Ordering::Relaxed);
            }
            copy
        });
    }

    pub fn copy(&self) -> Option<&[u8]> {
        self.copy.get()?.as_deref()
    }

    fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>, Unreadable> {
        if let Some(copy) = self.copy() {
            return Ok(copy[offset as usize..][..length as usize].to_vec());
        }
        if length > BLOCK / 2 {
            return self.read_file(offset, length);
        }
        let (start, bytes) = &mut *lock(&self.block);
        if offset < *start || offset + length > *start + bytes.len() as u64 {
            let from = offset - offset % (BLOCK / 2);
            *bytes = self.read_file(from, BLOCK.min(self.file.stamp().size() - from))?;
            *start = from;
        }
        Ok(bytes[(offset - *start) as usize..][..length as usize].to_vec())
    }

    /// A write moves the stamp before it moves any data, so a check after the read is enough.
    fn read_file(&self, offset: u64, length: u64) -> Result<Vec<u8>, Unreadable> {
        let bytes = read_range(&self.file, offset, length);
        if self.file.restamp()? != self.file.stamp() {
            return Err(Unreadable::Changed);
        }
        Ok(bytes?)
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        let size = self.copy().map_or(0, <[u8]>::len);
        COPIED.fetch_sub(size as u64, Ordering::Relaxed);
    }
}

pub(super) enum Contents {
    Memory(Vec<u8>),
    File(Arc<Version>),
}

impl Contents {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(version) => version.file.stamp().size(),
        }
    }

    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>, Unreadable> {
        if offset
            .checked_add(length)
            .is_none_or(|end| end > self.size())
        {
            return Err(Unreadable::Malformed(
                "a part lies past the end of the file",
            ));
        }
        if length > LONGEST_READ {
            return Err(Unreadable::TooLarge("a section", LONGEST_READ));
        }
        match self {
            _ if length == 0 => Ok(Vec::new()),
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..length as usize].to_vec()),
            Self::File(version) => version.read(offset, length),
        }
    }
}
