//! The file system as one process sees it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use caliper_sys::files;

use super::contents::LOCAL_LIMIT;
use super::deadline::Awaited;
use super::remote::Scope;
use super::{Stamp, deadline, lock, remote, stalls};

/// A process's root folder. No path that is looked up through it can lead out of it.
#[derive(Debug)]
pub struct Root {
    folder: OwnedFd,
    /// Without this, the mounts below the root go when the namespace's last process does.
    _namespace: OwnedFd,
}

impl Root {
    /// Never blocks. Processes with the same root and mount namespace share the result.
    pub fn open(tid: u32) -> io::Result<Arc<Self>> {
        Self::of(&format!("/proc/{tid}"))
    }

    /// Caliper's own root.
    pub fn host() -> io::Result<Arc<Self>> {
        Self::of("/proc/self")
    }

    fn of(process: &str) -> io::Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<[u64; 3], Weak<Root>>> = Mutex::new(BTreeMap::new());
        let handle = |name| -> io::Result<OwnedFd> {
            let mut options = File::options();
            options.read(true).custom_flags(libc::O_PATH);
            Ok(options.open(format!("{process}/{name}"))?.into())
        };
        let folder = handle("root")?;
        let namespace = handle("ns/mnt")?;
        let status = files::cached_status(folder.as_fd())?;
        let namespace_id = Stamp::of(namespace.as_fd())?.inode();
        let key = [namespace_id, status.stx_mnt_id, status.stx_ino];

        let mut open = lock(&OPEN);
        if let Some(root) = open.get(&key).and_then(Weak::upgrade) {
            return Ok(root);
        }
        let root = Arc::new(Self {
            folder,
            _namespace: namespace,
        });
        open.retain(|_, root| root.strong_count() > 0);
        open.insert(key, Arc::downgrade(&root));
        Ok(root)
    }

    /// An `O_PATH` handle. Never blocks: `WouldBlock` if the kernel has not cached the path, or
    /// cannot tell.
    pub fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        resolve_cached(self.folder.as_fd(), path, 0)
    }

    /// An `O_PATH` handle, cached or not. May block, up to a deadline.
    pub fn find(&self, path: &Path) -> io::Result<OwnedFd> {
        find(self.folder.as_fd(), path, 0).inspect_err(stalls::note)
    }

    /// Like [`Self::find`], but fails with `ELOOP` if `name` is a symbolic link.
    pub fn find_unlinked(&self, folder: &Path, name: &str) -> io::Result<OwnedFd> {
        let folder = self.find(folder)?;
        let path = Path::new("/").join(name);
        find(folder.as_fd(), &path, libc::RESOLVE_NO_SYMLINKS)
    }
}

fn resolve_cached(root: BorrowedFd, path: &Path, flags: u64) -> io::Result<OwnedFd> {
    if !files::has_cached_lookups() {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    let flags = flags | libc::RESOLVE_IN_ROOT | libc::RESOLVE_CACHED;
    files::resolve(root, path, flags)
}

fn find(root: BorrowedFd, path: &Path, flags: u64) -> io::Result<OwnedFd> {
    let (base, known) = 'cached: {
        for ancestor in path.ancestors() {
            match resolve_cached(root, ancestor, flags) {
                Ok(handle) if ancestor == path => return Ok(handle),
                Ok(handle) => break 'cached (handle, ancestor),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        (root.try_clone_to_owned()?, Path::new("/"))
    };
    // If the rest of the path stays on the local file system of the cached part, no server can
    // come into it.
    let stamp = Stamp::of(base.as_fd())?;
    let mut scope = Scope::Device(stamp.device());
    if !remote::is_remote(stamp.device()) {
        let rest = path.strip_prefix(known).unwrap_or(path).to_owned();
        let flags = flags | libc::RESOLVE_BENEATH | libc::RESOLVE_NO_XDEV;
        let job = move || files::resolve(base.as_fd(), &rest, flags);
        match deadline::run_awaiting(Awaited::Device(stamp.device()), LOCAL_LIMIT, job) {
            None => return Err(io::ErrorKind::TimedOut.into()),
            Some(Err(error))
                if matches!(error.raw_os_error(), Some(libc::EXDEV | libc::EAGAIN)) => {}
            Some(result) => return result,
        }
        scope = Scope::LinksIn(stamp.device(), stamp.inode());
    }
    remote::find(root, path, flags | libc::RESOLVE_IN_ROOT, scope)
}
