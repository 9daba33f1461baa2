//! Look-ups and reads on file systems that wait for a server. They go through a helper process, so
//! that a server that never answers cannot keep Caliper from exiting.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use caliper_sys::files;
use serde::{Deserialize, Serialize};

use super::helper::{Channel, Helper};
use super::lock;

pub const ROLE: &str = "files";

const LIMIT: Duration = Duration::from_secs(2);
/// A server that answers just in time could still hold everything up, so each gets this much
/// waiting in each window. One that misses the limit is left alone, twice as long each time.
const ALLOWANCE: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

struct Budget {
    scope: Scope,
    left: Duration,
    until: Instant,
    next_pause: Duration,
}

#[derive(Serialize, Deserialize)]
enum Request {
    /// With the root's handle. The reply carries the file's.
    Find { path: OsString, flags: u64 },
    /// With the file's handle. The bytes follow the reply.
    Read { offset: u64, length: usize },
}

/// An `errno` on failure.
type Reply = Result<(), i32>;

/// Whether a device is FUSE or NFS. `statfs` would ask the server, but these two register a backing
/// device under a number that no block device has.
pub fn is_remote(device: u64) -> bool {
    let major = libc::major(device);
    let minor = libc::minor(device);
    let suffix = if major == 0 { "" } else { "-fuseblk" };
    Path::new(&format!("/sys/class/bdi/{major}:{minor}{suffix}")).is_symlink()
}

/// What is left alone for a while if a request gets no answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Device(u64),
    /// The links below a local folder, known by its device and inode.
    LinksIn(u64, u64),
}

pub(super) fn find(root: BorrowedFd, path: &Path, flags: u64, scope: Scope) -> io::Result<OwnedFd> {
    let path = path.into();
    let request = Request::Find { path, flags };
    ask(scope, &request, root, |_, fd| Ok(fd))?
        .ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE))
}

pub(super) fn read(
    handle: BorrowedFd,
    device: u64,
    offset: u64,
    length: usize,
) -> io::Result<Vec<u8>> {
    let request = Request::Read { offset, length };
    ask(Scope::Device(device), &request, handle, |channel, _| {
        channel.receive_bytes()
    })
}

fn ask<T>(
    scope: Scope,
    request: &Request,
    fd: BorrowedFd,
    finish: impl FnOnce(&mut Channel, Option<OwnedFd>) -> io::Result<T>,
) -> io::Result<T> {
    static STATE: Mutex<(Helper, Vec<Budget>)> = Mutex::new((Helper::new(ROLE), Vec::new()));
    let (helper, budgets) = &mut *lock(&STATE);
    let now = Instant::now();
    budgets.retain(|budget| budget.until + LONGEST_PAUSE > now);
    let budget = match budgets.iter().position(|budget| budget.scope == scope) {
        Some(index) => &mut budgets[index],
        None => budgets.push_mut(Budget {
            scope,
            left: ALLOWANCE,
            until: now + WINDOW,
            next_pause: FIRST_PAUSE,
        }),
    };
    if budget.until <= now {
        (budget.left, budget.until) = (ALLOWANCE, now + WINDOW);
    }
    if budget.left.is_zero() {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let answer = helper.ask(LIMIT, |channel| {
        channel.send(request, Some(fd))?;
        match channel.receive::<Reply>()? {
            (Ok(()), fd) => finish(channel, fd).map(Ok),
            (Err(errno), _) => Ok(Err(io::Error::from_raw_os_error(errno))),
        }
    });
    budget.left = budget.left.saturating_sub(now.elapsed().min(LIMIT));
    if matches!(&answer, Err(error) if error.kind() == io::ErrorKind::TimedOut) {
        budget.left = Duration::ZERO;
        budget.until = now + budget.next_pause;
        budget.next_pause = (2 * budget.next_pause).min(LONGEST_PAUSE);
    }
    answer?
}

/// Appends exactly `length` bytes to `bytes`, for however long that takes.
pub(super) fn read_here(
    handle: BorrowedFd,
    offset: u64,
    length: usize,
    mut bytes: Vec<u8>,
) -> io::Result<Vec<u8>> {
    let start = bytes.len();
    bytes.resize(start + length, 0);
    files::reopen(handle)?.read_exact_at(&mut bytes[start..], offset)?;
    Ok(bytes)
}

/// The helper's side.
pub fn serve(channel: &mut Channel) -> io::Result<()> {
    let refusal = |error: io::Error| Reply::Err(error.raw_os_error().unwrap_or(libc::ENODATA));
    loop {
        match channel.receive()? {
            (Request::Find { path, flags }, Some(root)) => {
                match files::resolve(root.as_fd(), path.as_ref(), flags) {
                    Ok(file) => channel.send(&Reply::Ok(()), Some(file.as_fd()))?,
                    Err(error) => channel.send(&refusal(error), None)?,
                }
            }
            (Request::Read { offset, length }, Some(file)) => {
                match read_here(file.as_fd(), offset, length, Vec::new()) {
                    Ok(bytes) => {
                        channel.send(&Reply::Ok(()), None)?;
                        channel.send_bytes(&bytes)?;
                    }
                    Err(error) => channel.send(&refusal(error), None)?,
                }
            }
            (_, None) => channel.send(&Reply::Err(libc::EMFILE), None)?,
        }
    }
}
